apiVersion: v1
kind: Namespace
metadata:
  name: portico-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: portico
  namespace: portico-system
  labels:
    app.kubernetes.io/name: portico
    app.kubernetes.io/instance: portico
    portico/namespace: portico-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: portico-external-dns
rules:
  - apiGroups:
      - networking.k8s.io
    resources:
      - ingresses
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - externaldns.k8s.io
    resources:
      - dnsendpoints
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - externaldns.k8s.io
    resources:
      - dnsendpoints/status
    verbs:
      - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: portico-system:portico
  labels:
    app.kubernetes.io/name: portico
    app.kubernetes.io/instance: portico
    portico/namespace: portico-system
rules:
  - apiGroups:
      - projectcontour.io
    resources:
      - httpproxies
    verbs:
      - get
      - list
      - watch
      - patch
  - apiGroups:
      - externaldns.k8s.io
    resources:
      - dnsendpoints
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - cert-manager.io
    resources:
      - certificates
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - projectcontour.io
    resources:
      - tlscertificatedelegations
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - networking.k8s.io
    resources:
      - ingresses
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - skiperator.kartverket.no
    resources:
      - applications
    verbs:
      - get
      - list
      - watch
      - patch
  - apiGroups:
      - networking.istio.io
    resources:
      - gateways
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - gateway.networking.k8s.io
    resources:
      - httproutes
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - skiperator.kartverket.no
    resources:
      - routings
    verbs:
      - get
      - list
      - watch
      - patch
  - apiGroups:
      - ingress.k8s.ngrok.com
    resources:
      - tlsedges
    verbs:
      - get
      - list
      - watch
      - patch
  - apiGroups:
      - ingress.k8s.ngrok.com
    resources:
      - domains
    verbs:
      - get
      - list
      - watch
      - patch
      - create
  - apiGroups:
      - projectcontour.io
    resources:
      - httpproxies/finalizers
    verbs:
      - update
  - apiGroups:
      - ""
    resources:
      - events
    verbs:
      - create
      - patch
      - list
  - apiGroups:
      - ""
    resources:
      - configmaps
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - networking.k8s.io
    resources:
      - ingresses/status
    verbs:
      - patch
  - apiGroups:
      - ""
    resources:
      - serviceaccounts
    verbs:
      - get
      - list
      - watch
      - patch
      - create
      - delete
  - apiGroups:
      - security.istio.io
    resources:
      - peerauthentications
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - security.istio.io
    resources:
      - authorizationpolicies
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - security.istio.io
    resources:
      - requestauthentications
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - networking.k8s.io
    resources:
      - networkpolicies
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - nais.io
    resources:
      - idportenclients
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - nais.io
    resources:
      - maskinportenclients
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - ""
    resources:
      - services
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - networking.istio.io
    resources:
      - serviceentries
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - telemetry.istio.io
    resources:
      - telemetries
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - autoscaling
    resources:
      - horizontalpodautoscalers
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - policy
    resources:
      - poddisruptionbudgets
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - monitoring.coreos.com
    resources:
      - servicemonitors
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - monitoring.coreos.com
    resources:
      - podmonitors
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - apps
    resources:
      - deployments
    verbs:
      - get
      - list
      - watch
      - patch
      - create
      - delete
  - apiGroups:
      - apps
    resources:
      - statefulsets
    verbs:
      - get
      - list
      - watch
      - patch
      - create
      - delete
  - apiGroups:
      - networking.istio.io
    resources:
      - virtualservices
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - gateway.networking.k8s.io
    resources:
      - listenersets
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - ""
    resources:
      - namespaces
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ""
    resources:
      - secrets
    verbs:
      - get
  - apiGroups:
      - ""
    resources:
      - pods
    verbs:
      - list
      - get
      - delete
  - apiGroups:
      - ""
    resources:
      - limitranges
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - skiperator.kartverket.no
    resources:
      - applications/status
    verbs:
      - patch
  - apiGroups:
      - skiperator.kartverket.no
    resources:
      - applications/finalizers
    verbs:
      - update
  - apiGroups:
      - skiperator.kartverket.no
    resources:
      - routings/status
    verbs:
      - patch
  - apiGroups:
      - skiperator.kartverket.no
    resources:
      - routings/finalizers
    verbs:
      - update
  - apiGroups:
      - skiperator.kartverket.no
    resources:
      - skipjobs
    verbs:
      - get
      - list
      - watch
      - patch
  - apiGroups:
      - batch
    resources:
      - jobs
    verbs:
      - get
      - list
      - watch
      - patch
      - create
      - delete
  - apiGroups:
      - batch
    resources:
      - cronjobs
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - apiextensions.k8s.io
    resources:
      - customresourcedefinitions
    resourceNames:
      - skipjobs.skiperator.kartverket.no
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - skiperator.kartverket.no
    resources:
      - skipjobs/status
    verbs:
      - patch
  - apiGroups:
      - skiperator.kartverket.no
    resources:
      - skipjobs/finalizers
    verbs:
      - update
  - apiGroups:
      - ingress.k8s.ngrok.com
    resources:
      - ippolicies
    verbs:
      - get
      - list
      - watch
      - patch
  - apiGroups:
      - ingress.k8s.ngrok.com
    resources:
      - tlsedges/status
    verbs:
      - patch
  - apiGroups:
      - ingress.k8s.ngrok.com
    resources:
      - domains/status
    verbs:
      - patch
  - apiGroups:
      - ingress.k8s.ngrok.com
    resources:
      - ippolicies/status
    verbs:
      - patch
  - apiGroups:
      - management.cattle.io
    resources:
      - globaldnsproviders
    verbs:
      - get
      - list
      - watch
      - patch
  - apiGroups:
      - rbac.authorization.k8s.io
    resources:
      - clusterrolebindings
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - management.cattle.io
    resources:
      - users
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - management.cattle.io
    resources:
      - projects
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - management.cattle.io
    resources:
      - settings
    resourceNames:
      - install-uuid
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - project.cattle.io
    resources:
      - apps
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - management.cattle.io
    resources:
      - globaldnsproviders/status
    verbs:
      - patch
  - apiGroups:
      - management.cattle.io
    resources:
      - globaldnsproviders/finalizers
    verbs:
      - update
  - apiGroups:
      - rbac.authorization.k8s.io
    resources:
      - clusterroles
    resourceNames:
      - portico-external-dns
    verbs:
      - bind
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: portico-system:portico
  labels:
    app.kubernetes.io/name: portico
    app.kubernetes.io/instance: portico
    portico/namespace: portico-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: portico-system:portico
subjects:
  - kind: ServiceAccount
    name: portico
    namespace: portico-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: portico-system:portico
  namespace: cattle-global-data
  labels:
    app.kubernetes.io/name: portico
    app.kubernetes.io/instance: portico
    portico/namespace: portico-system
rules:
  - apiGroups:
      - rbac.authorization.k8s.io
    resources:
      - roles
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - rbac.authorization.k8s.io
    resources:
      - rolebindings
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - ""
    resources:
      - secrets
    verbs:
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - management.cattle.io
    resources:
      - globaldnsproviders
    verbs:
      - "*"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: portico-system:portico
  namespace: cattle-global-data
  labels:
    app.kubernetes.io/name: portico
    app.kubernetes.io/instance: portico
    portico/namespace: portico-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: portico-system:portico
subjects:
  - kind: ServiceAccount
    name: portico
    namespace: portico-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: portico-system:portico
  namespace: istio-gateways
  labels:
    app.kubernetes.io/name: portico
    app.kubernetes.io/instance: portico
    portico/namespace: portico-system
rules:
  - apiGroups:
      - gateway.networking.k8s.io
    resources:
      - gateways
    verbs:
      - get
      - list
      - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: portico-system:portico
  namespace: istio-gateways
  labels:
    app.kubernetes.io/name: portico
    app.kubernetes.io/instance: portico
    portico/namespace: portico-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: portico-system:portico
subjects:
  - kind: ServiceAccount
    name: portico
    namespace: portico-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: portico-system:portico
  namespace: portico-system
  labels:
    app.kubernetes.io/name: portico
    app.kubernetes.io/instance: portico
    portico/namespace: portico-system
rules:
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    verbs:
      - create
      - list
      - watch
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    resourceNames:
      - contour-plus-leader
    verbs:
      - get
      - patch
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    resourceNames:
      - portico-ingress-merge
    verbs:
      - get
      - patch
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    resourceNames:
      - skiperator
    verbs:
      - get
      - patch
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    resourceNames:
      - portico-routing
    verbs:
      - get
      - patch
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    resourceNames:
      - portico-skipjob
    verbs:
      - get
      - patch
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    resourceNames:
      - ngrok-ingress-controller-leader
    verbs:
      - get
      - patch
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    resourceNames:
      - portico-global-dns
    verbs:
      - get
      - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: portico-system:portico
  namespace: portico-system
  labels:
    app.kubernetes.io/name: portico
    app.kubernetes.io/instance: portico
    portico/namespace: portico-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: portico-system:portico
subjects:
  - kind: ServiceAccount
    name: portico
    namespace: portico-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: portico
  namespace: portico-system
  labels:
    app.kubernetes.io/name: portico
    app.kubernetes.io/instance: portico
    portico/namespace: portico-system
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  minReadySeconds: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: portico
      app.kubernetes.io/instance: portico
      portico/namespace: portico-system
  template:
    metadata:
      labels:
        app.kubernetes.io/name: portico
        app.kubernetes.io/instance: portico
        portico/namespace: portico-system
    spec:
      serviceAccountName: portico
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: portico
              app.kubernetes.io/instance: portico
              portico/namespace: portico-system
      containers:
        - name: portico
          image: replace-me.invalid/portico:0.2.0
          args:
            - run
            - --controllers=httpproxy,ingress-merge,application,routing,skipjob,ngrok,global-dns
            - --service-name=projectcontour/envoy
            - --metrics-addr=:8080
            - --health-probe-bind-address=:8081
          env:
            - name: NGROK_API_KEY
              valueFrom:
                secretKeyRef:
                  name: portico-credentials
                  key: NGROK_API_KEY
                  optional: false
          ports:
            - name: metrics
              containerPort: 8080
            - name: probes
              containerPort: 8081
          readinessProbe:
            httpGet:
              path: /readyz
              port: probes
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: probes
            periodSeconds: 20
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
                - ALL
          terminationMessagePolicy: FallbackToLogsOnError
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: portico
  namespace: portico-system
  labels:
    app.kubernetes.io/name: portico
    app.kubernetes.io/instance: portico
    portico/namespace: portico-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: portico
      app.kubernetes.io/instance: portico
      portico/namespace: portico-system
---
apiVersion: v1
kind: Service
metadata:
  name: portico
  namespace: portico-system
  labels:
    app.kubernetes.io/name: portico
    app.kubernetes.io/instance: portico
    portico/namespace: portico-system
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: portico
    app.kubernetes.io/instance: portico
    portico/namespace: portico-system
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
