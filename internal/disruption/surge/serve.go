package surge

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// WebhookOptions say where the webhook is served. Set URL or Service.
type WebhookOptions struct {
	// Timeout is how long a move may take.
	Timeout time.Duration
	// MaxPerRequester is how many moves one user's evictions may have under way from nodes that are not leaving.
	MaxPerRequester int
	// URL is where to listen outside a cluster. The webhook then registers itself.
	URL *url.URL
	// Service is the chart's Service. Its Secret has the same name, and its ValidatingWebhookConfiguration is NAME.NAMESPACE.
	Service types.NamespacedName
	// Port is where to listen behind that Service.
	Port uint16
	// Namespace is the only one that the webhook is asked about, if it is set.
	Namespace string
}

// endpoint is how the API server reaches the webhook.
type endpoint interface {
	// open returns once it has a certificate.
	open(ctx context.Context) (address string, config *tls.Config, err error)
	// path returns the webhook's URL path, which may change. Only the API server may know it, because it keeps other callers from starting moves.
	path() (string, error)
	// register makes the API server call the path, and then calls done. It returns when the server may stop listening.
	register(ctx context.Context, done func()) error
}

// server serves the webhook on every replica. controller-runtime's own would put the secret path in its logs and metrics.
type server struct {
	webhook
	endpoint
	serving atomic.Bool
}

// AddWebhook adds the eviction webhook to a manager, with a readiness check.
func AddWebhook(ctx context.Context, mgr manager.Manager, clients Clients, o WebhookOptions) (err error) {
	for _, kind := range []client.Object{&v1.PodMove{}, &appsv1.Deployment{}, &policyv1.PodDisruptionBudget{}, &corev1.Namespace{}} {
		if _, err := clients.Cache.GetInformer(ctx, kind); err != nil {
			return fmt.Errorf("--enable-surge needs Kubernetes 1.21 or later: %w", err)
		}
	}
	s := &server{webhook: webhook{clients, clock.RealClock{}, o}}
	if o.URL != nil {
		s.endpoint = &urlEndpoint{server: clients.Server, url: o.URL, namespace: o.Namespace, secretPath: "/" + strings.ToLower(rand.Text())}
	} else {
		s.endpoint, err = newServiceEndpoint(mgr, clients.Server, o)
	}
	if err != nil {
		return err
	}
	probes := manager.RunnableFunc(func(ctx context.Context) error {
		s.keepProbing(ctx, o.probeNamespace())
		return nil
	})
	return errors.Join(mgr.Add(s), mgr.Add(probes), mgr.AddReadyzCheck("webhook", func(*http.Request) error {
		if !s.serving.Load() {
			return errors.New("the webhook is waiting for its certificate")
		}
		return nil
	}))
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*server) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable.
func (s *server) Start(ctx context.Context) error {
	address, config, err := s.open(ctx)
	if ctx.Err() != nil {
		return nil
	} else if err != nil {
		return fmt.Errorf("preparing the webhook: %w", err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("serving the webhook: %w", err)
	}
	reviews := &admission.Webhook{Handler: s.webhook}
	web := &http.Server{TLSConfig: config, ReadHeaderTimeout: webhookTimeout * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path, err := s.path(); err != nil || subtle.ConstantTimeCompare([]byte(r.URL.Path), []byte(path)) != 1 {
			http.NotFound(w, r)
			return
		}
		reviews.ServeHTTP(w, r)
	})}
	defer web.Close()
	go func() { _ = web.ServeTLS(listener, "", "") }() // It ends only with Close.
	return s.register(ctx, func() { s.serving.Store(true) })
}
