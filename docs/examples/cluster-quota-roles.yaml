# What quota-sync needs to enforce ClusterQuotas, as the account quota-sync in the namespace purser.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: purser-cluster-quotas}
rules:
  # It counts whatever a quota names. Narrow this to those kinds, namespaces, nodes, resourcequotas,
  # resourceclaims, resourceclaimtemplates and deviceclasses.
  - {apiGroups: ["*"], resources: ["*"], verbs: [list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  # To tell the scheduler's ResourceClaims from a tenant's.
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [purser.dev], resources: [clusterquotas], verbs: [get, list, watch]}
  - {apiGroups: [purser.dev], resources: [clusterquotas/status], verbs: [patch]}
  - {apiGroups: [purser.dev], resources: [clusterquotashares], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [create]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [purser-cluster-quotas]
    verbs: [get, list, watch, update, delete]
  # For --webhook-owner.
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: purser-cluster-quotas}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: purser-cluster-quotas}
subjects: [{kind: ServiceAccount, name: quota-sync, namespace: purser}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: purser-cluster-quotas, namespace: purser}
rules:
  # On OpenShift, giving a ledger another owner needs delete.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [purser-quota-webhook], verbs: [get, list, watch, update]}
  # The election, health, and finding replicas of an older release.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [apps], resources: [replicasets, deployments], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: purser-cluster-quotas, namespace: purser}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: purser-cluster-quotas}
subjects: [{kind: ServiceAccount, name: quota-sync, namespace: purser}]
---
# Whoever may view a namespace may read its shares.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: purser-quota-shares
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  - {apiGroups: [purser.dev], resources: [clusterquotashares], verbs: [get, list, watch]}
