package readiness

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"sheaf.dev/sheaf/internal/cel"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// conditions writes a field of conditions, each given as Type=Status.
func conditions(pairs ...string) string {
	for i, pair := range pairs {
		kind, status, _ := strings.Cut(pair, "=")
		pairs[i] = fmt.Sprintf("{type: %s, status: %q}", kind, status)
	}
	return "conditions: [" + strings.Join(pairs, ", ") + "]"
}

func TestEveryShippedRuleCompiles(t *testing.T) {
	for _, row := range shipped() {
		kind := strings.Join(row.Kinds, ", ")
		assert.True(t, row.Ready != "" || row.Until == "" && row.Failed != "", kind)
		for _, rule := range []string{row.Ready, row.Failed} {
			if rule != "" {
				_, err := cel.CompileRule(rule)
				assert.NoError(t, err, kind)
			}
		}
	}
}

func TestWellKnownKindsAreJudgedByTheirOwnStatus(t *testing.T) {
	const (
		ready, waiting, failed = v1.StateReady, v1.StateInProgress, v1.StateError

		gateway, monitoring, postgres = ".gateway.networking.k8s.io", ".monitoring.coreos.com", ".postgresql.cnpg.io"
		route, toPublic               = "HTTPRoute" + gateway, "parentRefs: [{name: public}]"
		xrd                           = "CompositeResourceDefinition.apiextensions.crossplane.io"
	)
	parent := func(ref string, pairs ...string) string {
		return "parents: [{parentRef: {" + ref + "}, " + conditions(pairs...) + "}]"
	}
	for _, c := range []struct {
		kind, spec, status string
		want               v1.State
		message            string
	}{
		{"GatewayClass" + gateway, "", conditions("Accepted=Unknown"), waiting, "Accepted is Unknown"},
		{"GatewayClass" + gateway, "", conditions("Accepted=True"), ready, ""},
		{"Gateway" + gateway, "", conditions("Accepted=True", "Programmed=False"), waiting, "Programmed is False"},
		{"ListenerSet" + gateway, "", conditions("Accepted=True", "Programmed=True"), ready, ""},
		{route, "", "", ready, ""},
		{route, toPublic, "", waiting, "each parent"},
		{route, toPublic, parent("name: public", "Accepted=True"), ready, ""},
		{route, toPublic, parent("name: public, namespace: here, kind: Gateway", "Accepted=True", "ResolvedRefs=True"), ready, ""},
		{route, toPublic, parent("name: public, namespace: there", "Accepted=True"), waiting, ""},
		{route, toPublic, parent("name: public", "Accepted=True", "ResolvedRefs=False"), waiting, "ResolvedRefs is False"},
		{route, toPublic, `parents: [{parentRef: {name: public}, conditions: [{type: Accepted, status: "True", observedGeneration: 1}]}]`, waiting, ""},
		{route, "parentRefs: [{name: public, sectionName: a}, {name: public, sectionName: b}]", parent("name: public, sectionName: a", "Accepted=True"), waiting, ""},
		{"BackendTLSPolicy" + gateway, "", "", ready, ""},
		{"BackendTLSPolicy" + gateway, "", "ancestors: [{" + conditions("Accepted=False") + "}]", waiting, "Accepted is False"},
		{"XBackend.gateway.networking.x-k8s.io", "", parent("name: public", "Accepted=False"), waiting, ""},

		{"Prometheus" + monitoring, "", conditions("Reconciled=True", "Available=True"), ready, ""},
		{"Alertmanager" + monitoring, "", conditions("Reconciled=True", "Available=Degraded"), waiting, "Degraded"},
		{"ThanosRuler" + monitoring, "", conditions("Reconciled=False", "Available=True"), waiting, "Reconciled is False"},
		{"ServiceMonitor" + monitoring, "", "", ready, ""},
		{"PodMonitor" + monitoring, "", "bindings: [{name: a}, {" + conditions("Accepted=True") + "}]", ready, ""},
		{"PrometheusRule" + monitoring, "", "bindings: [{" + conditions("Accepted=False") + "}]", waiting, "Accepted is False"},

		{"Cluster" + postgres, "", conditions("Ready=True", "LastBackupSucceeded=False"), ready, ""},
		{"Backup" + postgres, "", "phase: running", waiting, ""},
		{"Backup" + postgres, "", "phase: completed", ready, ""},
		{"Backup" + postgres, "", "phase: failed, error: no room", failed, "no room"},
		{"Database" + postgres, "", "applied: false, message: no such owner", waiting, "no such owner"},
		{"Database" + postgres, "", "applied: true, observedGeneration: 1", waiting, "generation 2"},
		{"Subscription" + postgres, "", "applied: true, observedGeneration: 2", ready, ""},

		{"Provider.pkg.crossplane.io", "", conditions("Installed=True", "Healthy=Unknown"), waiting, "Healthy is Unknown"},
		{"Function.pkg.crossplane.io", "", conditions("Installed=True", "Healthy=True"), ready, ""},
		{xrd, "", conditions("Established=True"), ready, ""},
		{xrd, "claimNames: {kind: A}", conditions("Established=True"), waiting, "Offered"},
		{"ProviderConfig.aws.m.upbound.io", "", "users: 1", ready, ""},
		{"ProviderConfig.helm.crossplane.io", "", conditions("Ready=False"), waiting, ""},
		{"ProviderConfig.example.com", "", "", waiting, "Ready condition"},

		{"Certificate.cert-manager.io", "", conditions("Ready=True", "Issuing=True"), ready, ""},
		{"CertificateRequest.cert-manager.io", "", conditions("Ready=True"), ready, ""},
		{"CertificateRequest.cert-manager.io", "", `conditions: [{type: Ready, status: "False", reason: Denied}]`, failed, "Denied"},
		{"ExternalSecret.external-secrets.io", "", conditions("Ready=False"), waiting, ""},
		{"ScaledObject.keda.sh", "", conditions("Ready=True", "Active=False"), ready, ""},
	} {
		kind, group, _ := strings.Cut(c.kind, ".")
		s := subject(t, fmt.Sprintf("{apiVersion: %s/v1, kind: %s, metadata: {namespace: here, generation: 2}, spec: {%s}, status: {%s}}", group, kind, c.spec, c.status))
		if s.Kind.CRD, s.Kind.HasConditions = c.kind, true; c.status == "" {
			delete(s.Object.Object, "status")
		}
		j := Judge(s)
		assert.Equal(t, c.want, j.State, "%s with {%s}: %s", c.kind, c.status, j.Message)
		assert.Contains(t, j.Message, c.message, c.kind)
	}
}
