package bundlec

import (
	"fmt"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
)

func TestTheSeriesOfBundlesThatAreNotReadyAreBounded(t *testing.T) {
	for _, c := range []struct{ namespaces, each, listed int }{{2, 5, 10}, {2, 300, 200}, {30, 50, 1000}} {
		var memories sync.Map
		for i := range c.namespaces * c.each {
			m := &memory{}
			m.notReady.Store(new("Failed"))
			memories.Store(types.NamespacedName{Namespace: fmt.Sprint("team-", i/c.each), Name: fmt.Sprint("app-", i)}, m)
		}
		memories.Store(types.NamespacedName{Name: "ready"}, &memory{})
		registry := prometheus.NewRegistry()
		registry.MustRegister(notReadyCollector{&memories})
		families, err := registry.Gather()
		require.NoError(t, err)
		assert.Len(t, families[0].GetMetric(), c.listed)
		assert.InDelta(t, c.namespaces*c.each-c.listed, families[1].GetMetric()[0].GetGauge().GetValue(), 0)
	}
}
