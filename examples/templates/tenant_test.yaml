apiVersion: sheaf.dev/v1
kind: TemplateTest
metadata: {name: tenant}
spec:
  template: tenant.yaml
  cases:
  - name: with one group
    metadata: {name: payments}
    inputs: {groups: [team-payments]}
    expect:
    - objects.all(name, name == "namespace" || objects[name].metadata.namespace == "tenant-payments")
    golden: golden/tenant.yaml
  - {name: with a group that is no team, inputs: {groups: ["system:authenticated"]}, expectError: should match}
