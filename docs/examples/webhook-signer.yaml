# Each pod in the namespace shop gets a serving certificate for the Service that is named like
# its service account, and for no other.
apiVersion: purser.dev/v1alpha1
kind: Signer
metadata:
  name: webhooks
spec:
  signerName: example.com/webhooks
  caSecretName: webhook-ca
  maxDuration: 720h
  usages: [digital signature, key encipherment, server auth]
  subject:
    commonNames: ["{serviceAccount}.{namespace}.svc"]
  names:
    dns:
      - "{serviceAccount}.{namespace}.svc"
      - "{serviceAccount}.{namespace}.svc.cluster.local"
  autoApprove:
    groups: ["system:serviceaccounts:shop"]
