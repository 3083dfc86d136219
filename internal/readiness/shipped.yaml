# Readiness rules for kinds that report no Ready condition. Conditions about an
# earlier generation are removed before a rule runs.

- kinds: [GatewayClass.gateway.networking.k8s.io]
  ready: self.status.conditions.exists(c, c.type == "Accepted" && c.status == "True")

- kinds: [Gateway.gateway.networking.k8s.io]
  ready: >-
    ["Accepted", "Programmed"].all(t, self.status.conditions.exists(c, c.type == t && c.status == "True"))

- kinds:
  - HTTPRoute.gateway.networking.k8s.io
  - GRPCRoute.gateway.networking.k8s.io
  - TLSRoute.gateway.networking.k8s.io
  - TCPRoute.gateway.networking.k8s.io
  - UDPRoute.gateway.networking.k8s.io
  ready: >-
    self.spec.?parentRefs.orValue([]).all(ref, self.status.parents.exists(p, p.parentRef.name == ref.name &&
    p.conditions.exists(c, c.type == "Accepted" && c.status == "True") &&
    !p.conditions.exists(c, c.type == "ResolvedRefs" && c.status == "False")))
