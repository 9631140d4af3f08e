apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
# DNS records, and a certificate from the issuer in --default-issuer-name.
apiVersion: projectcontour.io/v1
kind: HTTPProxy
metadata:
  name: storefront
  namespace: shop
  annotations:
    kubernetes.io/tls-acme: "true"
spec:
  virtualhost:
    fqdn: shop.example.com
    tls:
      secretName: storefront-tls
  routes:
    - services:
        - name: storefront
          port: 8080
---
# Its own choice of issuer and key.
apiVersion: projectcontour.io/v1
kind: HTTPProxy
metadata:
  name: payments
  namespace: shop
  annotations:
    kubernetes.io/tls-acme: "true"
    cert-manager.io/issuer: payments-ca
    cert-manager.io/private-key-algorithm: ECDSA
spec:
  virtualhost:
    fqdn: pay.example.com
    tls:
      secretName: payments-tls
  routes:
    - services:
        - name: payments
          port: 8080
---
# No tls-acme annotation, so DNS records only.
apiVersion: projectcontour.io/v1
kind: HTTPProxy
metadata:
  name: status
  namespace: shop
spec:
  virtualhost:
    fqdn: status.example.com
  routes:
    - services:
        - name: status
          port: 8080
