apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterquotas.purser.dev
spec:
  group: purser.dev
  scope: Cluster
  names: {kind: ClusterQuota, plural: clusterquotas, singular: clusterquota, categories: [purser]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Enforcement, type: string, jsonPath: .spec.enforcement}
        - {name: Namespaces, type: integer, jsonPath: .status.namespaceCount}
        - {name: Used, type: string, jsonPath: .status.summary}
        - {name: Reason, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: One budget across all the namespaces that it selects.
          type: object
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                name: {type: string, maxLength: 63}
            spec:
              type: object
              required: [hard]
              x-kubernetes-validations:
                - rule: >-
                    (has(self.allNamespaces) && self.allNamespaces) != (has(self.namespaceSelector) &&
                    (has(self.namespaceSelector.matchLabels) && size(self.namespaceSelector.matchLabels) > 0 ||
                    has(self.namespaceSelector.matchExpressions) && size(self.namespaceSelector.matchExpressions) > 0))
                  message: "give either a namespaceSelector that is not empty, or allNamespaces: true"
                - rule: >-
                    !(has(self.scopes) && self.scopes.exists(it, it != 'VolumeAttributesClass') ||
                    has(self.scopeSelector) && has(self.scopeSelector.matchExpressions) &&
                    self.scopeSelector.matchExpressions.exists(it, it.scopeName != 'VolumeAttributesClass')) ||
                    self.hard.all(name, name.matches('^((count/)?pods|((requests|limits)[.])?(cpu|memory|ephemeral-storage|hugepages-.*)|requests[.].*/.*)$'))
                  message: with a scope of pods, each name must count pods or their resources
                - rule: >-
                    !(has(self.scopes) && self.scopes.exists(it, it == 'BestEffort') ||
                    has(self.scopeSelector) && has(self.scopeSelector.matchExpressions) &&
                    self.scopeSelector.matchExpressions.exists(it, it.scopeName == 'BestEffort')) ||
                    self.hard.all(name, name.matches('^((count/)?pods)$'))
                  message: with the scope BestEffort, only pods can be counted
                - rule: >-
                    !(has(self.scopes) && self.scopes.exists(it, it == 'VolumeAttributesClass') ||
                    has(self.scopeSelector) && has(self.scopeSelector.matchExpressions) &&
                    self.scopeSelector.matchExpressions.exists(it, it.scopeName == 'VolumeAttributesClass')) ||
                    self.hard.all(name, name.matches('^((count/|.*/)?(persistentvolumeclaims|requests[.]storage))$'))
                  message: with the scope VolumeAttributesClass, each name must count claims or their storage
              properties:
                namespaceSelector:
                  description: The namespaces that share the budget, by their labels.
                  type: object
                  properties:
                    matchLabels:
                      type: object
                      maxProperties: 32
                      additionalProperties: &label-value
                        type: string
                        maxLength: 63
                        pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'
                      x-kubernetes-validations:
                        - rule: >-
                            self.all(key, key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                            && !key.matches('^[^/]{254}'))
                          message: each key must be a label name, such as team or example.com/team
                    matchExpressions:
                      type: array
                      maxItems: 32
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key:
                            type: string
                            maxLength: 317
                            pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'
                            x-kubernetes-validations:
                              - rule: "!self.matches('^[^/]{254}')"
                                message: the prefix may have at most 253 characters
                          operator: &operator {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values: {type: array, maxItems: 1000, items: *label-value}
                        x-kubernetes-validations:
                          - &values-suit-the-operator
                            rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                            message: In and NotIn need values, and Exists and DoesNotExist take none
                allNamespaces:
                  description: Selects every namespace that is not exempt, in place of a selector.
                  type: boolean
                hard:
                  description: The limits, by the names that a ResourceQuota takes.
                  type: object
                  minProperties: 1
                  maxProperties: 64
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    minimum: 0
                    maxLength: 64
                    pattern: '^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'
                  x-kubernetes-validations:
                    - rule: >-
                        self.all(name, name.matches('^(((requests|limits)[.])?(cpu|memory|ephemeral-storage)|(requests[.])?hugepages-[0-9A-Za-z]+|requests[.]storage|pods|services([.](nodeports|loadbalancers))?|configmaps|secrets|persistentvolumeclaims|replicationcontrollers|resourcequotas|count/[a-z0-9][-a-z0-9.]*|requests[.][-a-z0-9.]+/[-A-Za-z0-9_.]+|[-a-z0-9.]+[.](storageclass[.]storage[.]k8s[.]io/(requests[.]storage|persistentvolumeclaims)|deviceclass[.]resource[.]k8s[.]io/devices))$'))
                      message: >-
                        each name must be one that a ResourceQuota counts, such as pods, requests.cpu,
                        requests.example.com/gpu or count/jobs.batch
                scopes:
                  description: Only objects within all of these are counted, as in a ResourceQuota.
                  type: array
                  maxItems: 7
                  items: &scope
                    type: string
                    maxLength: 32
                    enum:
                      - Terminating
                      - NotTerminating
                      - BestEffort
                      - NotBestEffort
                      - PriorityClass
                      - CrossNamespacePodAffinity
                      - VolumeAttributesClass
                  x-kubernetes-validations:
                    - rule: "!('Terminating' in self && 'NotTerminating' in self || 'BestEffort' in self && 'NotBestEffort' in self)"
                      message: no object is within both a scope and its opposite
                scopeSelector:
                  description: Further scopes, with operators, as in a ResourceQuota.
                  type: object
                  properties:
                    matchExpressions:
                      type: array
                      maxItems: 16
                      items:
                        type: object
                        required: [scopeName, operator]
                        properties:
                          scopeName: *scope
                          operator: *operator
                          values: {type: array, maxItems: 32, items: {type: string, maxLength: 253}}
                        x-kubernetes-validations:
                          - *values-suit-the-operator
                          - rule: self.operator == 'Exists' || self.scopeName in ['PriorityClass', 'VolumeAttributesClass']
                            message: this scope takes only the operator Exists
                enforcement:
                  description: Deny refuses what would pass a limit. Warn admits it, and warns the client.
                  type: string
                  enum: [Deny, Warn]
                  default: Deny
            status:
              type: object
              properties:
                hard:
                  description: The limits that admission goes by.
                  type: object
                  additionalProperties: {type: string}
                used:
                  description: What the objects in all of the namespaces use.
                  type: object
                  additionalProperties: {type: string}
                namespaceCount: {description: How many namespaces are counted., type: integer}
                summary: {description: Used and hard on one line., type: string}
                conditions:
                  description: Ready is True while this generation of the spec is being enforced.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer}
                      lastTransitionTime: {type: string, format: date-time}
