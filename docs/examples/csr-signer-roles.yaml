# The least that csr-signer needs with every part turned on, in the namespace purser and with
# --signer-domains=example.com. Leave out the rules of the parts that you do not use.
apiVersion: v1
kind: ServiceAccount
metadata: {name: csr-signer, namespace: purser}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: purser-csr-signer}
rules:
  # Always.
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [get, list, watch]
  # Signing.
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests/status]
    verbs: [update]
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    verbs: [sign]
    resourceNames:
      - kubernetes.io/kube-apiserver-client
      - kubernetes.io/kube-apiserver-client-kubelet
      - kubernetes.io/kubelet-serving
      - kubernetes.io/legacy-unknown
      - example.com/*
  # Approving.
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests/approval]
    verbs: [update]
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    verbs: [approve]
    resourceNames:
      - kubernetes.io/kube-apiserver-client-kubelet
      - kubernetes.io/kubelet-serving
      - example.com/*
  # --approve-node-clients
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # --approve-kubelet-serving
  - apiGroups: [""]
    resources: [nodes, services]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [servicecidrs]
    verbs: [list, watch]
  # --signer-domains
  - apiGroups: [purser.dev]
    resources: [signers]
    verbs: [list, watch]
  - apiGroups: [purser.dev]
    resources: [signers/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  # --signer-domains: pods' certificates.
  - apiGroups: [certificates.k8s.io]
    resources: [podcertificaterequests]
    verbs: [list, watch]
  - apiGroups: [certificates.k8s.io]
    resources: [podcertificaterequests/status]
    verbs: [update]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # --signer-domains: trust bundles. With a name, create allows only a server-side apply.
  - apiGroups: [certificates.k8s.io]
    resources: [clustertrustbundles]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    verbs: [attest]
    resourceNames: [example.com/*]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch, create, patch]
    resourceNames: [purser-trust-bundle]
  # --clean-requests
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: purser-csr-signer, namespace: purser}
rules:
  # Leader election, and each pod's health Lease.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update, delete]
  # Its own Deployment.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [apps]
    resources: [replicasets, deployments]
    verbs: [get]
  # --signer-domains
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [patch]
    resourceNames: [purser-signer-cas]
  # Not needed if you create that Secret, empty, yourself.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
    resourceNames: [kube-root-ca.crt]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: purser-csr-signer, namespace: default}
rules:
  # Always: Events about cluster-scoped objects live in this namespace.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # --approve-kubelet-serving: the API server's addresses.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: purser-csr-signer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: purser-csr-signer}
subjects: [{kind: ServiceAccount, name: csr-signer, namespace: purser}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: purser-csr-signer, namespace: purser}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: purser-csr-signer}
subjects: [{kind: ServiceAccount, name: csr-signer, namespace: purser}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: purser-csr-signer, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: purser-csr-signer}
subjects: [{kind: ServiceAccount, name: csr-signer, namespace: purser}]
---
# --signer-domains: the cluster's client CAs, which no Signer may use.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: purser-csr-signer, namespace: kube-system}
roleRef:
  {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: [{kind: ServiceAccount, name: csr-signer, namespace: purser}]
