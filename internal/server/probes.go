package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// addProbes makes the process ready once it can read the Bundles. No other kind
// counts: one that cannot be watched must not take the controller down.
func addProbes(ctx context.Context, mgr manager.Manager, o Options) (err error) {
	// A standby must not cache Bundles. If its watch lagged when it took over, it would
	// apply specs that the last leader has left behind, and recreate pruned objects.
	ready := canList(mgr.GetAPIReader(), o.Namespace)
	if !o.LeaderElect {
		ready, err = hasListed(ctx, mgr)
	}
	if err != nil {
		return err
	}
	return errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("bundles", ready))
}

func hasListed(ctx context.Context, mgr manager.Manager) (healthz.Checker, error) {
	bundles, err := mgr.GetCache().GetInformer(ctx, &v1.Bundle{})
	if err != nil {
		return nil, fmt.Errorf("watching Bundles: %w", err)
	}
	return func(*http.Request) error {
		if !bundles.HasSynced() {
			return errors.New("the Bundles have not been listed yet")
		}
		return nil
	}, nil
}

// canList asks the server only until it has once succeeded.
func canList(server client.Reader, namespace string) healthz.Checker {
	var succeeded atomic.Bool
	return func(req *http.Request) error {
		if succeeded.Load() {
			return nil
		}
		if err := server.List(req.Context(), &v1.BundleList{}, client.InNamespace(namespace), client.Limit(1)); err != nil {
			return fmt.Errorf("listing the Bundles: %w", err)
		}
		succeeded.Store(true)
		return nil
	}
}
