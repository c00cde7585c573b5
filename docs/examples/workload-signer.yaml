# Pods in namespaces with the label team=a get spiffe://example.com/ns/NAMESPACE/sa/ACCOUNT, from a
# CA that csr-signer makes and rotates.
apiVersion: purser.dev/v1alpha1
kind: Signer
metadata:
  name: workloads
spec:
  signerName: example.com/workloads
  maxDuration: 24h
  managedCA: {}
  podCertificates:
    trustDomain: example.com
    namespaceSelector: {matchLabels: {team: a}}
