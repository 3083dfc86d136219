apiVersion: sheaf.dev/v1
kind: BundleTemplate
metadata: {name: tenant}
spec:
  api: {kind: Tenant}
  inputs:
    type: object
    description: A team's namespace, with a quota, roles and a network policy.
    required: [groups]
    properties:
      groups:
        type: array
        description: The groups that may edit the namespace.
        items: {type: string, pattern: "^team-[-a-z0-9]+$"}
      cpu: {type: integer, minimum: 1, maximum: 64, default: 4}
  variables:
  # The prefix keeps a tenant from naming a namespace such as kube-system.
  - {name: space, expression: '"tenant-" + instance.metadata.name'}
  bundle:
    # tenants.yaml creates this account in the namespace "tenants", so a Tenant works only there.
    serviceAccountName: tenant-manager
    outputs:
    - {name: namespace, resource: namespace, path: metadata.name}
    resources:
    - name: namespace
      spec:
        object: {apiVersion: v1, kind: Namespace, metadata: {name: "!{variables.space}"}}

    - name: quota
      references: [{resource: namespace}]
      spec:
        object:
          apiVersion: v1
          kind: ResourceQuota
          metadata: {name: tenant, namespace: "!{variables.space}"}
          spec:
            hard: {requests.cpu: "!{string(inputs.cpu)}"}

    - name: isolation
      references: [{resource: namespace}]
      spec:
        object:
          apiVersion: networking.k8s.io/v1
          kind: NetworkPolicy
          metadata: {name: same-namespace, namespace: "!{variables.space}"}
          spec:
            podSelector: {}
            ingress: [{from: [{podSelector: {}}]}]

    - name: "editors-!{each.group}"
      forEach: {group: inputs.groups}
      references: [{resource: quota}, {resource: isolation}]
      spec:
        object:
          apiVersion: rbac.authorization.k8s.io/v1
          kind: RoleBinding
          metadata: {name: "!{each.group}", namespace: "!{variables.space}"}
          roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
          subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "!{each.group}"}]
