apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterquotashares.purser.dev
spec:
  group: purser.dev
  scope: Namespaced
  names: {kind: ClusterQuotaShare, plural: clusterquotashares, singular: clusterquotashare, categories: [purser]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Enforcement, type: string, jsonPath: .status.enforcement}
        - {name: This namespace, type: string, jsonPath: .status.shareSummary}
        - {name: All namespaces, type: string, jsonPath: .status.summary}
      schema:
        openAPIV3Schema:
          description: >-
            The ClusterQuota of the same name, as this namespace may see it. quota-sync writes it for
            people to read; admission does not depend on it.
          type: object
          properties:
            status:
              type: object
              properties:
                enforcement: {description: Deny or Warn., type: string}
                hard:
                  description: The limits on all of the namespaces together.
                  type: object
                  additionalProperties: {type: string}
                used:
                  description: What all of the namespaces use.
                  type: object
                  additionalProperties: {type: string}
                share:
                  description: What this namespace uses.
                  type: object
                  additionalProperties: {type: string}
                summary: {description: Used and hard on one line., type: string}
                shareSummary: {description: The share on one line., type: string}
