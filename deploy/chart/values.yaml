# The controllers to run: application, routing, skipjob, namespace, httpproxy, ingress-merge, ngrok and global-dns.
# With none, nothing is installed.
controllers: []

# Any flag of `portico run`, without its dashes. A list repeats the flag. The roles follow from these.
#   routing: gateway
#   gateway: edge/public
#   watch-namespace: [shop, blog]
flags: {}

crds:
  # Install the CRDs of these controllers. One that exists and is not this release's is not modified, and an
  # uninstall removes none.
  install: false

conversion:
  # Serve SKIPJob v1alpha1 through a conversion webhook. Its certificate needs cert-manager.
  enabled: false

image:
  # No image is published, so set the image that you built.
  repository: replace-me.invalid/portico
  # The default is the chart's appVersion.
  tag: ""
  # Such as sha256:..., to pin the image.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# A Secret of yours with the controllers' credentials, each under its variable's name, such as NGROK_API_KEY.
existingSecret: portico-credentials

# The default is the release's name.
fullnameOverride: ""
# Without leader election there is always one.
replicas: 2
# There is no CPU limit, since throttling would delay the renewal of Leases.
resources:
  requests: { cpu: 50m, memory: 128Mi }
  limits: { memory: 1Gi }
# Further variables, as a container has them. The roles do not follow from a PORTICO_ variable, so use `flags` for those.
extraEnv: []

nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# The default spreads the pods over nodes.
topologySpreadConstraints: []
priorityClassName: ""

# On every object but the CRDs.
commonLabels: {}
commonAnnotations: {}
podLabels: {}
podAnnotations: {}
serviceAccountAnnotations: {}

monitoring:
  # Both need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # The labels by which your Prometheus finds them.
  labels: {}
