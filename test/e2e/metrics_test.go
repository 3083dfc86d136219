package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

// series picks series by their labels.
type series = map[string]string

func (c *controller) metric(t require.TestingT, name string, labels series) int {
	return gauge(t, c.fetch(t, c.metricsAddress, "/metrics"), name, labels)
}

// awaitMetric waits until the series of a metric that have the labels sum to want.
func (c *controller) awaitMetric(want int, name string, labels series) {
	c.w.T.Helper()
	c.w.Eventually(func(t *assert.CollectT) { assert.Equal(t, want, c.metric(t, name, labels), "%s%v", name, labels) })
}

func TestMetricsCountWritesAndNameOnlyABundleThatIsNotReady(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.start()
	awaitApplies := func(want int, action, result string) {
		t.Helper()
		c.awaitMetric(want, "sheaf_applies_total", series{"action": action, "result": result})
	}

	w.Bundle("zebra", ConfigMap("zebra-a"), ConfigMap("zebra-b"))
	awaitApplies(2, "create", "success")
	c.awaitMetric(1, "sheaf_time_to_ready_seconds_count", nil)
	w.Bundle("zebra", ConfigMapOf("zebra-a", "changed"))
	awaitApplies(1, "update", "success")
	c.awaitMetric(1, "sheaf_prunes_total", nil)
	c.awaitMetric(2, "sheaf_time_to_ready_seconds_count", nil)
	c.awaitMetric(0, "sheaf_drift_repairs_total", nil)

	w.Patch("ConfigMap/zebra-a", "data: {key: edited}")
	c.awaitMetric(1, "sheaf_drift_repairs_total", nil)
	w.Remove("ConfigMap/zebra-a")
	c.awaitMetric(2, "sheaf_drift_repairs_total", nil)
	awaitApplies(2, "repair", "success")

	w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: zebra-taken}}`)
	w.Bundle("zebra-faulty", ConfigMap("zebra-taken"),
		Resource("zebra-bad", `{apiVersion: v1, kind: ConfigMap, metadata: {name: zebra-bad}, data: {"no key": ""}}`))
	w.AwaitState("zebra-faulty", "zebra-taken", v1.StateError, v1.ReasonNotOwned)
	w.Eventually(func(t *assert.CollectT) {
		assert.Positive(t, c.metric(t, "sheaf_applies_total", series{"action": "create", "result": "conflict"}))
		assert.Positive(t, c.metric(t, "sheaf_applies_total", series{"action": "create", "result": "error"}))
	})
	c.awaitMetric(1, "sheaf_bundle_not_ready", series{"namespace": w.NS, "name": "zebra-faulty"})
	assert.Equal(t, 1, strings.Count(c.fetch(t, c.metricsAddress, "/metrics"), "zebra"), "no other series has a name")

	w.Remove("Bundle/zebra")
	w.AwaitGone("Bundle/zebra")
	assert.Equal(t, 1, c.metric(t, "sheaf_prunes_total", nil), "a Bundle's deletion is no prune")
	assert.Equal(t, 2, c.metric(t, "sheaf_time_to_ready_seconds_count", nil), "a repair is no new generation")
}

func TestMetricsCountBundlesByState(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.start()
	w.Bundle("ready")
	w.Bundle("reconciling", Widget("undefined"))
	w.Bundle("stalled", ConfigMap("a", "unknown"))
	w.BundleWith("suspended", "suspend: true")
	w.Bundle("deleting", ConfigMap("held"))
	w.AwaitReady("deleting")
	release := w.Hold("ConfigMap/held")
	w.Remove("Bundle/deleting")

	states := []string{"ready", "reconciling", "stalled", "suspended", "deleting"}
	w.Eventually(func(t *assert.CollectT) {
		for _, state := range states {
			assert.Equal(t, 1, c.metric(t, "sheaf_bundles", series{"state": state}), state)
		}
	})
	for _, state := range states[:4] {
		w.Remove("Bundle/" + state)
	}
	release()
	c.awaitMetric(0, "sheaf_bundles", nil)
}

func TestMetricsFollowAnInformerFromSyncingThroughFailedToSynced(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	p := w.proxy()
	release := p.stall("list", "gizmos")
	w.DenyCustomKinds()
	definition := w.Define("Gizmo")
	c := w.start()
	gizmo := "Gizmo." + w.Group
	awaitOnly := func(state string) {
		t.Helper()
		c.awaitMetric(1, "sheaf_informers", series{"kind": gizmo, "state": state})
		c.awaitMetric(1, "sheaf_informers", series{"kind": gizmo})
	}

	awaitOnly("syncing")
	release()
	awaitOnly("failed")
	assert.Positive(t, c.metric(t, "sheaf_watch_errors_total", series{"kind": gizmo}))
	w.GrantCustomKinds()
	awaitOnly("synced")

	w.Annotate(definition, v1.AnnotationEnabled, "false")
	w.Eventually(func(t *assert.CollectT) {
		assert.NotContains(t, c.fetch(t, c.metricsAddress, "/metrics"), `sheaf_informers{kind="`+gizmo)
	})
}
