apiVersion: v1
kind: Namespace
metadata:
  name: purser
  labels:
    pod-security.kubernetes.io/enforce: restricted
