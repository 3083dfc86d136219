package surge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

const (
	// The webhook answers the dry-run eviction of probePod, which does not exist, with probeWarning.
	probePod, probeWarning = "sheaf-surge-probe", "Sheaf's eviction webhook is reachable"

	probeInterval, probeRetry = time.Minute, 5 * time.Second
	// probeFailures is how many probes must fail in a row before that is reported. The API server needs a moment to learn of a new webhook.
	probeFailures = 3
)

// reachable is a vector so that only the leader has a series.
var reachable = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
	Name: "sheaf_surge_reachable", Help: "1 if the API server calls the eviction webhook, and 0 if evictions go on without surge."}, nil)

// ErrUnreachable says that the API server has admitted an eviction without the webhook's answer.
var ErrUnreachable = errors.New("the API server does not reach Sheaf's eviction webhook")

// Probe returns nil if the webhook is asked about the evictions in a namespace.
func (e Evictor) Probe(ctx context.Context, namespace string) error {
	result := e.DryRun(ctx, namespace, probePod)
	switch err := result.Error(); {
	case slices.ContainsFunc(result.Warnings(), func(w utilnet.WarningHeader) bool { return w.Text == probeWarning }):
		return nil
	case err == nil, apierrors.IsNotFound(err):
		return ErrUnreachable
	default:
		return fmt.Errorf("a dry-run eviction has failed before it reached the webhook: %w", err)
	}
}

// probeNamespace returns a namespace that the webhook covers. Unless the webhook covers only one, it is a namespace that cannot be deleted.
func (o WebhookOptions) probeNamespace() string {
	switch {
	case o.Namespace != "":
		return o.Namespace
	case o.URL == nil && o.Service.Namespace == metav1.NamespaceDefault:
		return metav1.NamespacePublic
	}
	return metav1.NamespaceDefault
}

// keepProbing reports whether the webhook is reachable, until the context ends.
func (s *server) keepProbing(ctx context.Context, namespace string) {
	for failures := 0; ; {
		pause := probeInterval
		if err := s.Evictor.Probe(ctx, namespace); err == nil {
			if failures >= probeFailures {
				log.FromContext(ctx).Info("The eviction webhook is reachable again")
			}
			failures = 0
			reachable.WithLabelValues().Set(1)
		} else if failures++; failures < probeFailures {
			pause = probeRetry
		} else if ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Evictions go on without surge; check the ValidatingWebhookConfiguration, and that no firewall or NetworkPolicy blocks the webhook's port")
			reachable.WithLabelValues().Set(0)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}
