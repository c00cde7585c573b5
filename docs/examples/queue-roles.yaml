# What quota-sync needs for enforcement: Queue, beside cluster-quota-roles.yaml. Read docs/security.md first.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: purser-queues}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], verbs: [create]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [purser-cluster-quotas]
    verbs: [get, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: purser-queues}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: purser-queues}
subjects: [{kind: ServiceAccount, name: quota-sync, namespace: purser}]
