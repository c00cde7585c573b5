# Written by deploy/generate.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Signs CertificateSigningRequests for one signer name.
        properties:
          spec:
            description: |-
              A signer of CertificateSigningRequests, with its own CA and its own rules. Names may hold
              {namespace} and {serviceAccount}, which are the requester's, and {any}, which is one DNS label.
            properties:
              autoApprove:
                default:
                  groups: []
                  users: []
                description: >-
                  Whose requests are approved without a person, if they keep to the rules. By
                  default nobody's.
                properties:
                  groups:
                    default: []
                    description: >-
                      Group names. All service accounts of a namespace are
                      system:serviceaccounts:NAMESPACE.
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
              caSecretName:
                description: |-
                  A Secret in purser's namespace that holds tls.crt and tls.key, and carries the label
                  purser.dev/signer-ca=true.
                type: string
              keyTypes:
                default: []
                description: |-
                  From ECDSA-P256, ECDSA-P384, ECDSA-P521, Ed25519, RSA-2048, RSA-3072 and RSA-4096. An RSA
                  size is a minimum. By default all of these.
                items:
                  type: string
                type: array
              maxDuration:
                description: The longest lifetime of a certificate, such as 720h. At least 10m.
                type: string
              names:
                default:
                  dns: []
                  emails: []
                  ipRanges: []
                  uris: []
                description: The alternative names allowed. What is not listed is refused.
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
                    description: >-
                      Ranges of addresses, such as 10.0.0.0/24. Any requester may have any address in
                      them.
                    items:
                      type: string
                    type: array
                  uris:
                    default: []
                    description: >-
                      Templates for URIs, such as
                      spiffe://example.com/ns/{namespace}/sa/{serviceAccount}.
                    items:
                      type: string
                    type: array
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
              usages:
                description: >-
                  The usages that a request may ask for, with at least one purpose such as
                  "server auth".
                items:
                  type: string
                type: array
            required:
            - caSecretName
            - maxDuration
            - signerName
            - usages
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
                description: Ready is True while requests are being signed.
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
            type: object
        required:
        - spec
        title: Signer
        type: object
    served: true
    storage: true
    subresources:
      status: {}
