# Written by deploy/generate.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
        description: >-
          The ClusterQuota of the same name, as this namespace may see it. quota-sync
          writes it for people to read; admission does not depend on it.
        properties:
          status:
            properties:
              budget:
                description: What all of the namespaces have spent of the budget.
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
                description: What is held in all of the namespaces for requests that are not counted yet.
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
                description: What is held in this namespace for requests that are not counted yet.
                type: object
              shareSummary:
                description: The share on one line.
                type: string
              summary:
                description: Used and hard on one line.
                type: string
              updatedAt:
                description: >-
                  When these figures were true. They are written again every few minutes, even if
                  nothing changes.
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
