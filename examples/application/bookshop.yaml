# A public storefront, and the catalogue service that only it may call.
apiVersion: v1
kind: Namespace
metadata:
  name: bookshop
  labels:
    istio.io/rev: default
---
# Under Istio's own routing the Certificates go here, beside its ingress gateways.
apiVersion: v1
kind: Namespace
metadata:
  name: istio-gateways
---
apiVersion: skiperator.kartverket.no/v1alpha1
kind: Application
metadata:
  name: storefront
  namespace: bookshop
spec:
  image: registry.example.com/bookshop/storefront:2.4.1
  port: 8080
  ingresses:
    - books.example.com
  replicas:
    min: 2
    max: 10
  resources:
    requests:
      cpu: 100m
      memory: 128Mi
  env:
    - name: CATALOGUE_URL
      value: http://catalogue:8080
  readiness:
    path: /ready
    port: main
  prometheus:
    port: main
  accessPolicy:
    outbound:
      rules:
        - application: catalogue
      external:
        - host: payments.example.net
---
apiVersion: skiperator.kartverket.no/v1alpha1
kind: Application
metadata:
  name: catalogue
  namespace: bookshop
spec:
  image: registry.example.com/bookshop/catalogue:1.9.0
  port: 8080
  replicas: 2
  accessPolicy:
    inbound:
      rules:
        - application: storefront
