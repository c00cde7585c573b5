# With these values purser watches and reports. It writes quota status, approves, signs and deletes
# only where you turn that on, and its RBAC follows. README.md has the recipes.

# What the names of objects begin with. By default the release's name, with "purser" in it.
fullnameOverride: ""
# In place of that "purser".
nameOverride: ""
# In place of the release's namespace.
namespaceOverride: ""
# For every object and pod, but for extraObjects.
commonLabels: {}
commonAnnotations: {}
# Further manifests, as objects or as text. They may use Helm's templates.
extraObjects: []

# Leaves fsGroup to OpenShift, and suits the monitoring objects to its Prometheus.
openshift: false
# Leaves fsGroup out, where a parent chart cannot set it to null.
omitFsGroup: false
# Lets the gateway read kube-system's workloads by a Role there, and not every namespace's. GKE
# Autopilot refuses such a Role.
rolesInKubeSystem: false

# Read from `global`, where the value of the same name here is empty: imageRegistry or image.registry,
# nodeSelector, tolerations, affinity, topologySpreadConstraints and priorityClassName. Its
# imagePullSecrets and commonLabels are added to those here.

image:
  # Each image is REPOSITORY/PROGRAM:TAG, as deploy/build-images names them.
  repository: localhost/purser
  # In place of the repository's host.
  registry: ""
  # By default the chart's appVersion.
  tag: ""
  # By program, such as {quota-sync: "sha256:..."}. The TLS Job's program is purser.
  digests: {}
  pullPolicy: IfNotPresent
imagePullSecrets: []

# text or json.
logFormat: text
# As RUST_LOG takes it. By default info.
logLevel: ""
# "[::]" in a cluster with IPv6 pods.
listenAddress: 0.0.0.0
clusterDomain: cluster.local

# For every pod. A service may set each of these too, in place of what stands here.
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
priorityClassName: ""
podAnnotations: {}
podLabels: {}

podSecurityContext:
  runAsNonRoot: true
  # The images' own group.
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# Every service also takes extraArgs, extraEnv, extraVolumes, extraVolumeMounts, and
#   service: {type, annotations, loadBalancerSourceRanges, loadBalancerClass, externalTrafficPolicy}
#   serviceAccount: {create, name, annotations}, as tls does too
# serviceAnnotations and serviceAccountAnnotations are other names for those annotations.

statsAggregator:
  enabled: true
  # More than one needs postgresql.
  replicas: 1
  maxPolicies: 10000
  # Names this cluster's policies, where several clusters share a store.
  cluster: ""
  # Policy engines to read as they are. See docs/statistics-sources.md.
  sources:
    # Validating and MutatingAdmissionPolicies, Pod Security, and every admission webhook.
    apiserver: true
    # Which workloads were refused, from FailedCreate Events and Gatekeeper's. See docs/violations.md.
    events: true
    # The objects that violate now, from PolicyReports, OpenReports and Gatekeeper's constraints.
    policyReports: false
    kyverno:
      # scrape reads its pods. push only watches its policies, for a Kyverno that sends us OTLP.
      mode: "off"
      namespace: kyverno
      selector: app.kubernetes.io/part-of=kyverno
    gatekeeper:
      # Gatekeeper must run with --emit-admission-events.
      enabled: false
      # Where it writes them; "" is any namespace.
      namespace: gatekeeper-system
    # From 100ms to under 5m.
    interval: 15s
    # How long a deleted policy's figures are kept.
    retireAfter: 1h
  history:
    # Of hourly figures. Violations are kept as long, up to 30 days.
    retention: 90d
    # Past this the oldest is dropped. By default half of persistence.size, or on PostgreSQL 1Gi.
    maxSize: ""
    # Store no user names and no messages.
    omitPersonalData: false
  # A database of your own, in place of SQLite and `persistence`. See docs/postgresql.md.
  postgresql:
    # A Secret in this namespace that holds its postgres:// URL.
    urlSecret: {name: "", key: uri}
    # A Secret to mount at /etc/purser/postgresql, for the URL's sslrootcert, sslcert and sslkey.
    tlsSecret: ""
  persistence:
    # By default the cluster's default class.
    storageClass: ""
    size: 2Gi
    accessMode: ReadWriteOnce
    # A claim of your own, in place of the chart's.
    existingClaim: ""
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 512Mi}

quotaSync:
  enabled: true
  # The creates that a ClusterQuota covers fail while no replica is ready.
  replicas: 2
  # For an API server that cannot reach pods, as on EKS with an overlay network.
  hostNetwork: false
  # observe reports drift and writes nothing. manage keeps ResourceQuota status: turn the stock
  # controller off afterwards, as docs/quota-takeover.md says. "off" ignores ResourceQuotas.
  resourceQuotas: observe
  # Hold limits when creates race deletes. Needs manage.
  strictQuotas: false
  # Enforces each ClusterQuota that is created. Until there is one, no webhook is registered.
  clusterQuotas:
    enabled: true
    # Lets a quota with enforcement: Queue have pods wait; without it, Queue acts as Deny. It grants
    # patch on all pods and a mutating webhook: read docs/security.md first.
    queueing: false
    # Never covered, besides kube-system, kube-node-lease and this namespace. Add the CNI's.
    exemptNamespaces: []
    # The pod's port. With hostNetwork it must be free on the node, as must 7071 and 9071.
    webhookPort: 9443
    # A ConfigMap whose ca.crt signed the client certificate that the API server shows to webhooks.
    # The webhook then serves no other caller. Configure the API server first, as
    # docs/cluster-quota-operations.md says.
    clientCAConfigMap: ""
  # What it may list in order to count, by API group. A quota on anything else is reported as stalled.
  count:
    resources:
      core: [pods, services, persistentvolumeclaims, replicationcontrollers, configmaps]
      apps: [deployments, replicasets, statefulsets, daemonsets]
      batch: [jobs, cronjobs]
      resource.k8s.io: [resourceclaims]
    # It asks for metadata only, but the right to list Secrets is the right to read them.
    secrets: false
    # Every kind, Secrets and custom resources included.
    everything: false
  resources:
    requests: {cpu: 20m, memory: 32Mi}
    limits: {memory: 512Mi}

csrSigner:
  enabled: true
  replicas: 1
  # For each built-in signer that it should serve, a Secret in this namespace that holds the CA as
  # tls.crt and tls.key. One Secret may serve several.
  caSecrets:
    kubeletClient: ""
    kubeletServing: ""
    kubeApiserverClient: ""
    legacyUnknown: ""
  # For a signer in caSecrets, a key in Vault or a PKCS#11 token in place of the Secret's tls.key.
  # Such as {kubeletServing: "vault:transit/kubelets"}.
  caKeys: {}
  signingDuration: 8760h
  approveNodeClients: false
  kubeletServing:
    # Needs at least one of dnsNames, cidrs and grants.
    approve: false
    # Such as "{node}", "{host}.example.com" and "ip-{ip}.ec2.internal".
    dnsNames: []
    cidrs: []
    # NODE=HOST
    grants: []
    # Further names and addresses of the API server, which no node may have.
    apiserverHosts: []
    # Only for a cluster with no ServiceCIDR objects.
    serviceCidrs: []
  # Serve Signer objects in these domains. It may then read every Secret in this namespace.
  signerDomains: []
  # The keys that a Signer may name in caKeyName, such as {mesh: "pkcs11:token=purser;object=mesh"}.
  signerKeys: {}
  vault:
    # Such as https://vault.example.com:8200. Needs one of tokenSecret and role.
    address: ""
    # A ConfigMap whose ca.crt vouches for Vault. By default the public CAs do.
    caConfigMap: ""
    # A Secret whose key token holds a Vault token.
    tokenSecret: ""
    # A role of Vault's Kubernetes auth method, where that is mounted, and the audience that it expects.
    role: ""
    authMount: kubernetes
    audience: vault
  pkcs11:
    # The module's path within the volume. The libraries that it needs go beside it.
    module: ""
    # A pod's volume without its name, such as {image: {reference: registry.example.com/hsm:1}}.
    volume: {}
    # A Secret whose key pin holds the user PIN.
    pinSecret: ""
  cleanRequests: false
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}

metricsGateway:
  enabled: true
  replicas: 1
  # The config file of docs/metrics-gateway.md. Each kind also names its resource, for RBAC:
  #   kinds: [{apiVersion: cert-manager.io/v1, kind: Certificate, resource: certificates}]
  config: {}
  # For the console and /metrics, which anyone who reaches it can read unless auth.http is set.
  # With that or tls.only the backend is HTTPS, which some controllers must be told by an annotation.
  ingress:
    enabled: false
    className: ""
    annotations: {}
    # Such as [purser.example.com].
    hosts: []
    # As in an Ingress.
    tls: []
  updateService:
    url: ""
    channel: ""
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 512Mi}

tls:
  # Refuse plain HTTP on the HTTP ports too. gRPC is always TLS.
  only: false
  # Of each service's certificate. It is renewed when a third is left.
  lifetime: 8760h
  # When the CronJob looks for certificates to renew.
  schedule: "17 3 * * *"
  resources:
    requests: {cpu: 10m, memory: 16Mi}
    limits: {memory: 64Mi}
  certManager:
    # Let cert-manager issue and renew the certificates.
    enabled: false
    # By default the chart makes a CA of its own. Whoever can get a certificate from an issuer that
    # you name here can call purser with every right. It must fill in ca.crt.
    issuerRef: {}

auth:
  # Accept ServiceAccount tokens. Without this the CLI cannot get in with a kubeconfig alone.
  kubernetes: true
  # /metrics and the console need the read right, over HTTPS.
  http: false
  # A Secret whose key tokens.csv has lines of token,user,uid,"group,group".
  tokenSecret: ""

# Who may call purser: RBAC subjects, such as {namespace: kyverno, name: engine} for a ServiceAccount
# or {kind: Group, name: platform}.
access:
  report: []
  read: []
  remove: []
  # Who may port-forward to purser and take a token of its reader, or also of its remover.
  cliRead: []
  cliRemove: []

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may reach gRPC, besides purser and the namespaces named under access.
  grpcFrom: []
  # Those that may reach /metrics and the console.
  httpFrom: [{namespaceSelector: {}}]
  # Those that may reach the ClusterQuota webhook, such as [{ipBlock: {cidr: 10.0.0.0/28}}] for the
  # API servers. Empty admits everyone.
  webhookFrom: []

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

crds:
  install: true

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  scrapeTimeout: ""
  labels: {}
  # As in a ServiceMonitor's endpoint.
  relabelings: []
  metricRelabelings: []
  # For auth.http, in place of Prometheus's own token: {credentials: {name: SECRET, key: token}}.
  authorization: {}
  # A label that gets a copy of each series' `namespace`, and that the alerts and dashboards then
  # use. For a Prometheus that overwrites `namespace`; with `openshift` and `enabled` it is object_namespace.
  namespaceLabel: ""
prometheusRule:
  enabled: false
  # Such as {PurserPolicySlow: true}.
  disabled: {}
  # Where your copy of docs/runbooks.md is served, for each alert's runbook_url.
  runbookUrl: ""
  labels: {}

# ConfigMaps for Grafana's dashboard sidecar.
dashboards:
  enabled: false
  # By default purser's own.
  namespace: ""
  labels: {grafana_dashboard: "1"}
  annotations: {}
