package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"sheaf.dev/sheaf/internal/server/crdinstall"
	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	// user is who the controller, or the bare client, is in the audit log.
	user    = "measured"
	clients = 16
	// scenarioTimeout bounds every loop of a scenario.
	scenarioTimeout = 40 * time.Minute
)

type settings struct {
	binary, flags string
	n             int
}

// rig is a fresh control plane that has the CRDs of the workload.
type rig struct {
	settings
	figures
	*testcluster.Cluster
	admin, measured dynamic.Interface
	kubeconfig      string
	controller      *controller
	// watched is the namespace in which timed looks. Empty means all.
	watched string
}

func withRig(ctx context.Context, s settings, results figures, run func(context.Context, *rig) error) (err error) {
	cluster, err := testcluster.Start(ctx, testcluster.Options{Version: os.Getenv("SHEAF_KUBE_VERSION"), Progress: os.Stderr})
	if err != nil {
		return err
	}
	r := &rig{settings: s, figures: results, Cluster: cluster, admin: dynamic.NewForConfigOrDie(cluster.Config)}
	defer func() { err = errors.Join(err, r.stopController(), cluster.Stop()) }()
	ctx, cancel := context.WithTimeout(ctx, scenarioTimeout)
	defer cancel()

	kubeconfig, cfg, err := cluster.User(user, "system:masters")
	if err != nil {
		return err
	}
	cfg.QPS = -1
	r.kubeconfig, r.measured = kubeconfig, dynamic.NewForConfigOrDie(cfg)
	if err := crdinstall.Ensure(ctx, cluster.Config, crdinstall.Options{Kinds: []string{v1.BundleKind.Kind}}); err != nil {
		return err
	}
	if err := r.define(ctx, widget("Widget", "probe", ""), crd("Widget", true)); err != nil {
		return err
	}
	// A list without a limit waits for the server's cache. A cache that starts later would refuse the resource version of an earlier list.
	if _, err := r.admin.Resource(v1.GroupVersion.WithResource("bundles")).List(ctx, metav1.ListOptions{}); err != nil {
		return err
	}
	return run(ctx, r)
}

// define creates what defines the kind of probe. For some seconds after a CRD is established, the server delays each create by two.
func (r *rig) define(ctx context.Context, probe, definition *unstructured.Unstructured) error {
	if err := create(ctx, r.admin, definition); err != nil {
		return err
	}
	return r.Await(ctx, "a new kind to be served at full speed", func(ctx context.Context) error {
		start := time.Now()
		_, err := resourceOf(r.admin, probe).Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil && time.Since(start) > time.Second {
			err = errors.New("it is delayed")
		}
		return err
	})
}

// each calls do for 0 to n-1, from all the clients at once.
func each(ctx context.Context, n int, do func(context.Context, int) error) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(clients)
	for i := range n {
		g.Go(func() error { return do(ctx, i) })
	}
	return g.Wait()
}

// timed returns how many seconds pass from the start of act until n objects like
// sample have changed to satisfy done.
func (r *rig) timed(ctx context.Context, sample *unstructured.Unstructured, n int, done func(*unstructured.Unstructured) bool, act func(context.Context) error) (float64, error) {
	resource, _ := meta.UnsafeGuessKindToResource(sample.GroupVersionKind())
	objects := r.admin.Resource(resource).Namespace(r.watched)
	list, err := objects.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return 0, err
	}
	g, ctx := errgroup.WithContext(ctx)
	events, err := watchtools.NewRetryWatcherWithContext(ctx, list.GetResourceVersion(), &cache.ListWatch{WatchFuncWithContext: objects.Watch})
	if err != nil {
		return 0, err
	}
	defer events.Stop()

	start, seconds := time.Now(), 0.0
	g.Go(func() error { return act(ctx) })
	g.Go(func() error {
		seen := sets.New[string]()
		for e := range events.ResultChan() {
			if e.Type == watch.Error {
				return fmt.Errorf("the watch failed: %w", apierrors.FromObject(e.Object))
			}
			if obj, ok := e.Object.(*unstructured.Unstructured); ok && done(obj) && seen.Insert(obj.GetName()).Len() == n {
				seconds = time.Since(start).Seconds()
				return nil
			}
		}
		return fmt.Errorf("the watch ended after %d of %d: %w", seen.Len(), n, context.Cause(ctx))
	})
	err = g.Wait()
	return seconds, err
}

// quiet returns the measured user's requests once it has made none for a while.
func (r *rig) quiet(ctx context.Context) (requests []testcluster.Request, err error) {
	const calm = 2500 * time.Millisecond
	changed := time.Now()
	err = r.Await(ctx, "the requests to end", func(context.Context) error {
		now, err := r.Requests(user)
		if len(now) != len(requests) {
			requests, changed = now, time.Now()
		}
		if err == nil && time.Since(changed) < calm {
			err = errors.New("they go on")
		}
		return err
	})
	return requests, err
}

func countVerbs(requests []testcluster.Request, verbs ...string) (n float64) {
	for _, r := range requests {
		if slices.Contains(verbs, r.Verb) {
			n++
		}
	}
	return n
}
