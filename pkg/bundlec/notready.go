package bundlec

import (
	"cmp"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"sheaf.dev/sheaf/internal/status/summary"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// The bounds on the series of sheaf_bundle_not_ready. One namespace cannot crowd out the others.
const mostNotReady, mostNotReadyInNamespace = 1000, 100

var (
	notReadyDesc = prometheus.NewDesc("sheaf_bundle_not_ready", "1 for a Bundle that is not Ready. Others have no series.", []string{"namespace", "name", "reason"}, nil)
	omittedDesc  = prometheus.NewDesc("sheaf_bundles_omitted", "Bundles that are not Ready, and for which sheaf_bundle_not_ready has no room.", nil, nil)
)

func reasonIfNotReady(b *v1.Bundle) *string {
	switch ready := summary.Ready(b.Status); {
	case summary.IsReady(b.Status, b.Generation):
		return nil
	case b.DeletionTimestamp != nil:
		return new(string(v1.ReasonDeleting))
	case ready.Status == metav1.ConditionFalse:
		return &ready.Reason
	}
	return new(string(v1.ReasonProgressing))
}

// notReadyCollector reads the controller's memories.
type notReadyCollector struct{ memories *sync.Map }

func (notReadyCollector) Describe(descs chan<- *prometheus.Desc) {
	descs <- notReadyDesc
	descs <- omittedDesc
}

func (c notReadyCollector) Collect(samples chan<- prometheus.Metric) {
	type series struct {
		types.NamespacedName
		reason string
	}
	var all []series
	for name, m := range c.memories.Range {
		if reason := m.(*memory).notReady.Load(); reason != nil {
			all = append(all, series{name.(types.NamespacedName), *reason})
		}
	}
	// The order is stable, so that an alert on a series can fire.
	slices.SortFunc(all, func(a, b series) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	listed, inNamespace := 0, map[string]int{}
	for _, s := range all {
		if inNamespace[s.Namespace]++; inNamespace[s.Namespace] <= mostNotReadyInNamespace && listed < mostNotReady {
			samples <- prometheus.MustNewConstMetric(notReadyDesc, prometheus.GaugeValue, 1, s.Namespace, s.Name, s.reason)
			listed++
		}
	}
	samples <- prometheus.MustNewConstMetric(omittedDesc, prometheus.GaugeValue, float64(len(all)-listed))
}
