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
              enforcement:
                default: Deny
                description: Deny or Warn.
                enum:
                - Deny
                - Warn
                type: string
              hard:
                additionalProperties:
                  type: string
                description: The limits on all of the namespaces together.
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
