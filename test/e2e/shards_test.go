package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestABundleThatMovesBetweenShardsLosesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	a, b := w.start("--leader-elect", "--bundle-selector=shard=a"), w.start("--leader-elect", "--bundle-selector=shard=b")
	leases := w.awaitLeases(2).Items
	assert.NotEqual(t, holderOf(leases[0]), holderOf(leases[1]))
	move := func(shard string) { w.patch("Bundle/app", "metadata: {labels: {shard: "+shard+"}}") }

	w.bundle("unclaimed", configMap("unclaimed"))
	w.bundle("app", configMap("kept"), configMap("pruned", "kept"))
	move("a")
	before := w.awaitReady("app")
	a.awaitMetric(1, "sheaf_bundles", nil)
	b.awaitMetric(0, "sheaf_bundles", nil)

	move("b")
	a.awaitMetric(0, "sheaf_bundles", nil)
	b.awaitMetric(1, "sheaf_bundles", series{"state": "ready"})
	w.patch("ConfigMap/kept", "data: {key: edited}")
	w.awaitField("ConfigMap/kept", ".data.key", "declared")
	for _, r := range w.awaitReady("app").Resources {
		assert.Equal(t, before.of(r.Name).UID, r.UID)
		assert.Equal(t, r.UID, w.get("ConfigMap/"+r.Name).GetUID())
	}

	w.bundle("app", configMap("kept"))
	w.awaitGone("ConfigMap/pruned")
	b.awaitMetric(1, "sheaf_prunes_total", nil)
	b.awaitMetric(1, "sheaf_applies_total", nil)
	a.awaitMetric(2, "sheaf_applies_total", nil)

	move("a")
	w.remove("Bundle/app")
	w.awaitGone("Bundle/app")
	assert.False(t, w.exists("ConfigMap/kept"))
	assert.Equal(t, "-1", w.field("Bundle/unclaimed", ".status.observedGeneration"), "a Bundle of no shard")
}
