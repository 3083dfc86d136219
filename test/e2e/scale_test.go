package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

func TestAScaledCountStandsUntilTheBundlesChangesAndAPlainEditIsDrift(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.define("Widget", func(c *crd) {
		withStatus(c)
		c.Spec.Versions[0].Subresources.Scale = &apiextv1.CustomResourceSubresourceScale{SpecReplicasPath: ".spec.replicas", StatusReplicasPath: ".status.replicas"}
	})
	ids := []string{"Deployment/web", "Widget/pool"}
	declare := func(replicas, tag string) {
		w.bundleWith("app", noBudgets, strings.Replace(released(workload("Deployment", "web"), tag), "replicas: 2", "replicas: "+replicas, 1),
			having(widgetOf("pool", "{replicas: "+replicas+", tag: "+tag+"}"), `readyWhen: "true"`))
		w.awaitReady("app")
	}
	assertCounts := func(want, why string) {
		for _, id := range ids {
			assert.Equal(t, want, w.field(id, ".spec.replicas"), "%s: %s", id, why)
		}
	}
	declare("1", "a")

	cost := w.cost(func() {
		for _, id := range ids {
			w.patch(id, "spec: {replicas: 2}", "scale")
		}
	})
	assert.Empty(t, cost.on("deployments", "widgets"), "%s", cost)
	declare("1", "b")
	declare("1", "c")
	assertCounts("2", "it stands through releases")
	declare("0", "c")
	assertCounts("0", "it yields to a new number")

	for _, id := range ids {
		w.patch(id, "spec: {replicas: 1}", "scale")
		w.patch(id, "spec: {replicas: 3}")
		w.awaitField(id, ".spec.replicas", "0")
	}
}

func TestACountThatTheBundleDropsStandsForAnAutoscalerToTakeOver(t *testing.T) {
	t.Parallel()
	w := running(t)
	web := workload("Deployment", "web")
	w.bundleWith("app", noBudgets, web)
	w.awaitReady("app")
	web = strings.Replace(web, "replicas: 2,", "", 1)
	for _, tag := range []string{"a", "b"} {
		w.bundleWith("app", noBudgets, released(web, tag))
		w.awaitReady("app")
		assert.Equal(t, "2", w.field("Deployment/web", ".spec.replicas"))
	}

	assert.Empty(t, w.cost(func() { w.patch("Deployment/web", "spec: {replicas: 3}", "scale") }).on("deployments"))
	w.bundleWith("app", noBudgets, released(web, "c"))
	w.awaitReady("app")
	assert.Equal(t, "3", w.field("Deployment/web", ".spec.replicas"))
}

func TestAScaleToZeroStandsAndACountThatIsDeclaredAgainApplies(t *testing.T) {
	t.Parallel()
	w := running(t)
	declare := func(replicas, tag string) {
		var resources []string
		for kind, name := range map[string]string{"Deployment": "web", "StatefulSet": "db"} {
			resources = append(resources, strings.Replace(released(workload(kind, name), tag), "replicas: 2,", replicas, 1))
		}
		w.bundleWith("app", noBudgets+"\n"+revert, resources...)
		w.awaitReady("app")
	}
	counts := func() string {
		return w.kubectl("get", "deployment,statefulset", "-o", "jsonpath={.items[*].spec.replicas}")
	}
	declare("replicas: 2,", "a")
	w.kubectl("scale", "deployment/web", "statefulset/db", "--replicas=0")
	declare("replicas: 2,", "b")
	declare("replicas: 2,", "c")
	assert.Equal(t, "0 0", counts())

	declare("", "c")
	w.kubectl("scale", "deployment/web", "statefulset/db", "--replicas=1")
	declare("replicas: 3,", "c")
	assert.Equal(t, "3 3", counts())
}
