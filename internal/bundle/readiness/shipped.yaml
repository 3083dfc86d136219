# Readiness rules for kinds that the default misjudges. Conditions about an
# earlier generation are removed before a rule runs. "until" is for messages.

- groups: [gateway.networking.k8s.io, gateway.networking.x-k8s.io]
  kinds: [GatewayClass, XMesh]
  until: it is Accepted
  ready: self.status.conditions.exists(c, c.type == "Accepted" && c.status == "True")

- groups: [gateway.networking.k8s.io, gateway.networking.x-k8s.io]
  kinds: [Gateway, ListenerSet, XListenerSet]
  until: it is Accepted and Programmed
  ready: >-
    ["Accepted", "Programmed"].all(t, self.status.conditions.exists(c, c.type == t && c.status == "True"))

# Some implementations fill in the parent's namespace, and some leave it out.
- groups: [gateway.networking.k8s.io]
  kinds: [HTTPRoute, GRPCRoute, TLSRoute, TCPRoute, UDPRoute]
  until: each parent has accepted it and resolved its references
  ready: >-
    self.spec.?parentRefs.orValue([]).all(ref, self.status.parents.exists(p,
    p.parentRef.name == ref.name &&
    p.parentRef.?kind.orValue("Gateway") == ref.?kind.orValue("Gateway") &&
    p.parentRef[?"namespace"].orValue(self.metadata["namespace"]) == ref[?"namespace"].orValue(self.metadata["namespace"]) &&
    p.parentRef.?sectionName.orValue("") == ref.?sectionName.orValue("") &&
    p.conditions.exists(c, c.type == "Accepted" && c.status == "True") &&
    !p.conditions.exists(c, c.type == "ResolvedRefs" && c.status == "False")))

# These get a status only once a route uses them, and that route may wait for them.
- groups: [gateway.networking.k8s.io, gateway.networking.x-k8s.io]
  kinds: [BackendTLSPolicy, XBackendTrafficPolicy, XBackend]
  until: no Gateway rejects it
  ready: >-
    !(self.?status.?ancestors.orValue([]) + self.?status.?parents.orValue([])).exists(a,
    a.?conditions.orValue([]).exists(c, c.type in ["Accepted", "ResolvedRefs"] && c.status == "False"))

- groups: [monitoring.coreos.com]
  kinds: [Prometheus, PrometheusAgent, Alertmanager, ThanosRuler]
  until: it is Reconciled and Available
  ready: >-
    ["Reconciled", "Available"].all(t, self.status.conditions.exists(c, c.type == t && c.status == "True"))

# These have no status unless the operator is set to report one, and a workload selects them.
- groups: [monitoring.coreos.com]
  kinds: [ServiceMonitor, PodMonitor, Probe, ScrapeConfig, PrometheusRule, AlertmanagerConfig]
  until: no workload rejects it
  ready: >-
    !self.?status.?bindings.orValue([]).exists(b,
    b.?conditions.orValue([]).exists(c, c.type == "Accepted" && c.status == "False"))

- groups: [postgresql.cnpg.io]
  kinds: [Backup]
  ready: self.status.phase == "completed"
  failed: self.status.phase == "failed"

- groups: [postgresql.cnpg.io]
  kinds: [Database, Publication, Subscription]
  until: it is applied
  ready: self.status.applied

- groups: [pkg.crossplane.io]
  kinds: [Provider, Configuration, Function]
  until: it is Installed and Healthy
  ready: >-
    ["Installed", "Healthy"].all(t, self.status.conditions.exists(c, c.type == t && c.status == "True"))

- groups: [apiextensions.crossplane.io]
  kinds: [CompositeResourceDefinition]
  until: it is Established, and any claim is Offered
  ready: >-
    (has(self.spec.claimNames) ? ["Established", "Offered"] : ["Established"]).all(t,
    self.status.conditions.exists(c, c.type == t && c.status == "True"))

# These have room for conditions, which few providers fill.
- groups: ["*.crossplane.io", "*.upbound.io"]
  kinds: [ProviderConfig, ClusterProviderConfig]
  until: it is Ready
  ready: >-
    !self.?status.?conditions.orValue([]).exists(c, c.type == "Ready" && c.status != "True")

- groups: [cert-manager.io]
  kinds: [CertificateRequest]
  failed: self.status.conditions.exists(c, c.type == "Ready" && c.reason in ["Failed", "Denied"])
