# Envoy's Service, which Contour installs. Name it with --service-name=projectcontour/envoy.
apiVersion: v1
kind: Namespace
metadata:
  name: projectcontour
---
apiVersion: v1
kind: Service
metadata:
  name: envoy
  namespace: projectcontour
spec:
  type: LoadBalancer
  selector:
    app: envoy
  ports:
    - name: https
      port: 443
      targetPort: 8443
# In a real cluster the cloud provider writes this, and kubectl apply ignores it.
status:
  loadBalancer:
    ingress:
      - ip: 203.0.113.10
      - ip: 2001:db8::10
