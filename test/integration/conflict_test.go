package integration

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

// competitor undoes each repair of a ConfigMap's key at once, until it is stopped.
func (w *world) competitor(name string) (stop func()) {
	ctx, cancel := context.WithCancel(w.Ctx)
	configMaps := w.Client.CoreV1().ConfigMaps(w.NS)
	events, err := configMaps.Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name, ResourceVersion: w.Get("ConfigMap/" + name).GetResourceVersion()})
	require.NoError(w.T, err)
	undo := func() {
		_, err := configMaps.Patch(w.Ctx, name, types.MergePatchType, []byte(`{"data": {"key": "competitor"}}`), metav1.PatchOptions{FieldManager: "other-operator"})
		assert.NoError(w.T, err)
	}
	var done sync.WaitGroup
	done.Go(func() {
		undo()
		for event := range events.ResultChan() {
			if c, ok := event.Object.(*corev1.ConfigMap); ok && c.Data["key"] != "competitor" {
				undo()
			}
		}
	})
	stop = func() { cancel(); done.Wait() }
	w.T.Cleanup(stop)
	return stop
}

func TestARivalIsNamedCostsOneWriteARoundAndLosesWhenItStops(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", ConfigMap("disputed"), ConfigMap("user", "disputed"))
		w.AwaitReady("app")
		writes := func() int { return len(w.Requests().On("configmaps").Writes()) }
		before := writes()

		stop := w.competitor("disputed")
		w.AwaitStalled("app", v1.ReasonFieldConflict, "other-operator", "data.key")
		assert.LessOrEqual(t, writes()-before, 7, "repairs before the conflict is reported")

		// The first round may still carry the report. The pauses are longer than a lull, so settle parts the rounds.
		round := func() Requests {
			from, repairs := len(w.Requests()), writes()
			w.Eventually(func(c *assert.CollectT) { assert.Greater(c, writes(), repairs) })
			w.AwaitField("ConfigMap/disputed", ".data.key", "competitor")
			w.settle()
			return w.Requests()[from:]
		}
		round()
		cost := round()
		assert.Len(t, cost, 1, "a round costs the repair, and no status or event:%s", cost)

		w.Bundle("app", ConfigMap("disputed"), ConfigMapOf("user", "changed", "disputed"))
		w.AwaitField("ConfigMap/user", ".data.key", "changed")

		stop()
		w.AwaitField("ConfigMap/disputed", ".data.key", "declared")
		w.AwaitReady("app")
	})
}
