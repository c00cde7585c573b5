# What metrics-gateway needs in the namespace "purser" with no config file.
# Each kind that a config file adds needs list and watch.
apiVersion: v1
kind: ServiceAccount
metadata: {name: purser-metrics-gateway, namespace: purser}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: purser-metrics-gateway}
rules:
  - apiGroups: [config.openshift.io]
    resources: [clusterversions, clusteroperators]
    verbs: [list, watch]
  # The installer's record in openshift-config; read only where the kind ClusterVersion exists.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [openshift-install, openshift-install-manifests]
    verbs: [list, watch]
  # The cluster's age.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list, watch]
  # Roles in kube-system and purser's own namespace are enough for the default choice.
  - apiGroups: [apps]
    resources: [deployments, daemonsets, statefulsets]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: purser-metrics-gateway}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: purser-metrics-gateway}
subjects: [{kind: ServiceAccount, name: purser-metrics-gateway, namespace: purser}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: purser-metrics-gateway, namespace: purser}
rules:
  # The version history.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [purser-version-history]
    verbs: [get, update]
  # Every replica's health Lease, and its own.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, get, create, update, delete]
  # Its own Deployment.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [apps]
    resources: [replicasets, deployments]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: purser-metrics-gateway, namespace: purser}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: purser-metrics-gateway}
subjects: [{kind: ServiceAccount, name: purser-metrics-gateway, namespace: purser}]
