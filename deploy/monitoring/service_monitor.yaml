apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: portico
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: portico
  endpoints:
    - port: metrics
