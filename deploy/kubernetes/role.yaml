# The least rights that locks on Leases need, for pods with the service account "holdfast".
apiVersion: v1
kind: ServiceAccount
metadata: { name: holdfast }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: holdfast-locks }
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: holdfast-locks }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: holdfast-locks }
subjects: [{ kind: ServiceAccount, name: holdfast }]
