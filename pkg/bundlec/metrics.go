package bundlec

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube/apierror"
	"sheaf.dev/sheaf/internal/status/summary"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
)

// No series here names a Bundle or an object, so their number does not grow with the cluster.
var (
	registered = promauto.With(metrics.Registry)

	bundleStates = registered.NewGaugeVec(prometheus.GaugeOpts{
		Name: "sheaf_bundles", Help: "Bundles that this controller serves, by state."}, []string{"state"})
	watchErrors = registered.NewCounterVec(prometheus.CounterOpts{
		Name: "sheaf_watch_errors_total", Help: "Lists and watches that failed."}, []string{"kind"})
	applies = registered.NewCounterVec(prometheus.CounterOpts{
		Name: "sheaf_applies_total", Help: "Applies sent, by action and result."}, []string{"action", "result"})
	driftRepairs = registered.NewCounter(prometheus.CounterOpts{
		Name: "sheaf_drift_repairs_total", Help: "Edits and deletions by others that were undone."})
	prunes = registered.NewCounter(prometheus.CounterOpts{
		Name: "sheaf_prunes_total", Help: "Objects deleted from a Bundle that is not being deleted itself."})
	rollbacks = registered.NewCounterVec(prometheus.CounterOpts{
		Name: "sheaf_rollbacks_total", Help: "Rollbacks begun, by trigger: failure or request."}, []string{"trigger"})
	rolledBack = registered.NewGauge(prometheus.GaugeOpts{
		Name: "sheaf_bundles_rolled_back", Help: "Bundles that run an earlier revision. They also count as stalled."})
	timeToReady = registered.NewHistogram(prometheus.HistogramOpts{
		Name: "sheaf_time_to_ready_seconds", Help: "Time from seeing a generation of a Bundle until it is first Ready.",
		Buckets: []float64{0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800}})

	informersDesc = prometheus.NewDesc("sheaf_informers", "Informers, by kind and state.", []string{"kind", "state"}, nil)
)

// The states of sheaf_bundles.
const (
	stateReady       = "ready"
	stateReconciling = "reconciling"
	stateStalled     = "stalled"
	stateSuspended   = "suspended"
	stateDeleting    = "deleting"
)

func stateOf(b *v1.Bundle) string {
	switch {
	case summary.IsStalled(b.Status):
		return stateStalled
	case b.DeletionTimestamp != nil:
		return stateDeleting
	case b.Spec.Suspend:
		return stateSuspended
	case summary.Ready(b.Status).Status == metav1.ConditionTrue:
		return stateReady
	}
	return stateReconciling
}

// count moves the Bundle to a state in sheaf_bundles, or out of it with "".
func (m *memory) count(state string, isRolledBack bool) {
	if isRolledBack && !m.rolledBack {
		rolledBack.Inc()
	} else if !isRolledBack && m.rolledBack {
		rolledBack.Dec()
	}
	m.rolledBack = isRolledBack
	if state == m.state {
		return
	}
	if m.state != "" {
		bundleStates.WithLabelValues(m.state).Dec()
	}
	if state != "" {
		bundleStates.WithLabelValues(state).Inc()
	}
	m.state = state
}

// measure updates the metrics of the Bundle at the end of a pass.
func (m *memory) measure(b *v1.Bundle, now time.Time) {
	m.count(stateOf(b), b.Status.RolledBackTo != 0)
	m.notReady.Store(reasonIfNotReady(b))
	m.busy.Store(!summary.IsReady(b.Status, b.Generation))
	if !m.unreadySince.IsZero() && summary.IsReady(b.Status, b.Generation) {
		timeToReady.Observe(now.Sub(m.unreadySince).Seconds())
		m.unreadySince = time.Time{}
	}
}

func countApply(action plan.Action, err error) {
	result := "success"
	switch {
	case apierror.Stale(err):
		result = "conflict"
	case err != nil:
		result = "error"
	case action == plan.Repair:
		driftRepairs.Inc()
	}
	applies.WithLabelValues(string(action), result).Inc()
}

// informerCollector reads sheaf_informers off the store, so a kind's series end with its informers.
type informerCollector struct{ store *store.Store }

func (informerCollector) Describe(descs chan<- *prometheus.Desc) { descs <- informersDesc }

func (c informerCollector) Collect(samples chan<- prometheus.Metric) {
	type series struct{ kind, state string }
	counts := map[series]float64{}
	for src, err := range c.store.Sources() {
		s := series{src.Kind.GroupKind().String(), "failed"}
		if err == nil {
			s.state = "synced"
		} else if errors.Is(err, store.ErrUnknown) {
			s.state = "syncing"
		}
		counts[s]++
	}
	for s, count := range counts {
		samples <- prometheus.MustNewConstMetric(informersDesc, prometheus.GaugeValue, count, s.kind, s.state)
	}
}

func (c *controller) registerMetrics() error {
	for _, state := range []string{stateReady, stateReconciling, stateStalled, stateSuspended, stateDeleting} {
		bundleStates.WithLabelValues(state)
	}
	// An earlier controller of this process may have left its own.
	metrics.Registry.Unregister(informerCollector{})
	metrics.Registry.Unregister(notReadyCollector{})
	return errors.Join(metrics.Registry.Register(informerCollector{c.store}), metrics.Registry.Register(notReadyCollector{&c.memories}))
}
