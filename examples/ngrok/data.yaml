apiVersion: v1
kind: Namespace
metadata:
  name: data
---
apiVersion: ingress.k8s.ngrok.com/v1alpha1
kind: IPPolicy
metadata:
  name: office
  namespace: data
spec:
  description: The office, without its guest network
  rules:
    - cidr: 203.0.113.0/24
      action: allow
    - cidr: 203.0.113.128/28
      action: deny
---
# TLS ends at ngrok, and only the office gets in. An agent must serve tcp://db.data.internal:443.
apiVersion: ingress.k8s.ngrok.com/v1alpha1
kind: TLSEdge
metadata:
  name: db
  namespace: data
spec:
  hostports: [db.example.com:443]
  ipRestriction:
    policies: [office]
  tlsTermination:
    terminateAt: edge
    minVersion: "1.3"
---
# TLS passes through to the broker, which has its own certificate.
apiVersion: ingress.k8s.ngrok.com/v1alpha1
kind: TLSEdge
metadata:
  name: broker
  namespace: data
  annotations:
    portico/internal-url: tcp://mqtt.data.internal:8883
spec:
  hostports: [mqtt.example.com:443]
  tlsTermination:
    terminateAt: upstream
  policy:
    inbound:
      - name: Only from Norway and Sweden
        expressions: ["!(conn.geo.country_code in ['NO', 'SE'])"]
        actions:
          - type: deny
