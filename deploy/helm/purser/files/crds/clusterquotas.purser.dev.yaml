# Written by deploy/generate.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
                description: Selects every namespace that is not exempt, in place of a selector.
                type: boolean
              budget:
                description: >-
                  Limits on what pods hold over time. Once one is spent, new pods that use its
                  resource are over it.
                properties:
                  hours:
                    additionalProperties:
                      maxLength: 64
                      minimum: 0.0
                      pattern: ^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: >-
                      For each resource, the amount times hours. 2 GPUs for 3 hours are 6, and 2Gi
                      for 3 hours are 6Gi.
                    maxProperties: 64
                    minProperties: 1
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        each name must be pods or a request, such as requests.cpu or
                        requests.example.com/gpu
                      messageExpression: "'%s: each name must be pods or a request, such as requests.cpu or requests.example.com/gpu'.format([self.filter(name, !(name.matches('^(pods|(requests[.])?(cpu|memory|ephemeral-storage|hugepages-[0-9A-Za-z]+)|requests[.][-a-z0-9.]+/[-A-Za-z0-9_.]+)$')))[0]])"
                      rule: >-
                        self.all(name,
                        name.matches('^(pods|(requests[.])?(cpu|memory|ephemeral-storage|hugepages-[0-9A-Za-z]+)|requests[.][-a-z0-9.]+/[-A-Za-z0-9_.]+)$'))
                  period:
                    default: Month
                    description: When what was spent returns to zero. A week begins on Monday.
                    enum:
                    - Day
                    - Week
                    - Month
                    type: string
                  timeZone:
                    description: Where periods begin at midnight, as in Europe/Berlin. UTC by default.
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
                  minimum: 0.0
                  pattern: ^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: The limits, by the names that a ResourceQuota takes.
                maxProperties: 64
                minProperties: 1
                type: object
                x-kubernetes-validations:
                - message: >-
                    each name must be one that a ResourceQuota counts, such as pods, requests.cpu,
                    requests.example.com/gpu or count/jobs.batch
                  messageExpression: "'%s: each name must be one that a ResourceQuota counts, such as pods, requests.cpu, requests.example.com/gpu or count/jobs.batch'.format([self.filter(name, !(name.matches('^(((requests|limits)[.])?(cpu|memory|ephemeral-storage)|(requests[.])?hugepages-[0-9A-Za-z]+|requests[.]storage|pods|services([.](nodeports|loadbalancers))?|configmaps|secrets|persistentvolumeclaims|replicationcontrollers|resourcequotas|count/[a-z0-9][-a-z0-9.]*|requests[.][-a-z0-9.]+/[-A-Za-z0-9_.]+|[-a-z0-9.]+[.](storageclass[.]storage[.]k8s[.]io/(requests[.]storage|persistentvolumeclaims)|deviceclass[.]resource[.]k8s[.]io/devices))$')))[0]])"
                  rule: >-
                    self.all(name,
                    name.matches('^(((requests|limits)[.])?(cpu|memory|ephemeral-storage)|(requests[.])?hugepages-[0-9A-Za-z]+|requests[.]storage|pods|services([.](nodeports|loadbalancers))?|configmaps|secrets|persistentvolumeclaims|replicationcontrollers|resourcequotas|count/[a-z0-9][-a-z0-9.]*|requests[.][-a-z0-9.]+/[-A-Za-z0-9_.]+|[-a-z0-9.]+[.](storageclass[.]storage[.]k8s[.]io/(requests[.]storage|persistentvolumeclaims)|deviceclass[.]resource[.]k8s[.]io/devices))$'))
              namespaceSelector:
                description: The namespaces that share the budget, by their labels.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          maxLength: 317
                          pattern: >-
                            ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                          x-kubernetes-validations:
                          - message: the prefix may have at most 253 characters
                            rule: "!self.matches('^[^/]{254}')"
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
                      - message: In and NotIn need values, and Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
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
                      messageExpression: "'%s: each key must be a label name, such as team or example.com/team'.format([self.filter(name, !(name.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') && !name.matches('^[^/]{254}')))[0]])"
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$') &&
                        !key.matches('^[^/]{254}'))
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
                      - message: In and NotIn need values, and Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                      - message: this scope takes only the operator Exists
                        rule: >-
                          self.operator == 'Exists' || self.scopeName in ['PriorityClass',
                          'VolumeAttributesClass']
                    maxItems: 16
                    type: array
                type: object
              scopes:
                description: Only objects within all of these are counted, as in a ResourceQuota.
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
                  rule: "!('Terminating' in self && 'NotTerminating' in self || 'BestEffort' in self && 'NotBestEffort' in self)"
            type: object
            x-kubernetes-validations:
            - message: give hard, a budget, or both
              rule: has(self.hard) || has(self.budget)
            - message: a budget counts pods, and the scope VolumeAttributesClass holds none
              rule: "!has(self.budget) || !(has(self.scopes) && 'VolumeAttributesClass' in self.scopes || has(self.scopeSelector) && has(self.scopeSelector.matchExpressions) && self.scopeSelector.matchExpressions.exists(it, it.scopeName == 'VolumeAttributesClass'))"
            - message: "give either a namespaceSelector that is not empty, or allNamespaces: true"
              rule: >-
                (has(self.allNamespaces) && self.allNamespaces) != (has(self.namespaceSelector)
                && (has(self.namespaceSelector.matchLabels) &&
                size(self.namespaceSelector.matchLabels) > 0 || has(self.namespaceSelector.matchExpressions) &&
                size(self.namespaceSelector.matchExpressions) > 0))
            - message: with a scope of pods, each name must count pods or their resources
              messageExpression: "'%s: with a scope of pods, each name must count pods or their resources'.format([self.hard.filter(name, !(name.matches('^((count/)?pods|((requests|limits)[.])?(cpu|memory|ephemeral-storage|hugepages-.*)|requests[.].*/.*)$')))[0]])"
              rule: "!(has(self.scopes) && self.scopes.exists(it, it != 'VolumeAttributesClass') || has(self.scopeSelector) && has(self.scopeSelector.matchExpressions) && self.scopeSelector.matchExpressions.exists(it, it.scopeName != 'VolumeAttributesClass')) || !has(self.hard) || self.hard.all(name, name.matches('^((count/)?pods|((requests|limits)[.])?(cpu|memory|ephemeral-storage|hugepages-.*)|requests[.].*/.*)$'))"
            - message: with the scope BestEffort, only pods can be counted
              messageExpression: "'%s: with the scope BestEffort, only pods can be counted'.format([self.hard.filter(name, !(name.matches('^((count/)?pods)$')))[0]])"
              rule: "!(has(self.scopes) && self.scopes.exists(it, it == 'BestEffort') || has(self.scopeSelector) && has(self.scopeSelector.matchExpressions) && self.scopeSelector.matchExpressions.exists(it, it.scopeName == 'BestEffort')) || !has(self.hard) || self.hard.all(name, name.matches('^((count/)?pods)$'))"
            - message: >-
                with the scope VolumeAttributesClass, each name must count claims or their
                storage
              messageExpression: "'%s: with the scope VolumeAttributesClass, each name must count claims or their storage'.format([self.hard.filter(name, !(name.matches('^((count/|.*/)?(persistentvolumeclaims|requests[.]storage))$')))[0]])"
              rule: "!(has(self.scopes) && self.scopes.exists(it, it == 'VolumeAttributesClass') || has(self.scopeSelector) && has(self.scopeSelector.matchExpressions) && self.scopeSelector.matchExpressions.exists(it, it.scopeName == 'VolumeAttributesClass')) || !has(self.hard) || self.hard.all(name, name.matches('^((count/|.*/)?(persistentvolumeclaims|requests[.]storage))$'))"
          status:
            properties:
              budget:
                description: >-
                  What is spent of the budget. quota-sync carries on from these figures after a
                  restart.
                properties:
                  countedSince:
                    default: "1970-01-01T00:00:00Z"
                    description: >-
                      The start of the period, or later if the budget was added or its period changed
                      since.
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
                      minimum: 0.0
                      pattern: ^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: >-
                      For each resource, the amount times hours. 2 GPUs for 3 hours are 6, and 2Gi
                      for 3 hours are 6Gi.
                    maxProperties: 64
                    minProperties: 1
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        each name must be pods or a request, such as requests.cpu or
                        requests.example.com/gpu
                      messageExpression: "'%s: each name must be pods or a request, such as requests.cpu or requests.example.com/gpu'.format([self.filter(name, !(name.matches('^(pods|(requests[.])?(cpu|memory|ephemeral-storage|hugepages-[0-9A-Za-z]+)|requests[.][-a-z0-9.]+/[-A-Za-z0-9_.]+)$')))[0]])"
                      rule: >-
                        self.all(name,
                        name.matches('^(pods|(requests[.])?(cpu|memory|ephemeral-storage|hugepages-[0-9A-Za-z]+)|requests[.][-a-z0-9.]+/[-A-Za-z0-9_.]+)$'))
                  period:
                    default: Month
                    description: When what was spent returns to zero. A week begins on Monday.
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
                    description: >-
                      When each will be spent if the present pods go on, if that is before the period
                      ends.
                    type: object
                  spent:
                    additionalProperties:
                      format: double
                      type: number
                    description: For each resource, cores, bytes or pods times hours.
                    type: object
                  timeZone:
                    description: Where periods begin at midnight, as in Europe/Berlin. UTC by default.
                    maxLength: 64
                    minLength: 1
                    type: string
                  unseenSeconds:
                    description: >-
                      For how long pods were not watched in this period. Those that came and went
                      then are not in spent.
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
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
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
                description: >-
                  What is held for requests that were admitted and are not counted yet. Admission
                  adds it to used.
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
