package recipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/cli/manifest"
	"sheaf.dev/sheaf/internal/cli/pack"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Pack renders the source, and packs it. With no server, a chart is rendered as for a new release in an empty cluster.
func (r *Recipe) Pack(ctx context.Context, server *Server, secrets pack.Placement) (packed pack.Result, err error) {
	o := r.options()
	o.Secrets = secrets
	if server != nil {
		if o.Cluster, err = server.know(ctx, client.ObjectKey{Namespace: cmp.Or(o.BundleNamespace, o.Namespace), Name: r.Name}); err != nil {
			return packed, err
		}
	}
	var origin Origin
	if r.Spec.Helm != nil {
		packed, origin, err = chart{r, server}.pack(ctx, o)
	} else if docs, failed := r.readPlain(ctx); failed != nil {
		err = failed
	} else {
		packed, err = pack.Pack(docs, o)
	}
	if err != nil {
		return packed, fmt.Errorf("%s: Recipe %s: %w", r.doc.At(""), r.Name, err)
	}

	for _, obj := range packed.Beside {
		if crd, is := obj.(*unstructured.Unstructured); is && crd.GetKind() == "CustomResourceDefinition" {
			origin.CRDs = append(origin.CRDs, crd.GetName())
		}
	}
	b := packed.Bundle
	b.Labels, b.Annotations = r.Labels, labels.Merge(labels.Merge(b.Annotations, r.Annotations), labels.Set{AnnotationOrigin: origin.String()})
	return packed, nil
}

func (c chart) pack(ctx context.Context, o pack.Options) (packed pack.Result, origin Origin, err error) {
	cause, err := c.describe(ctx)
	if err == nil && c.server != nil {
		o.Cluster.Release, err = c.deployed(ctx, o.Cluster.Stored != nil)
	}
	if err != nil {
		return packed, origin, err
	}
	packFor := func(occasion pack.Occasion) (pack.Result, error) {
		docs, again, err := c.renderTwice(ctx, occasion)
		if err != nil {
			return pack.Result{}, err
		}
		if occasion == pack.Install && o.Cluster.Stored == nil {
			if running, err := c.runsAlready(docs, o.Cluster); running || err != nil {
				return pack.Result{}, cmp.Or(err, errRunning)
			}
		}
		o.Occasion, o.Again = occasion, again
		return pack.Pack(docs, o)
	}

	// The chart is rendered as an installation until its hooks have run and its spec changes. After that, it is rendered as an upgrade.
	stored := o.Cluster.Stored
	installing := stored == nil && o.Cluster.Release == nil || stored != nil && OriginOf(stored).Occasion == pack.Install
	if installing {
		packed, err = packFor(pack.Install)
		installing = !errors.Is(err, errRunning) && (stored == nil || hasRunsAhead(stored) || err == nil && o.Cluster.Unchanged(packed.Bundle))
	}
	if !installing {
		packed, err = packFor(pack.Upgrade)
	}
	if err != nil {
		return packed, origin, err
	}
	if stored == nil && !installing && o.Cluster.Release == nil {
		packed.Notes = append(packed.Notes, "the workloads exist, and Helm has no record of the release, so this is an upgrade: the upgrade hooks run, and the install hooks do not")
	} else if o.Cluster.Release != nil {
		packed.Notes = append(packed.Notes, fmt.Sprintf(`Helm has a record of the release, so "helm uninstall" would delete its objects; `+
			"once the Bundle is Ready, run: kubectl delete secret -n %s -l owner=helm,name=%s", c.Namespace, c.Spec.Helm.Release))
	}
	packed.Bundle.Annotations = labels.Merge(packed.Bundle.Annotations, labels.Set{v1.AnnotationChangeCause: cause})
	h := *c.Spec.Helm
	if o.Secrets != pack.Inline && len(h.Values) > 0 {
		h.Values, h.ValuesFiles = nil, append(slices.Clip(h.ValuesFiles), valuesLeftOut)
	}
	return packed, Origin{Helm: &h, Namespace: c.Namespace, Occasion: o.Occasion}, nil
}

var errRunning = errors.New("the chart is installed already")

// runsAlready reports whether the cluster has one of the chart's workloads.
func (c chart) runsAlready(docs []manifest.Document, cluster pack.Cluster) (bool, error) {
	for _, doc := range docs {
		if doc.GroupVersionKind().Group != appsv1.GroupName || cluster.Live == nil {
			continue
		}
		workload := doc.DeepCopy()
		workload.SetNamespace(cmp.Or(doc.GetNamespace(), c.Namespace))
		if live, err := cluster.Live(workload); live != nil || err != nil {
			return live != nil, err
		}
	}
	return false, nil
}

// hasRunsAhead reports whether a Bundle may have a Job or a Pod that has not succeeded yet.
func hasRunsAhead(b *v1.Bundle) bool {
	return len(b.Status.Resources) == 0 || slices.ContainsFunc(b.Status.Resources, func(r v1.ResourceStatus) bool {
		return (inventory.IsJob(r) || r.Kind == "Pod") && r.State != v1.StateReady
	})
}
