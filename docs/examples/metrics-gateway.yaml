# For metrics-gateway --config. Nodes are watched too, unless "nodes: false".
kinds:
  # Up is Ready=True in status.conditions.
  - apiVersion: cert-manager.io/v1
    kind: Certificate
  - apiVersion: example.com/v1
    kind: Database
    namespace: shop
    matchLabels: {tier: production}
    conditions: status.health.conditions
    up: {Available: True, Stalled: False}
    badWhenTrue: [ReplicationLagging]
operators:
  up: available-not-degraded
  apiServices: true
  deployments:
    - namespace: kube-system
    - namespace: ingress
      matchLabels: {app.kubernetes.io/component: controller}
