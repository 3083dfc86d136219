package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	. "sheaf.dev/sheaf/test/kit"
)

func TestABundleThatMovesBetweenShardsLosesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	a, b := w.start("--leader-elect", "--bundle-selector=shard=a"), w.start("--leader-elect", "--bundle-selector=shard=b")
	leases := w.awaitLeases(2).Items
	assert.NotEqual(t, holderOf(leases[0]), holderOf(leases[1]))
	move := func(shard string) { w.Patch("Bundle/app", "metadata: {labels: {shard: "+shard+"}}") }

	w.Bundle("unclaimed", ConfigMap("unclaimed"))
	w.Bundle("app", ConfigMap("kept"), ConfigMap("pruned", "kept"))
	move("a")
	before := w.AwaitReady("app")
	a.awaitMetric(1, "sheaf_bundles", nil)
	b.awaitMetric(0, "sheaf_bundles", nil)

	move("b")
	a.awaitMetric(0, "sheaf_bundles", nil)
	b.awaitMetric(1, "sheaf_bundles", series{"state": "ready"})
	w.Patch("ConfigMap/kept", "data: {key: edited}")
	w.AwaitField("ConfigMap/kept", ".data.key", "declared")
	for _, r := range w.AwaitReady("app").Resources {
		assert.Equal(t, before.Of(r.Name).UID, r.UID)
		assert.Equal(t, r.UID, w.Get("ConfigMap/"+r.Name).GetUID())
	}

	w.Bundle("app", ConfigMap("kept"))
	w.AwaitGone("ConfigMap/pruned")
	b.awaitMetric(1, "sheaf_prunes_total", nil)
	b.awaitMetric(1, "sheaf_applies_total", nil)
	a.awaitMetric(2, "sheaf_applies_total", nil)

	move("a")
	w.Remove("Bundle/app")
	w.AwaitGone("Bundle/app")
	assert.False(t, w.Exists("ConfigMap/kept"))
	assert.Equal(t, "-1", w.Field("Bundle/unclaimed", ".status.observedGeneration"), "a Bundle of no shard")
}
