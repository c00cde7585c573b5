# For kube-apiserver --audit-policy-file: all that purser reads, and no request's body.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  # This includes the API server's own Lease, whose renewals tell a quiet time from a gap.
  - level: Metadata
    verbs: [create, update, patch, delete, deletecollection]
