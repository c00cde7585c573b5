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
    - jsonPath: .status.rotation.phase
      name: Rotation
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Signs CertificateSigningRequests and PodCertificateRequests for one signer name.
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
              caKeyName:
                description: One of csr-signer's --signer-keys, in place of the Secret's tls.key.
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
                description: >-
                  The longest lifetime of a certificate, such as 720h. At least 10m, or with
                  podCertificates 1h.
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
              podCertificates:
                description: |-
                  Answers PodCertificateRequests with spiffe://TRUST_DOMAIN/ns/NAMESPACE/sa/ACCOUNT, and each
                  of names.dns that has no {any}.
                nullable: true
                properties:
                  namespaceSelector:
                    description: The namespaces whose pods are served. An empty selector matches all.
                    properties:
                      matchExpressions:
                        description: >-
                          matchExpressions is a list of label selector requirements. The requirements are
                          ANDed.
                        items:
                          description: >-
                            A label selector requirement is a selector that contains values, a key, and an
                            operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: >-
                                operator represents a key's relationship to a set of values. Valid operators
                                are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: >-
                                values is an array of string values. If the operator is In or NotIn, the values
                                array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                array must be empty. This array is replaced during a strategic merge patch.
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
                        description: >-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the
                          matchLabels map is equivalent to an element of matchExpressions, whose key field is
                          "key", the operator is "In", and the values array contains only "value". The
                          requirements are ANDed.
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
                        description: >-
                          matchExpressions is a list of label selector requirements. The requirements are
                          ANDed.
                        items:
                          description: >-
                            A label selector requirement is a selector that contains values, a key, and an
                            operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: >-
                                operator represents a key's relationship to a set of values. Valid operators
                                are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: >-
                                values is an array of string values. If the operator is In or NotIn, the values
                                array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                array must be empty. This array is replaced during a strategic merge patch.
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
                        description: >-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the
                          matchLabels map is equivalent to an element of matchExpressions, whose key field is
                          "key", the operator is "In", and the values array contains only "value". The
                          requirements are ANDed.
                        type: object
                    type: object
                  propagationDelay:
                    description: How long a new CA is published before it signs. By default 1h.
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
                    description: The ids of the CAs that are trusted until their last certificates have expired.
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
