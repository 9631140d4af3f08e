apiVersion: v2
name: portico
description: Takes Kubernetes workloads to public host names, with DNS and TLS
type: application
version: 0.2.0
appVersion: 0.2.0
annotations:
  artifacthub.io/license: Apache-2.0
