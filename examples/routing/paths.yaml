# One host whose paths go to the two Applications of examples/application.
apiVersion: skiperator.kartverket.no/v1alpha1
kind: Routing
metadata:
  name: api
  namespace: bookshop
spec:
  hostname: api.example.com
  routes:
    - pathPrefix: /catalogue
      targetApp: catalogue
    - pathPrefix: /
      targetApp: storefront
