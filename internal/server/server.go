// Package server assembles the controller process: CRDs, controllers and probes.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	goruntime "runtime"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"sheaf.dev/sheaf/internal/disruption/drain"
	"sheaf.dev/sheaf/internal/disruption/surge"
	"sheaf.dev/sheaf/internal/fair"
	"sheaf.dev/sheaf/internal/heap"
	"sheaf.dev/sheaf/internal/kube/roundtrip"
	"sheaf.dev/sheaf/internal/kube/shallow"
	"sheaf.dev/sheaf/internal/server/crdinstall"
	"sheaf.dev/sheaf/internal/template/templatec"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/bundlec"
	"sheaf.dev/sheaf/pkg/watch"
)

// Options are the flags of "sheaf controller".
type Options struct {
	bundlec.Options
	// BundleSelector picks the Bundles of this shard.
	BundleSelector  labels.Selector
	EnableDrain     bool
	EnableSurge     bool
	EnableTemplates bool
	TemplateGroups  []string
	Webhook         surge.WebhookOptions
	LeaderElect     bool
	LeaseNamespace  string
	InstallCRDs     bool
	CRDAnnotations  map[string]string
	MetricsAddress  string
	PprofAddress    string
	ProbeAddress    string
}

// Run serves until ctx ends, which is no error. It fails when this process must no longer write.
func Run(ctx context.Context, cfg *rest.Config, o Options) error {
	cfg = shallow.Config(cfg)
	// The workers bound the load, and the server's priority and fairness shares it out.
	cfg.QPS = -1

	heap.Pace()
	if o.PprofAddress == "" {
		goruntime.MemProfileRate = 0 // Nobody could read the samples.
	}
	running, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	held := &lease{abort: abort}
	watches, err := newWatchdog(cfg, abort)
	if err != nil {
		return err
	}
	// The Lease is checked last, since the watchdog may wait.
	guarded := roundtrip.GuardWrites(held.guard(roundtrip.Wrap(cfg, watches.guardWatch)), watches.check)
	mgr, err := assemble(running, guarded, held.electorConfig(cfg), o)
	if err == nil && running.Err() == nil {
		err = mgr.Start(running)
	} else if ctx.Err() != nil {
		return nil // Told to stop while starting.
	}
	if ctx.Err() == nil && running.Err() != nil {
		return context.Cause(running)
	}
	return err
}

func assemble(ctx context.Context, cfg, elector *rest.Config, o Options) (manager.Manager, error) {
	crds := crdinstall.Options{Kinds: []string{v1.BundleKind.Kind}, Annotations: o.CRDAnnotations, CheckOnly: !o.InstallCRDs}
	if o.EnableDrain {
		crds.Kinds = append(crds.Kinds, v1.NodeDrainKind.Kind)
	}
	if o.EnableDrain || o.EnableSurge {
		crds.Kinds = append(crds.Kinds, v1.PodMoveKind.Kind)
	}
	if o.EnableTemplates {
		crds.Kinds = append(crds.Kinds, v1.BundleTemplateKind.Kind, v1.BundleTemplateRevisionKind.Kind)
	}
	if err := crdinstall.Ensure(ctx, cfg, crds); err != nil {
		return nil, err
	}

	scheme := runtime.NewScheme()
	newInformer, err := newInformers(cfg, o)
	if err := errors.Join(err, v1.AddToScheme(scheme), clientscheme.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	options := manager.Options{
		Scheme: scheme,
		// Run may be called again in one process.
		Controller: config.Controller{SkipNameValidation: new(true)},
		Cache: cache.Options{
			NewInformer:              newInformer,
			DefaultWatchErrorHandler: reinstall(cfg, crds),
			DefaultTransform:         cache.TransformStripManagedFields(),
			ByObject:                 map[client.Object]cache.ByObject{&v1.Bundle{}: {Label: o.BundleSelector, Transform: trimBundle}},
		},
		LeaderElection:          o.LeaderElect,
		LeaderElectionConfig:    elector,
		LeaderElectionID:        leaseName(o.Namespace, o.BundleSelector),
		LeaderElectionNamespace: o.LeaseNamespace,
		// This is safe because the process ends as soon as the manager has.
		LeaderElectionReleaseOnCancel: true,
		Metrics:                       metricsserver.Options{BindAddress: o.MetricsAddress},
		HealthProbeBindAddress:        o.ProbeAddress,
		PprofBindAddress:              o.PprofAddress,
	}
	if o.Namespace != "" {
		options.Cache.DefaultNamespaces = map[string]cache.Config{o.Namespace: {}}
	}
	if o.EnableDrain {
		options.Cache.ByObject[&corev1.Node{}] = cache.ByObject{Transform: drain.TrimNode}
	}
	mgr, err := manager.New(cfg, options)
	if err != nil {
		return nil, fmt.Errorf("making the manager: %w", err)
	}
	o.Shares = fair.NewShares(cmp.Or(o.Workers, bundlec.DefaultWorkers))
	o.Catalog, err = watch.NewCatalog(cfg)
	if err == nil && (o.EnableDrain || o.EnableSurge) {
		err = addDisruption(ctx, mgr, o)
	}
	if err == nil && o.EnableTemplates {
		err = templatec.Add(mgr, templatec.Options{Groups: o.TemplateGroups, Workers: o.Workers, DefaultServiceAccount: o.DefaultServiceAccount, Catalog: o.Catalog, Shares: o.Shares})
	}
	return mgr, errors.Join(err, bundlec.Add(mgr, o.Options), addProbes(ctx, mgr, o))
}

// addDisruption adds the PodMove controller, and what starts moves: NodeDrains, the webhook, or both.
func addDisruption(ctx context.Context, mgr manager.Manager, o Options) error {
	namespace := o.Namespace
	if o.EnableDrain {
		namespace = "" // A node runs pods of any namespace.
	}
	clients, err := surge.Connect(mgr, namespace)
	if err == nil && o.EnableDrain {
		err = drain.Add(mgr, clients)
	}
	if err == nil && o.EnableSurge {
		err = surge.AddWebhook(ctx, mgr, clients, o.Webhook)
	}
	if err != nil {
		return err
	}
	return surge.AddController(mgr, clients, o.Webhook.MaxPerRequester, drain.CountEviction)
}
