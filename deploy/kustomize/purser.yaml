# Written by deploy/generate from the chart's default values.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: "purser-csr-signer"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: csr-signer
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: purser
      app.kubernetes.io/instance: "purser"
      app.kubernetes.io/component: csr-signer
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7072}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: purser
              app.kubernetes.io/instance: "purser"
    - ports: [{port: 9072}]
      from:
        - namespaceSelector: {}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: "purser-metrics-gateway"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: metrics-gateway
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: purser
      app.kubernetes.io/instance: "purser"
      app.kubernetes.io/component: metrics-gateway
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7073}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: purser
              app.kubernetes.io/instance: "purser"
    - ports: [{port: 9099}]
      from:
        - namespaceSelector: {}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: "purser-quota-sync"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: quota-sync
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: purser
      app.kubernetes.io/instance: "purser"
      app.kubernetes.io/component: quota-sync
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7071}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: purser
              app.kubernetes.io/instance: "purser"
    - ports: [{port: 9071}]
      from:
        - namespaceSelector: {}
    - ports: [{port: 9443}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: "purser-stats-aggregator"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: stats-aggregator
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: purser
      app.kubernetes.io/instance: "purser"
      app.kubernetes.io/component: stats-aggregator
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7070}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: purser
              app.kubernetes.io/instance: "purser"
    - ports: [{port: 9070}]
      from:
        - namespaceSelector: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "purser-csr-signer"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: csr-signer
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: purser
      app.kubernetes.io/instance: "purser"
      app.kubernetes.io/component: csr-signer
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "purser-metrics-gateway"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: metrics-gateway
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: purser
      app.kubernetes.io/instance: "purser"
      app.kubernetes.io/component: metrics-gateway
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "purser-quota-sync"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: quota-sync
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: purser
      app.kubernetes.io/instance: "purser"
      app.kubernetes.io/component: quota-sync
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "purser-stats-aggregator"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: stats-aggregator
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: purser
      app.kubernetes.io/instance: "purser"
      app.kubernetes.io/component: stats-aggregator
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "purser-reader"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: reader
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "purser-remover"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: remover
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "purser-csr-signer"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: csr-signer
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "purser-metrics-gateway"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: metrics-gateway
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "purser-quota-sync"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: quota-sync
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "purser-stats-aggregator"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: stats-aggregator
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "purser-tls"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: tls
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
---
apiVersion: v1
kind: Secret
metadata:
  name: "purser-quota-webhook"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: quota-sync
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
---
apiVersion: v1
kind: Secret
metadata:
  name: "purser-ca"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: tls
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
type: Opaque
---
apiVersion: v1
kind: Secret
metadata:
  name: "purser-csr-signer-tls"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: tls
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
type: Opaque
---
apiVersion: v1
kind: Secret
metadata:
  name: "purser-metrics-gateway-tls"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: tls
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
type: Opaque
---
apiVersion: v1
kind: Secret
metadata:
  name: "purser-quota-sync-tls"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: tls
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
type: Opaque
---
apiVersion: v1
kind: Secret
metadata:
  name: "purser-stats-aggregator-tls"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: tls
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
type: Opaque
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: "purser-gateway-d6df6fba"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: metrics-gateway
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
data:
  config.yaml: |
    kinds: []
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: "purser-ca"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: tls
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: "purser-stats-aggregator"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: stats-aggregator
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: "2Gi"}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
  name: clusterquotas.purser.dev
spec:
  group: purser.dev
  names:
    categories:
    - purser
    kind: ClusterQuota
    plural: clusterquotas
    singular: clusterquota
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Effective")].status
      name: Effective
      type: string
    - jsonPath: .spec.enforcement
      name: Enforcement
      type: string
    - jsonPath: .status.namespaceCount
      name: Namespaces
      type: integer
    - jsonPath: .status.summary
      name: Used
      type: string
    - jsonPath: .status.queue.waitingPods
      name: Waiting
      priority: 1
      type: integer
    - jsonPath: .status.budget.remaining
      name: Hours left
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Effective")].message
      name: Effect
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One budget across all the namespaces that it selects.
        properties:
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            description: Which namespaces share the budget, and what it is.
            properties:
              allNamespaces:
                description: Selects every namespace that is not exempt, in place
                  of a selector.
                type: boolean
              budget:
                description: Limits on what pods hold over time. Once one is spent,
                  new pods that use its resource are over it.
                properties:
                  hours:
                    additionalProperties:
                      maxLength: 64
                      minimum: 0
                      pattern: ^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: For each resource, the amount times hours. 2 GPUs
                      for 3 hours are 6, and 2Gi for 3 hours are 6Gi.
                    maxProperties: 64
                    minProperties: 1
                    type: object
                    x-kubernetes-validations:
                    - message: each name must be pods or a request, such as requests.cpu
                        or requests.example.com/gpu
                      messageExpression: '''%s: each name must be pods or a request,
                        such as requests.cpu or requests.example.com/gpu''.format([self.filter(name,
                        !(name.matches(''^(pods|(requests[.])?(cpu|memory|ephemeral-storage|hugepages-[0-9A-Za-z]+)|requests[.][-a-z0-9.]+/[-A-Za-z0-9_.]+)$'')))[0]])'
                      rule: self.all(name, name.matches('^(pods|(requests[.])?(cpu|memory|ephemeral-storage|hugepages-[0-9A-Za-z]+)|requests[.][-a-z0-9.]+/[-A-Za-z0-9_.]+)$'))
                  period:
                    default: Month
                    description: When what was spent returns to zero. A week begins
                      on Monday.
                    enum:
                    - Day
                    - Week
                    - Month
                    type: string
                  timeZone:
                    description: Where periods begin at midnight, as in Europe/Berlin.
                      UTC by default.
                    maxLength: 64
                    minLength: 1
                    type: string
                required:
                - hours
                type: object
              enforcement:
                default: Deny
                description: |-
                  Deny refuses what would pass a limit. Warn admits it, and warns the client. Queue has pods
                  wait behind a scheduling gate until they fit, and is like Deny for everything else.
                enum:
                - Deny
                - Warn
                - Queue
                type: string
              hard:
                additionalProperties:
                  maxLength: 64
                  minimum: 0
                  pattern: ^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: The limits, by the names that a ResourceQuota takes.
                maxProperties: 64
                minProperties: 1
                type: object
                x-kubernetes-validations:
                - message: each name must be one that a ResourceQuota counts, such
                    as pods, requests.cpu, requests.example.com/gpu or count/jobs.batch
                  messageExpression: '''%s: each name must be one that a ResourceQuota
                    counts, such as pods, requests.cpu, requests.example.com/gpu or
                    count/jobs.batch''.format([self.filter(name, !(name.matches(''^(((requests|limits)[.])?(cpu|memory|ephemeral-storage)|(requests[.])?hugepages-[0-9A-Za-z]+|requests[.]storage|pods|services([.](nodeports|loadbalancers))?|configmaps|secrets|persistentvolumeclaims|replicationcontrollers|resourcequotas|count/[a-z0-9][-a-z0-9.]*|requests[.][-a-z0-9.]+/[-A-Za-z0-9_.]+|[-a-z0-9.]+[.](storageclass[.]storage[.]k8s[.]io/(requests[.]storage|persistentvolumeclaims)|deviceclass[.]resource[.]k8s[.]io/devices))$'')))[0]])'
                  rule: self.all(name, name.matches('^(((requests|limits)[.])?(cpu|memory|ephemeral-storage)|(requests[.])?hugepages-[0-9A-Za-z]+|requests[.]storage|pods|services([.](nodeports|loadbalancers))?|configmaps|secrets|persistentvolumeclaims|replicationcontrollers|resourcequotas|count/[a-z0-9][-a-z0-9.]*|requests[.][-a-z0-9.]+/[-A-Za-z0-9_.]+|[-a-z0-9.]+[.](storageclass[.]storage[.]k8s[.]io/(requests[.]storage|persistentvolumeclaims)|deviceclass[.]resource[.]k8s[.]io/devices))$'))
              namespaceSelector:
                description: The namespaces that share the budget, by their labels.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                          x-kubernetes-validations:
                          - message: the prefix may have at most 253 characters
                            rule: '!self.matches(''^[^/]{254}'')'
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                            type: string
                          maxItems: 1000
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values, and Exists and DoesNotExist
                          take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 32
                    type: array
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be a label name, such as team or example.com/team
                      messageExpression: '''%s: each key must be a label name, such
                        as team or example.com/team''.format([self.filter(name, !(name.matches(''^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'')
                        && !name.matches(''^[^/]{254}'')))[0]])'
                      rule: self.all(key, key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                        && !key.matches('^[^/]{254}'))
                type: object
              scopeSelector:
                description: Further scopes, with operators, as in a ResourceQuota.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        scopeName:
                          enum:
                          - Terminating
                          - NotTerminating
                          - BestEffort
                          - NotBestEffort
                          - PriorityClass
                          - CrossNamespacePodAffinity
                          - VolumeAttributesClass
                          maxLength: 32
                          type: string
                        values:
                          items:
                            maxLength: 253
                            type: string
                          maxItems: 32
                          type: array
                      required:
                      - scopeName
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values, and Exists and DoesNotExist
                          take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                      - message: this scope takes only the operator Exists
                        rule: self.operator == 'Exists' || self.scopeName in ['PriorityClass',
                          'VolumeAttributesClass']
                    maxItems: 16
                    type: array
                type: object
              scopes:
                description: Only objects within all of these are counted, as in a
                  ResourceQuota.
                items:
                  enum:
                  - Terminating
                  - NotTerminating
                  - BestEffort
                  - NotBestEffort
                  - PriorityClass
                  - CrossNamespacePodAffinity
                  - VolumeAttributesClass
                  maxLength: 32
                  type: string
                maxItems: 7
                type: array
                x-kubernetes-validations:
                - message: no object is within both a scope and its opposite
                  rule: '!(''Terminating'' in self && ''NotTerminating'' in self ||
                    ''BestEffort'' in self && ''NotBestEffort'' in self)'
            type: object
            x-kubernetes-validations:
            - message: give hard, a budget, or both
              rule: has(self.hard) || has(self.budget)
            - message: a budget counts pods, and the scope VolumeAttributesClass holds
                none
              rule: '!has(self.budget) || !(has(self.scopes) && ''VolumeAttributesClass''
                in self.scopes || has(self.scopeSelector) && has(self.scopeSelector.matchExpressions)
                && self.scopeSelector.matchExpressions.exists(it, it.scopeName ==
                ''VolumeAttributesClass''))'
            - message: 'give either a namespaceSelector that is not empty, or allNamespaces:
                true'
              rule: (has(self.allNamespaces) && self.allNamespaces) != (has(self.namespaceSelector)
                && (has(self.namespaceSelector.matchLabels) && size(self.namespaceSelector.matchLabels)
                > 0 || has(self.namespaceSelector.matchExpressions) && size(self.namespaceSelector.matchExpressions)
                > 0))
            - message: with a scope of pods, each name must count pods or their resources
              messageExpression: '''%s: with a scope of pods, each name must count
                pods or their resources''.format([self.hard.filter(name, !(name.matches(''^((count/)?pods|((requests|limits)[.])?(cpu|memory|ephemeral-storage|hugepages-.*)|requests[.].*/.*)$'')))[0]])'
              rule: '!(has(self.scopes) && self.scopes.exists(it, it != ''VolumeAttributesClass'')
                || has(self.scopeSelector) && has(self.scopeSelector.matchExpressions)
                && self.scopeSelector.matchExpressions.exists(it, it.scopeName !=
                ''VolumeAttributesClass'')) || !has(self.hard) || self.hard.all(name,
                name.matches(''^((count/)?pods|((requests|limits)[.])?(cpu|memory|ephemeral-storage|hugepages-.*)|requests[.].*/.*)$''))'
            - message: with the scope BestEffort, only pods can be counted
              messageExpression: '''%s: with the scope BestEffort, only pods can be
                counted''.format([self.hard.filter(name, !(name.matches(''^((count/)?pods)$'')))[0]])'
              rule: '!(has(self.scopes) && self.scopes.exists(it, it == ''BestEffort'')
                || has(self.scopeSelector) && has(self.scopeSelector.matchExpressions)
                && self.scopeSelector.matchExpressions.exists(it, it.scopeName ==
                ''BestEffort'')) || !has(self.hard) || self.hard.all(name, name.matches(''^((count/)?pods)$''))'
            - message: with the scope VolumeAttributesClass, each name must count
                claims or their storage
              messageExpression: '''%s: with the scope VolumeAttributesClass, each
                name must count claims or their storage''.format([self.hard.filter(name,
                !(name.matches(''^((count/|.*/)?(persistentvolumeclaims|requests[.]storage))$'')))[0]])'
              rule: '!(has(self.scopes) && self.scopes.exists(it, it == ''VolumeAttributesClass'')
                || has(self.scopeSelector) && has(self.scopeSelector.matchExpressions)
                && self.scopeSelector.matchExpressions.exists(it, it.scopeName ==
                ''VolumeAttributesClass'')) || !has(self.hard) || self.hard.all(name,
                name.matches(''^((count/|.*/)?(persistentvolumeclaims|requests[.]storage))$''))'
          status:
            properties:
              budget:
                description: What is spent of the budget. quota-sync carries on from
                  these figures after a restart.
                properties:
                  countedSince:
                    default: "1970-01-01T00:00:00Z"
                    description: The start of the period, or later if the budget was
                      added or its period changed since.
                    format: date-time
                    type: string
                  countedUntil:
                    default: "1970-01-01T00:00:00Z"
                    description: Hours up to this time are in spent.
                    format: date-time
                    type: string
                  exhausted:
                    description: New pods that use these are over the budget.
                    items:
                      type: string
                    type: array
                  hours:
                    additionalProperties:
                      maxLength: 64
                      minimum: 0
                      pattern: ^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: For each resource, the amount times hours. 2 GPUs
                      for 3 hours are 6, and 2Gi for 3 hours are 6Gi.
                    maxProperties: 64
                    minProperties: 1
                    type: object
                    x-kubernetes-validations:
                    - message: each name must be pods or a request, such as requests.cpu
                        or requests.example.com/gpu
                      messageExpression: '''%s: each name must be pods or a request,
                        such as requests.cpu or requests.example.com/gpu''.format([self.filter(name,
                        !(name.matches(''^(pods|(requests[.])?(cpu|memory|ephemeral-storage|hugepages-[0-9A-Za-z]+)|requests[.][-a-z0-9.]+/[-A-Za-z0-9_.]+)$'')))[0]])'
                      rule: self.all(name, name.matches('^(pods|(requests[.])?(cpu|memory|ephemeral-storage|hugepages-[0-9A-Za-z]+)|requests[.][-a-z0-9.]+/[-A-Za-z0-9_.]+)$'))
                  period:
                    default: Month
                    description: When what was spent returns to zero. A week begins
                      on Monday.
                    enum:
                    - Day
                    - Week
                    - Month
                    type: string
                  periodEnd:
                    default: "1970-01-01T00:00:00Z"
                    description: When spent returns to zero.
                    format: date-time
                    type: string
                  remaining:
                    additionalProperties:
                      format: double
                      type: number
                    description: What is left of each.
                    type: object
                  runsOutAt:
                    additionalProperties:
                      type: string
                    description: When each will be spent if the present pods go on,
                      if that is before the period ends.
                    type: object
                  spent:
                    additionalProperties:
                      format: double
                      type: number
                    description: For each resource, cores, bytes or pods times hours.
                    type: object
                  timeZone:
                    description: Where periods begin at midnight, as in Europe/Berlin.
                      UTC by default.
                    maxLength: 64
                    minLength: 1
                    type: string
                  unseenSeconds:
                    description: For how long pods were not watched in this period.
                      Those that came and went then are not in spent.
                    format: int64
                    type: integer
                required:
                - hours
                type: object
              conditions:
                description: |-
                  Ready is True while this generation of the spec is being enforced. Effective is False while it
                  selects no namespace, or limits a resource that the cluster does not have. Queueing is False while
                  Queue acts as Deny.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              hard:
                additionalProperties:
                  type: string
                description: The limits that admission goes by.
                type: object
              namespaceCount:
                description: How many namespaces are counted.
                format: int64
                type: integer
              queue:
                description: The pods that wait in all of the namespaces.
                properties:
                  waitingPods:
                    description: How many there are.
                    format: int64
                    type: integer
                  waitingSince:
                    description: When the one that has waited longest was created.
                    format: date-time
                    type: string
                type: object
              reserved:
                additionalProperties:
                  type: string
                description: What is held for requests that were admitted and are
                  not counted yet. Admission adds it to used.
                type: object
              summary:
                description: Used and hard on one line.
                type: string
              used:
                additionalProperties:
                  type: string
                description: What the objects in all of the namespaces use.
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
  name: clusterquotashares.purser.dev
spec:
  group: purser.dev
  names:
    categories:
    - purser
    kind: ClusterQuotaShare
    plural: clusterquotashares
    singular: clusterquotashare
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.enforcement
      name: Enforcement
      type: string
    - jsonPath: .status.shareSummary
      name: This namespace
      type: string
    - jsonPath: .status.summary
      name: All namespaces
      type: string
    - jsonPath: .status.queue.waitingPods
      name: Waiting
      priority: 1
      type: integer
    - jsonPath: .status.budget.remaining
      name: Hours left
      priority: 1
      type: string
    - jsonPath: .status.updatedAt
      name: Updated
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The ClusterQuota of the same name, as this namespace may see
          it. quota-sync writes it for people to read; admission does not depend on
          it.
        properties:
          status:
            properties:
              budget:
                description: What all of the namespaces have spent of the budget.
                properties:
                  countedSince:
                    default: "1970-01-01T00:00:00Z"
                    description: The start of the period, or later if the budget was
                      added or its period changed since.
                    format: date-time
                    type: string
                  countedUntil:
                    default: "1970-01-01T00:00:00Z"
                    description: Hours up to this time are in spent.
                    format: date-time
                    type: string
                  exhausted:
                    description: New pods that use these are over the budget.
                    items:
                      type: string
                    type: array
                  hours:
                    additionalProperties:
                      maxLength: 64
                      minimum: 0
                      pattern: ^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: For each resource, the amount times hours. 2 GPUs
                      for 3 hours are 6, and 2Gi for 3 hours are 6Gi.
                    maxProperties: 64
                    minProperties: 1
                    type: object
                    x-kubernetes-validations:
                    - message: each name must be pods or a request, such as requests.cpu
                        or requests.example.com/gpu
                      messageExpression: '''%s: each name must be pods or a request,
                        such as requests.cpu or requests.example.com/gpu''.format([self.filter(name,
                        !(name.matches(''^(pods|(requests[.])?(cpu|memory|ephemeral-storage|hugepages-[0-9A-Za-z]+)|requests[.][-a-z0-9.]+/[-A-Za-z0-9_.]+)$'')))[0]])'
                      rule: self.all(name, name.matches('^(pods|(requests[.])?(cpu|memory|ephemeral-storage|hugepages-[0-9A-Za-z]+)|requests[.][-a-z0-9.]+/[-A-Za-z0-9_.]+)$'))
                  period:
                    default: Month
                    description: When what was spent returns to zero. A week begins
                      on Monday.
                    enum:
                    - Day
                    - Week
                    - Month
                    type: string
                  periodEnd:
                    default: "1970-01-01T00:00:00Z"
                    description: When spent returns to zero.
                    format: date-time
                    type: string
                  remaining:
                    additionalProperties:
                      format: double
                      type: number
                    description: What is left of each.
                    type: object
                  runsOutAt:
                    additionalProperties:
                      type: string
                    description: When each will be spent if the present pods go on,
                      if that is before the period ends.
                    type: object
                  spent:
                    additionalProperties:
                      format: double
                      type: number
                    description: For each resource, cores, bytes or pods times hours.
                    type: object
                  timeZone:
                    description: Where periods begin at midnight, as in Europe/Berlin.
                      UTC by default.
                    maxLength: 64
                    minLength: 1
                    type: string
                  unseenSeconds:
                    description: For how long pods were not watched in this period.
                      Those that came and went then are not in spent.
                    format: int64
                    type: integer
                required:
                - hours
                type: object
              enforcement:
                default: Deny
                description: Deny, Warn or Queue.
                enum:
                - Deny
                - Warn
                - Queue
                type: string
              hard:
                additionalProperties:
                  type: string
                description: The limits on all of the namespaces together.
                type: object
              queue:
                description: The pods that wait in all of the namespaces.
                properties:
                  waitingPods:
                    description: How many there are.
                    format: int64
                    type: integer
                  waitingSince:
                    description: When the one that has waited longest was created.
                    format: date-time
                    type: string
                type: object
              reserved:
                additionalProperties:
                  type: string
                description: What is held in all of the namespaces for requests that
                  are not counted yet.
                type: object
              scopeSelector:
                description: Further scopes, with operators.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        scopeName:
                          enum:
                          - Terminating
                          - NotTerminating
                          - BestEffort
                          - NotBestEffort
                          - PriorityClass
                          - CrossNamespacePodAffinity
                          - VolumeAttributesClass
                          maxLength: 32
                          type: string
                        values:
                          items:
                            maxLength: 253
                            type: string
                          maxItems: 32
                          type: array
                      required:
                      - scopeName
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values, and Exists and DoesNotExist
                          take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                      - message: this scope takes only the operator Exists
                        rule: self.operator == 'Exists' || self.scopeName in ['PriorityClass',
                          'VolumeAttributesClass']
                    maxItems: 16
                    type: array
                type: object
              scopes:
                description: Only objects within all of these are counted.
                items:
                  type: string
                type: array
              share:
                additionalProperties:
                  type: string
                description: What this namespace uses.
                type: object
              shareQueue:
                description: The pods that wait in this namespace.
                properties:
                  waitingPods:
                    description: How many there are.
                    format: int64
                    type: integer
                  waitingSince:
                    description: When the one that has waited longest was created.
                    format: date-time
                    type: string
                type: object
              shareReserved:
                additionalProperties:
                  type: string
                description: What is held in this namespace for requests that are
                  not counted yet.
                type: object
              shareSummary:
                description: The share on one line.
                type: string
              summary:
                description: Used and hard on one line.
                type: string
              updatedAt:
                description: When these figures were true. They are written again
                  every few minutes, even if nothing changes.
                format: date-time
                type: string
              used:
                additionalProperties:
                  type: string
                description: What all of the namespaces use.
                type: object
            type: object
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
  name: signers.purser.dev
spec:
  group: purser.dev
  names:
    categories:
    - purser
    kind: Signer
    plural: signers
    singular: signer
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.signerName
      name: Signer name
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.caNotAfter
      name: CA expires
      type: string
    - jsonPath: .status.rotation.phase
      name: Rotation
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Signs CertificateSigningRequests and PodCertificateRequests for
          one signer name.
        properties:
          spec:
            description: |-
              A signer of certificate requests, with its own CA and its own rules. Names may hold
              {namespace} and {serviceAccount}, which are the requester's, and {any}, which is one DNS label.
            properties:
              autoApprove:
                default:
                  groups: []
                  users: []
                description: Whose requests are approved without a person, if they
                  keep to the rules. By default nobody's.
                properties:
                  groups:
                    default: []
                    description: Group names. All service accounts of a namespace
                      are system:serviceaccounts:NAMESPACE.
                    items:
                      type: string
                    type: array
                  users:
                    default: []
                    description: User names. A service account is system:serviceaccount:NAMESPACE:NAME.
                    items:
                      type: string
                    type: array
                type: object
              caKeyName:
                description: One of csr-signer's --signer-keys, in place of the Secret's
                  tls.key.
                type: string
              caSecretName:
                description: |-
                  A Secret in purser's namespace that holds tls.crt and tls.key, and carries the label
                  purser.dev/signer-ca=true. Give this or managedCA.
                type: string
              keyTypes:
                default: []
                description: |-
                  From ECDSA-P256, ECDSA-P384, ECDSA-P521, Ed25519, RSA-2048, RSA-3072 and RSA-4096. An RSA
                  size is a minimum. By default all of these.
                items:
                  type: string
                type: array
              managedCA:
                description: Has csr-signer make the CA, and rotate it.
                nullable: true
                properties:
                  lifetime:
                    description: |-
                      How long each CA is valid; it is replaced halfway. By default 8760h, or the least that
                      maxDuration allows if that is longer.
                    nullable: true
                    type: string
                type: object
              maxDuration:
                description: The longest lifetime of a certificate, such as 720h.
                  At least 10m, or with podCertificates 1h.
                type: string
              names:
                default:
                  dns: []
                  emails: []
                  ipRanges: []
                  uris: []
                description: The alternative names allowed. What is not listed is
                  refused.
                properties:
                  dns:
                    default: []
                    description: Templates for DNS names, such as {serviceAccount}.{namespace}.svc.
                    items:
                      type: string
                    type: array
                  emails:
                    default: []
                    description: Templates for email addresses.
                    items:
                      type: string
                    type: array
                  ipRanges:
                    default: []
                    description: Ranges of addresses, such as 10.0.0.0/24. Any requester
                      may have any address in them.
                    items:
                      type: string
                    type: array
                  uris:
                    default: []
                    description: Templates for URIs, such as spiffe://example.com/ns/{namespace}/sa/{serviceAccount}.
                    items:
                      type: string
                    type: array
                type: object
              podCertificates:
                description: |-
                  Answers PodCertificateRequests with spiffe://TRUST_DOMAIN/ns/NAMESPACE/sa/ACCOUNT, and each
                  of names.dns that has no {any}.
                nullable: true
                properties:
                  namespaceSelector:
                    description: The namespaces whose pods are served. An empty selector
                      matches all.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: A label selector requirement is a selector
                            that contains values, a key, and an operator that relates
                            the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: operator represents a key's relationship
                                to a set of values. Valid operators are In, NotIn,
                                Exists and DoesNotExist.
                              type: string
                            values:
                              description: values is an array of string values. If
                                the operator is In or NotIn, the values array must
                                be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced
                                during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: matchLabels is a map of {key,value} pairs. A
                          single {key,value} in the matchLabels map is equivalent
                          to an element of matchExpressions, whose key field is "key",
                          the operator is "In", and the values array contains only
                          "value". The requirements are ANDed.
                        type: object
                    type: object
                  trustDomain:
                    description: The SPIFFE trust domain, such as example.com.
                    type: string
                required:
                - namespaceSelector
                - trustDomain
                type: object
              signerName:
                description: |-
                  What requests put in spec.signerName, such as example.com/webhooks. Its domain must be one
                  of csr-signer's --signer-domains. Of two Signers with one name, the older holds it.
                maxLength: 571
                type: string
                x-kubernetes-validations:
                - message: signerName cannot be changed
                  rule: self == oldSelf
              subject:
                default:
                  commonNames: []
                  organizationalUnits: []
                  organizations: []
                description: What the subject may hold. What is not listed is refused.
                properties:
                  commonNames:
                    default: []
                    description: Templates for CN.
                    items:
                      type: string
                    type: array
                  organizationalUnits:
                    default: []
                    description: Templates for OU.
                    items:
                      type: string
                    type: array
                  organizations:
                    default: []
                    description: Templates for O.
                    items:
                      type: string
                    type: array
                type: object
              trustBundle:
                description: How the CAs reach those who must trust them.
                nullable: true
                properties:
                  namespaceSelector:
                    description: |-
                      The namespaces whose ConfigMap purser-trust-bundle gets the CAs. By default those of
                      podCertificates, or else none.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: A label selector requirement is a selector
                            that contains values, a key, and an operator that relates
                            the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: operator represents a key's relationship
                                to a set of values. Valid operators are In, NotIn,
                                Exists and DoesNotExist.
                              type: string
                            values:
                              description: values is an array of string values. If
                                the operator is In or NotIn, the values array must
                                be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced
                                during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: matchLabels is a map of {key,value} pairs. A
                          single {key,value} in the matchLabels map is equivalent
                          to an element of matchExpressions, whose key field is "key",
                          the operator is "In", and the values array contains only
                          "value". The requirements are ANDed.
                        type: object
                    type: object
                  propagationDelay:
                    description: How long a new CA is published before it signs. By
                      default 1h.
                    nullable: true
                    type: string
                type: object
              usages:
                description: |-
                  The usages that a CertificateSigningRequest may ask for, with at least one purpose such as
                  "server auth". A Signer that serves only pods needs none.
                items:
                  type: string
                type: array
            required:
            - maxDuration
            - signerName
            type: object
          status:
            nullable: true
            properties:
              caNotAfter:
                description: When the CA expires. No certificate outlives it.
                format: date-time
                nullable: true
                type: string
              conditions:
                default: []
                description: |-
                  Ready is True while requests are being signed, TrustPublished while every bundle is up to
                  date, and PodCertificates while pods' requests are watched.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              rotation:
                description: Where the Signer is in replacing its CA.
                nullable: true
                properties:
                  nextCA:
                    description: The id of the CA that is trusted and will sign next.
                    nullable: true
                    type: string
                  nextStepTime:
                    description: When the next step is due.
                    format: date-time
                    nullable: true
                    type: string
                  phase:
                    default: ""
                    description: Steady, Publishing or Retiring.
                    type: string
                  retiredCAs:
                    default: []
                    description: The ids of the CAs that are trusted until their last
                      certificates have expired.
                    items:
                      type: string
                    type: array
                  signingCA:
                    description: The id of the CA that signs.
                    nullable: true
                    type: string
                type: object
            type: object
        required:
        - spec
        title: Signer
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "purser:purser-quota-shares"
  labels:
    app.kubernetes.io/component: quota-shares
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [purser.dev], resources: [clusterquotashares], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "purser:purser-csr-signer"
  labels:
    app.kubernetes.io/component: csr-signer
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups:
    - authentication.k8s.io
    resources:
    - tokenreviews
    verbs:
    - create
  - apiGroups:
    - authorization.k8s.io
    resources:
    - subjectaccessreviews
    verbs:
    - create
  - apiGroups:
    - certificates.k8s.io
    resources:
    - certificatesigningrequests
    verbs:
    - get
    - list
    - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "purser:purser-metrics-gateway"
  labels:
    app.kubernetes.io/component: metrics-gateway
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups:
    - authentication.k8s.io
    resources:
    - tokenreviews
    verbs:
    - create
  - apiGroups:
    - authorization.k8s.io
    resources:
    - subjectaccessreviews
    verbs:
    - create
  - apiGroups:
    - config.openshift.io
    resources:
    - clusterversions
    - clusteroperators
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resourceNames:
    - openshift-install
    - openshift-install-manifests
    resources:
    - configmaps
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resourceNames:
    - kube-system
    resources:
    - namespaces
    verbs:
    - get
  - apiGroups:
    - ""
    resources:
    - nodes
    verbs:
    - list
    - watch
  - apiGroups:
    - apiregistration.k8s.io
    resources:
    - apiservices
    verbs:
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - daemonsets
    verbs:
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - deployments
    verbs:
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - statefulsets
    verbs:
    - list
    - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "purser:purser-quota-sync"
  labels:
    app.kubernetes.io/component: quota-sync
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups:
    - authentication.k8s.io
    resources:
    - tokenreviews
    verbs:
    - create
  - apiGroups:
    - authorization.k8s.io
    resources:
    - subjectaccessreviews
    verbs:
    - create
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
    - nodes
    verbs:
    - list
    - watch
  - apiGroups:
    - events.k8s.io
    resources:
    - events
    verbs:
    - create
  - apiGroups:
    - purser.dev
    resources:
    - clusterquotas
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - purser.dev
    resources:
    - clusterquotas/status
    verbs:
    - patch
  - apiGroups:
    - purser.dev
    resources:
    - clusterquotashares
    verbs:
    - list
    - watch
    - create
    - patch
    - delete
  - apiGroups:
    - admissionregistration.k8s.io
    resources:
    - validatingwebhookconfigurations
    verbs:
    - create
  - apiGroups:
    - admissionregistration.k8s.io
    resourceNames:
    - purser-cluster-quotas
    resources:
    - validatingwebhookconfigurations
    verbs:
    - get
    - list
    - watch
    - update
    - delete
  - apiGroups:
    - rbac.authorization.k8s.io
    resourceNames:
    - purser:purser-quota-shares
    resources:
    - clusterroles
    verbs:
    - get
  - apiGroups:
    - ""
    resources:
    - resourcequotas
    verbs:
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - deployments
    - replicasets
    - statefulsets
    - daemonsets
    verbs:
    - list
    - watch
  - apiGroups:
    - batch
    resources:
    - jobs
    - cronjobs
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - pods
    - services
    - persistentvolumeclaims
    - replicationcontrollers
    - configmaps
    verbs:
    - list
    - watch
  - apiGroups:
    - resource.k8s.io
    resources:
    - resourceclaims
    verbs:
    - list
    - watch
  - apiGroups:
    - resource.k8s.io
    resources:
    - deviceclasses
    - resourceclaims
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - limitranges
    - namespaces
    - nodes
    - pods
    verbs:
    - list
  - apiGroups:
    - apps
    resources:
    - deployments
    - replicasets
    - statefulsets
    - daemonsets
    verbs:
    - list
  - apiGroups:
    - batch
    resources:
    - jobs
    - cronjobs
    verbs:
    - list
  - apiGroups:
    - autoscaling
    resources:
    - horizontalpodautoscalers
    verbs:
    - list
  - apiGroups:
    - purser.dev
    resources:
    - clusterquotas
    - clusterquotashares
    verbs:
    - list
  - apiGroups:
    - resource.k8s.io
    resources:
    - resourceclaimtemplates
    verbs:
    - list
  - apiGroups:
    - storage.k8s.io
    resources:
    - storageclasses
    verbs:
    - list
  - apiGroups:
    - scheduling.k8s.io
    resources:
    - priorityclasses
    verbs:
    - list
  - apiGroups:
    - node.k8s.io
    resources:
    - runtimeclasses
    verbs:
    - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "purser:purser-stats-aggregator"
  labels:
    app.kubernetes.io/component: stats-aggregator
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups:
    - authentication.k8s.io
    resources:
    - tokenreviews
    verbs:
    - create
  - apiGroups:
    - authorization.k8s.io
    resources:
    - subjectaccessreviews
    verbs:
    - create
  - apiGroups:
    - ""
    resources:
    - events
    verbs:
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - replicasets
    verbs:
    - get
  - apiGroups:
    - batch
    resources:
    - jobs
    verbs:
    - get
  - nonResourceURLs:
    - /metrics
    verbs:
    - get
  - apiGroups:
    - admissionregistration.k8s.io
    resources:
    - validatingadmissionpolicybindings
    verbs:
    - list
  - apiGroups:
    - admissionregistration.k8s.io
    resources:
    - validatingadmissionpolicies
    - mutatingadmissionpolicies
    - validatingwebhookconfigurations
    - mutatingwebhookconfigurations
    verbs:
    - list
    - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "purser:purser-csr-signer"
  labels:
    app.kubernetes.io/component: csr-signer
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "purser:purser-csr-signer"
subjects:
  - name: "purser-csr-signer"
    kind: ServiceAccount
    namespace: "purser"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "purser:purser-metrics-gateway"
  labels:
    app.kubernetes.io/component: metrics-gateway
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "purser:purser-metrics-gateway"
subjects:
  - name: "purser-metrics-gateway"
    kind: ServiceAccount
    namespace: "purser"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "purser:purser-quota-sync"
  labels:
    app.kubernetes.io/component: quota-sync
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "purser:purser-quota-sync"
subjects:
  - name: "purser-quota-sync"
    kind: ServiceAccount
    namespace: "purser"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "purser:purser-stats-aggregator"
  labels:
    app.kubernetes.io/component: stats-aggregator
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "purser:purser-stats-aggregator"
subjects:
  - name: "purser-stats-aggregator"
    kind: ServiceAccount
    namespace: "purser"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "purser-read"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: read
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups:
    - purser.dev
    resources:
    - services
    verbs:
    - read
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "purser-remove"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: remove
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups:
    - purser.dev
    resources:
    - services
    verbs:
    - remove
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "purser-report"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: report
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups:
    - purser.dev
    resources:
    - services
    verbs:
    - report
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "purser-cli-read"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: cli-read
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups:
    - ""
    resources:
    - services
    - pods
    verbs:
    - list
  - apiGroups:
    - ""
    resourceNames:
    - purser-ca
    resources:
    - configmaps
    verbs:
    - get
  - apiGroups:
    - ""
    resources:
    - pods/portforward
    verbs:
    - get
    - create
  - apiGroups:
    - ""
    resourceNames:
    - purser-reader
    resources:
    - serviceaccounts/token
    verbs:
    - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "purser-cli-remove"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: cli-remove
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups:
    - ""
    resources:
    - services
    - pods
    verbs:
    - list
  - apiGroups:
    - ""
    resourceNames:
    - purser-ca
    resources:
    - configmaps
    verbs:
    - get
  - apiGroups:
    - ""
    resources:
    - pods/portforward
    verbs:
    - get
    - create
  - apiGroups:
    - ""
    resourceNames:
    - purser-reader
    - purser-remover
    resources:
    - serviceaccounts/token
    verbs:
    - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "purser-csr-signer"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: csr-signer
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - get
    - create
    - update
    - delete
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - get
  - apiGroups:
    - apps
    resources:
    - replicasets
    verbs:
    - get
  - apiGroups:
    - apps
    resourceNames:
    - purser-csr-signer
    resources:
    - deployments
    verbs:
    - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "purser:purser-csr-signer"
  namespace: "default"
  labels:
    app.kubernetes.io/component: csr-signer
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups:
    - events.k8s.io
    resources:
    - events
    verbs:
    - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "purser-metrics-gateway"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: metrics-gateway
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - get
    - create
    - update
    - delete
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - get
  - apiGroups:
    - apps
    resources:
    - replicasets
    verbs:
    - get
  - apiGroups:
    - apps
    resourceNames:
    - purser-metrics-gateway
    resources:
    - deployments
    verbs:
    - get
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - configmaps
    verbs:
    - create
  - apiGroups:
    - ""
    resourceNames:
    - purser-version-history
    resources:
    - configmaps
    verbs:
    - get
    - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "purser:purser-metrics-gateway"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: metrics-gateway
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups:
    - apps
    resources:
    - deployments
    verbs:
    - list
    - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "purser-quota-sync"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: quota-sync
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - get
    - create
    - update
    - delete
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - get
  - apiGroups:
    - apps
    resources:
    - replicasets
    verbs:
    - get
  - apiGroups:
    - apps
    resourceNames:
    - purser-quota-sync
    resources:
    - deployments
    verbs:
    - get
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - configmaps
    verbs:
    - get
    - list
    - watch
    - create
    - update
    - delete
  - apiGroups:
    - ""
    resourceNames:
    - purser-quota-webhook
    resources:
    - secrets
    verbs:
    - get
    - list
    - watch
    - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "purser-stats-aggregator"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: stats-aggregator
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - get
    - create
    - update
    - delete
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - get
  - apiGroups:
    - apps
    resources:
    - replicasets
    verbs:
    - get
  - apiGroups:
    - apps
    resourceNames:
    - purser-stats-aggregator
    resources:
    - deployments
    verbs:
    - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "purser:purser-stats-aggregator"
  namespace: "default"
  labels:
    app.kubernetes.io/component: stats-aggregator
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups:
    - discovery.k8s.io
    resources:
    - endpointslices
    verbs:
    - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "purser-tls"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: tls
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups:
    - ""
    resourceNames:
    - purser-ca
    - purser-csr-signer-tls
    - purser-metrics-gateway-tls
    - purser-quota-sync-tls
    - purser-stats-aggregator-tls
    resources:
    - secrets
    verbs:
    - get
    - update
  - apiGroups:
    - ""
    resourceNames:
    - purser-ca
    resources:
    - configmaps
    verbs:
    - get
    - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "purser-read"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: read
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "purser-read"
subjects:
  - name: "purser-reader"
    kind: ServiceAccount
    namespace: "purser"
  - name: "purser-remover"
    kind: ServiceAccount
    namespace: "purser"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "purser-remove"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: remove
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "purser-remove"
subjects:
  - name: "purser-remover"
    kind: ServiceAccount
    namespace: "purser"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "purser-csr-signer"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: csr-signer
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "purser-csr-signer"
subjects:
  - name: "purser-csr-signer"
    kind: ServiceAccount
    namespace: "purser"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "purser:purser-csr-signer"
  namespace: "default"
  labels:
    app.kubernetes.io/component: csr-signer
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "purser:purser-csr-signer"
subjects:
  - name: "purser-csr-signer"
    kind: ServiceAccount
    namespace: "purser"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "purser-metrics-gateway"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: metrics-gateway
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "purser-metrics-gateway"
subjects:
  - name: "purser-metrics-gateway"
    kind: ServiceAccount
    namespace: "purser"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "purser:purser-metrics-gateway"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: metrics-gateway
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "purser:purser-metrics-gateway"
subjects:
  - name: "purser-metrics-gateway"
    kind: ServiceAccount
    namespace: "purser"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "purser-quota-sync"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: quota-sync
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "purser-quota-sync"
subjects:
  - name: "purser-quota-sync"
    kind: ServiceAccount
    namespace: "purser"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "purser-stats-aggregator"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: stats-aggregator
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "purser-stats-aggregator"
subjects:
  - name: "purser-stats-aggregator"
    kind: ServiceAccount
    namespace: "purser"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "purser:purser-stats-aggregator"
  namespace: "default"
  labels:
    app.kubernetes.io/component: stats-aggregator
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "purser:purser-stats-aggregator"
subjects:
  - name: "purser-stats-aggregator"
    kind: ServiceAccount
    namespace: "purser"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "purser-tls"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: tls
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "purser-tls"
subjects:
  - name: "purser-tls"
    kind: ServiceAccount
    namespace: "purser"
---
apiVersion: v1
kind: Service
metadata:
  name: "purser-csr-signer"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: csr-signer
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
  annotations:
    purser.dev/ca-configmap: purser-ca
    purser.dev/reader-account: purser-reader
    purser.dev/remover-account: purser-remover
spec:
  selector:
    app.kubernetes.io/name: purser
    app.kubernetes.io/instance: "purser"
    app.kubernetes.io/component: csr-signer
  ports:
    - {name: grpc, port: 7072, targetPort: grpc}
    - {name: http, port: 9072, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: "purser-metrics-gateway"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: metrics-gateway
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
  annotations:
    purser.dev/ca-configmap: purser-ca
    purser.dev/reader-account: purser-reader
    purser.dev/remover-account: purser-remover
spec:
  selector:
    app.kubernetes.io/name: purser
    app.kubernetes.io/instance: "purser"
    app.kubernetes.io/component: metrics-gateway
  ports:
    - {name: grpc, port: 7073, targetPort: grpc}
    - {name: http, port: 9099, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: "purser-quota-sync"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: quota-sync
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
  annotations:
    purser.dev/ca-configmap: purser-ca
    purser.dev/reader-account: purser-reader
    purser.dev/remover-account: purser-remover
spec:
  selector:
    app.kubernetes.io/name: purser
    app.kubernetes.io/instance: "purser"
    app.kubernetes.io/component: quota-sync
  ports:
    - {name: grpc, port: 7071, targetPort: grpc}
    - {name: http, port: 9071, targetPort: http}
    - {name: webhook, port: 9443, targetPort: webhook}
---
apiVersion: v1
kind: Service
metadata:
  name: "purser-stats-aggregator"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: stats-aggregator
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
  annotations:
    purser.dev/ca-configmap: purser-ca
    purser.dev/reader-account: purser-reader
    purser.dev/remover-account: purser-remover
spec:
  selector:
    app.kubernetes.io/name: purser
    app.kubernetes.io/instance: "purser"
    app.kubernetes.io/component: stats-aggregator
  ports:
    - {name: grpc, port: 7070, targetPort: grpc}
    - {name: http, port: 9070, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "purser-csr-signer"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: csr-signer
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 1
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  revisionHistoryLimit: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: purser
      app.kubernetes.io/instance: "purser"
      app.kubernetes.io/component: csr-signer
  template:
    metadata:
      labels:
        app.kubernetes.io/component: csr-signer
        app.kubernetes.io/instance: purser
        app.kubernetes.io/name: purser
        app.kubernetes.io/part-of: purser
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: "purser-csr-signer"
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: purser
                    app.kubernetes.io/instance: "purser"
                    app.kubernetes.io/component: csr-signer
      containers:
        - name: csr-signer
          image: "localhost/purser/csr-signer:0.1.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 32Mi
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - --grpc-listen=0.0.0.0:7072
            - --http-listen=0.0.0.0:9072
            - --log-format=text
            - --tls-cert-file=/etc/purser/tls/tls.crt
            - --tls-private-key-file=/etc/purser/tls/tls.key
            - --client-ca-file=/etc/purser/tls/ca.crt
            - --auth-kubernetes
            - --peer-ca-file=/etc/purser/tls/ca.crt
            - --peer-cert-file=/etc/purser/tls/tls.crt
            - --peer-key-file=/etc/purser/tls/tls.key
            - --stats-aggregator=https://purser-stats-aggregator:7070
            - --leader-elect-resource-name=purser-csr-signer
            - --protected-ca-files=/etc/purser/tls/ca.crt
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - {name: grpc, containerPort: 7072}
            - {name: http, containerPort: 9072}
          startupProbe:
            httpGet: {path: /livez, port: http, scheme: HTTP}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /livez, port: http, scheme: HTTP}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: HTTP}
            periodSeconds: 3
            timeoutSeconds: 3
          lifecycle:
            preStop:
              sleep: {seconds: 3}
          volumeMounts:
            - mountPath: /etc/purser/tls
              name: tls
              readOnly: true
      volumes:
        - name: tls
          secret:
            items:
            - key: tls.crt
              path: tls.crt
            - key: tls.key
              path: tls.key
            - key: ca.crt
              path: ca.crt
            secretName: purser-csr-signer-tls
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "purser-metrics-gateway"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: metrics-gateway
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 1
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  revisionHistoryLimit: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: purser
      app.kubernetes.io/instance: "purser"
      app.kubernetes.io/component: metrics-gateway
  template:
    metadata:
      labels:
        app.kubernetes.io/component: metrics-gateway
        app.kubernetes.io/instance: purser
        app.kubernetes.io/name: purser
        app.kubernetes.io/part-of: purser
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: "purser-metrics-gateway"
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: purser
                    app.kubernetes.io/instance: "purser"
                    app.kubernetes.io/component: metrics-gateway
      containers:
        - name: metrics-gateway
          image: "localhost/purser/metrics-gateway:0.1.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 20m
              memory: 64Mi
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - --grpc-listen=0.0.0.0:7073
            - --http-listen=0.0.0.0:9099
            - --log-format=text
            - --tls-cert-file=/etc/purser/tls/tls.crt
            - --tls-private-key-file=/etc/purser/tls/tls.key
            - --client-ca-file=/etc/purser/tls/ca.crt
            - --auth-kubernetes
            - --peer-ca-file=/etc/purser/tls/ca.crt
            - --peer-cert-file=/etc/purser/tls/tls.crt
            - --peer-key-file=/etc/purser/tls/tls.key
            - --stats-aggregator=https://purser-stats-aggregator:7070
            - --quota-sync=https://purser-quota-sync:7071
            - --csr-signer=https://purser-csr-signer:7072
            - --config=/etc/purser/config/config.yaml
            - --console-listen=127.0.0.1:9098
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - {name: grpc, containerPort: 7073}
            - {name: http, containerPort: 9099}
          startupProbe:
            httpGet: {path: /livez, port: http, scheme: HTTP}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /livez, port: http, scheme: HTTP}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: HTTP}
            periodSeconds: 3
            timeoutSeconds: 3
          lifecycle:
            preStop:
              sleep: {seconds: 3}
          volumeMounts:
            - mountPath: /etc/purser/tls
              name: tls
              readOnly: true
            - mountPath: /etc/purser/config
              name: config
              readOnly: true
      volumes:
        - name: tls
          secret:
            items:
            - key: tls.crt
              path: tls.crt
            - key: tls.key
              path: tls.key
            - key: ca.crt
              path: ca.crt
            secretName: purser-metrics-gateway-tls
        - configMap:
            name: purser-gateway-d6df6fba
          name: config
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "purser-quota-sync"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: quota-sync
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  revisionHistoryLimit: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: purser
      app.kubernetes.io/instance: "purser"
      app.kubernetes.io/component: quota-sync
  template:
    metadata:
      labels:
        app.kubernetes.io/component: quota-sync
        app.kubernetes.io/instance: purser
        app.kubernetes.io/name: purser
        app.kubernetes.io/part-of: purser
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: "purser-quota-sync"
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: purser
                    app.kubernetes.io/instance: "purser"
                    app.kubernetes.io/component: quota-sync
      containers:
        - name: quota-sync
          image: "localhost/purser/quota-sync:0.1.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 20m
              memory: 32Mi
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - --grpc-listen=0.0.0.0:7071
            - --http-listen=0.0.0.0:9071
            - --log-format=text
            - --tls-cert-file=/etc/purser/tls/tls.crt
            - --tls-private-key-file=/etc/purser/tls/tls.key
            - --client-ca-file=/etc/purser/tls/ca.crt
            - --auth-kubernetes
            - --peer-ca-file=/etc/purser/tls/ca.crt
            - --peer-cert-file=/etc/purser/tls/tls.crt
            - --peer-key-file=/etc/purser/tls/tls.key
            - --stats-aggregator=https://purser-stats-aggregator:7070
            - --leader-elect-resource-name=purser-quota-sync
            - --resource-quotas=observe
            - --webhook-listen=0.0.0.0:9443
            - --webhook-service=purser-quota-sync
            - --webhook-owner=purser:purser-quota-shares
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - {name: grpc, containerPort: 7071}
            - {name: http, containerPort: 9071}
            - {name: webhook, containerPort: 9443}
          startupProbe:
            httpGet: {path: /livez, port: http, scheme: HTTP}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /livez, port: http, scheme: HTTP}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: HTTP}
            periodSeconds: 3
            timeoutSeconds: 3
          lifecycle:
            preStop:
              sleep: {seconds: 3}
          volumeMounts:
            - mountPath: /etc/purser/tls
              name: tls
              readOnly: true
      volumes:
        - name: tls
          secret:
            items:
            - key: tls.crt
              path: tls.crt
            - key: tls.key
              path: tls.key
            - key: ca.crt
              path: ca.crt
            secretName: purser-quota-sync-tls
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "purser-stats-aggregator"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: stats-aggregator
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 1
  strategy: {type: Recreate}
  revisionHistoryLimit: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: purser
      app.kubernetes.io/instance: "purser"
      app.kubernetes.io/component: stats-aggregator
  template:
    metadata:
      labels:
        app.kubernetes.io/component: stats-aggregator
        app.kubernetes.io/instance: purser
        app.kubernetes.io/name: purser
        app.kubernetes.io/part-of: purser
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: "purser-stats-aggregator"
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: stats-aggregator
          image: "localhost/purser/stats-aggregator:0.1.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 20m
              memory: 64Mi
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - --grpc-listen=0.0.0.0:7070
            - --http-listen=0.0.0.0:9070
            - --log-format=text
            - --tls-cert-file=/etc/purser/tls/tls.crt
            - --tls-private-key-file=/etc/purser/tls/tls.key
            - --client-ca-file=/etc/purser/tls/ca.crt
            - --auth-kubernetes
            - --store=sqlite:///var/lib/purser/stats.db
            - --max-policies=10000
            - --retention=90d
            - --max-history-size=1024Mi
            - --watch-events
            - --scrape-interval=15s
            - --retire-after=1h
            - --scrape-apiserver
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - {name: grpc, containerPort: 7070}
            - {name: http, containerPort: 9070}
          startupProbe:
            httpGet: {path: /livez, port: http, scheme: HTTP}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /livez, port: http, scheme: HTTP}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: HTTP}
            periodSeconds: 3
            timeoutSeconds: 3
          volumeMounts:
            - mountPath: /etc/purser/tls
              name: tls
              readOnly: true
            - mountPath: /var/lib/purser
              name: data
      volumes:
        - name: tls
          secret:
            items:
            - key: tls.crt
              path: tls.crt
            - key: tls.key
              path: tls.key
            - key: ca.crt
              path: ca.crt
            secretName: purser-stats-aggregator-tls
        - name: data
          persistentVolumeClaim:
            claimName: purser-stats-aggregator
---
apiVersion: batch/v1
kind: Job
metadata:
  name: "purser-tls-e67aba3b"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: tls
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
  annotations:
    argocd.argoproj.io/hook: Sync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation,HookSucceeded
spec:
  backoffLimit: 20
  template:
    metadata:
      labels:
        app.kubernetes.io/component: tls
        app.kubernetes.io/instance: purser
        app.kubernetes.io/name: purser
        app.kubernetes.io/part-of: purser
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: "purser-tls"
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      restartPolicy: OnFailure
      containers:
        - name: tls
          image: "localhost/purser/purser:0.1.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          resources:
            limits:
              memory: 64Mi
            requests:
              cpu: 10m
              memory: 16Mi
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - tls
            - issue
            - --ca-secret=purser-ca
            - --lifetime=8760h
            - --cluster-domain=cluster.local
            - --service=purser-csr-signer,purser:report
            - --service=purser-metrics-gateway,purser:read
            - --service=purser-quota-sync,purser:report
            - --service=purser-stats-aggregator
            - --ca-configmap=purser-ca
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: "purser-tls"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: tls
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Replace
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      backoffLimit: 20
      template:
        metadata:
          labels:
            app.kubernetes.io/component: tls
            app.kubernetes.io/instance: purser
            app.kubernetes.io/name: purser
            app.kubernetes.io/part-of: purser
            app.kubernetes.io/version: 0.1.0
        spec:
          serviceAccountName: "purser-tls"
          enableServiceLinks: false
          securityContext:
            fsGroup: 65532
            fsGroupChangePolicy: OnRootMismatch
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          restartPolicy: OnFailure
          containers:
            - name: tls
              image: "localhost/purser/purser:0.1.0"
              imagePullPolicy: IfNotPresent
              securityContext:
                allowPrivilegeEscalation: false
                capabilities:
                  drop:
                  - ALL
                readOnlyRootFilesystem: true
              resources:
                limits:
                  memory: 64Mi
                requests:
                  cpu: 10m
                  memory: 16Mi
              terminationMessagePolicy: FallbackToLogsOnError
              args:
                - tls
                - issue
                - --ca-secret=purser-ca
                - --lifetime=8760h
                - --cluster-domain=cluster.local
                - --service=purser-csr-signer,purser:report
                - --service=purser-metrics-gateway,purser:read
                - --service=purser-quota-sync,purser:report
                - --service=purser-stats-aggregator
                - --ca-configmap=purser-ca
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: "purser-csr-signer"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: csr-signer
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: "purser-quota-sync"
  namespace: "purser"
  labels:
    app.kubernetes.io/component: quota-sync
    app.kubernetes.io/instance: purser
    app.kubernetes.io/name: purser
    app.kubernetes.io/part-of: purser
    app.kubernetes.io/version: 0.1.0
