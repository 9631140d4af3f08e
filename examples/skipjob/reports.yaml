# A job that runs once, and one that runs every night.
apiVersion: v1
kind: Namespace
metadata:
  name: reports
---
apiVersion: skiperator.kartverket.no/v1beta1
kind: SKIPJob
metadata:
  name: import
  namespace: reports
spec:
  image: registry.example.com/reports:3.0.0
  command: [/app, import]
---
apiVersion: skiperator.kartverket.no/v1beta1
kind: SKIPJob
metadata:
  name: nightly
  namespace: reports
spec:
  image: registry.example.com/reports:3.0.0
  command: [/app, report]
  cron:
    schedule: 0 2 * * *
