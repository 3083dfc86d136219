package templatec

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// There is a series for each template, and none for an instance.
var (
	registered = promauto.With(metrics.Registry)

	instanceCounts = registered.NewGaugeVec(prometheus.GaugeOpts{
		Name: "sheaf_template_instances", Help: "Instances of a template: total, updated, ready, pinned and moving."}, []string{"template", "state"})
	stalledTemplates = registered.NewGaugeVec(prometheus.GaugeOpts{
		Name: "sheaf_template_stalled", Help: "1 while a template is rejected, halted or stalled for another reason."}, []string{"template"})
	rehearsals = registered.NewHistogram(prometheus.HistogramOpts{
		Name: "sheaf_template_rehearsal_seconds", Help: "Time to try a revision on all instances.", Buckets: []float64{0.01, 0.1, 1, 10, 60}})
)

func measure(t *v1.BundleTemplate) {
	counts := t.Status.Instances
	for state, count := range map[string]int32{"total": counts.Total, "updated": counts.Updated, "ready": counts.Ready, "pinned": counts.Pinned} {
		instanceCounts.WithLabelValues(t.Name, state).Set(float64(count))
	}
	instanceCounts.WithLabelValues(t.Name, "moving").Set(float64(len(t.Status.Rollout.Moving)))
	stalled := 0.0
	if isStalled(t) {
		stalled = 1
	}
	stalledTemplates.WithLabelValues(t.Name).Set(stalled)
}

func isStalled(t *v1.BundleTemplate) bool {
	return meta.IsStatusConditionTrue(t.Status.Conditions, v1.ConditionStalled)
}

func forgetMetrics(template string) {
	instanceCounts.DeletePartialMatch(prometheus.Labels{"template": template})
	stalledTemplates.DeleteLabelValues(template)
}
