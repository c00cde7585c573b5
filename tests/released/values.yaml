fullnameOverride: ""
image:
  repository: localhost/purser
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
logFormat: text
logLevel: ""
listenAddress: 0.0.0.0
clusterDomain: cluster.local
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
priorityClassName: ""
podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
statsAggregator:
  enabled: true
  replicas: 1
  maxPolicies: 10000
  cluster: ""
  sources:
    apiserver: false
    kyverno:
      mode: "off"
      namespace: kyverno
      selector: app.kubernetes.io/part-of=kyverno
    gatekeeper:
      enabled: false
      namespace: gatekeeper-system
    interval: 15s
    retireAfter: 1h
  postgresql:
    urlSecret: {name: "", key: uri}
    tlsSecret: ""
  persistence:
    storageClass: ""
    size: 2Gi
    accessMode: ReadWriteOnce
    existingClaim: ""
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 512Mi}
quotaSync:
  enabled: true
  replicas: 1
  resourceQuotas: observe
  strictQuotas: false
  clusterQuotas:
    enabled: true
    exemptNamespaces: []
  count:
    resources:
      core: [pods, services, persistentvolumeclaims, replicationcontrollers, configmaps]
      apps: [deployments, replicasets, statefulsets, daemonsets]
      batch: [jobs, cronjobs]
      resource.k8s.io: [resourceclaims]
    secrets: false
    everything: false
  resources:
    requests: {cpu: 20m, memory: 32Mi}
    limits: {memory: 512Mi}
csrSigner:
  enabled: true
  replicas: 1
  caSecrets:
    kubeletClient: ""
    kubeletServing: ""
    kubeApiserverClient: ""
    legacyUnknown: ""
  signingDuration: 8760h
  approveNodeClients: false
  kubeletServing:
    approve: false
    dnsNames: []
    cidrs: []
    grants: []
    apiserverHosts: []
    serviceCidrs: []
  signerDomains: []
  cleanRequests: false
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}
metricsGateway:
  enabled: true
  replicas: 1
  config: {}
  updateService:
    url: ""
    channel: ""
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 512Mi}
tls:
  only: false
  lifetime: 8760h
  schedule: "17 3 * * *"
  resources:
    requests: {cpu: 10m, memory: 16Mi}
    limits: {memory: 64Mi}
  certManager:
    enabled: false
    issuerRef: {}
auth:
  kubernetes: true
  http: false
  tokenSecret: ""
access:
  report: []
  read: []
  remove: []
  cliRead: []
  cliRemove: []
networkPolicy:
  enabled: true
  grpcFrom: []
  httpFrom: [{namespaceSelector: {}}]
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
crds:
  install: true
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
dashboards:
  enabled: false
  namespace: ""
  labels: {grafana_dashboard: "1"}
  annotations: {}
