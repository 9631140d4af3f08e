apiVersion: v1
kind: Namespace
metadata:
  name: media
---
# The settings of the shared load balancer.
apiVersion: v1
kind: ConfigMap
metadata:
  name: public
  namespace: media
data:
  ingressClassName: alb
  annotations: |
    alb.ingress.kubernetes.io/scheme: internet-facing
  backend: |
    service:
      name: not-found
      port:
        number: 8080
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: site
  namespace: media
  annotations:
    merge.ingress.kubernetes.io/config: public
spec:
  ingressClassName: merge
  tls:
    - hosts: [media.example.com]
      secretName: media-tls
  rules:
    - host: media.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: site
                port:
                  number: 8080
---
# The same host. Its priority puts /uploads before the site's catch-all.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: uploads
  namespace: media
  annotations:
    merge.ingress.kubernetes.io/config: public
    merge.ingress.kubernetes.io/priority: "10"
spec:
  ingressClassName: merge
  rules:
    - host: media.example.com
      http:
        paths:
          - path: /uploads
            pathType: Prefix
            backend:
              service:
                name: uploads
                port:
                  number: 8080
---
# Another host, and the same Secret.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: video
  namespace: media
  annotations:
    merge.ingress.kubernetes.io/config: public
spec:
  ingressClassName: merge
  tls:
    - hosts: [video.example.com]
      secretName: media-tls
  rules:
    - host: video.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: video
                port:
                  number: 8080
