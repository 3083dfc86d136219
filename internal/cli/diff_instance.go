package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/cli/manifest"
	"sheaf.dev/sheaf/internal/cli/validate"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/template/crd"
	"sheaf.dev/sheaf/internal/template/rollout"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// expandFromCluster adds the Bundles of the instances whose templates are in the cluster, each at the revision that it would run.
func expandFromCluster(ctx context.Context, cluster client.Reader, in *input, namespace string) error {
	if !slices.ContainsFunc(in.others, func(doc manifest.Document) bool {
		return !kube.BuiltinGroup(doc.GroupVersionKind().Group) && !validate.IsTemplate(doc)
	}) {
		return nil
	}
	var templates v1.BundleTemplateList
	if err := cluster.List(ctx, &templates); meta.IsNoMatchError(err) || apierrors.IsForbidden(err) {
		return nil
	} else if err != nil {
		return err
	}
	for _, t := range templates.Items {
		load := sync.OnceValues(func() (rollout.Revisions, error) { return loadRevisions(ctx, cluster, &t) })
		for _, doc := range in.others {
			if doc.GroupVersionKind().GroupKind() != crd.Kind(t.Spec.API).GroupKind() || t.Status.Revision == 0 {
				continue
			}
			rs, err := load()
			if err != nil {
				return err
			}
			r, err := revisionFor(ctx, cluster, &t, rs, doc, namespace)
			if err != nil {
				return fmt.Errorf("%s: %w", doc.At(""), err)
			}
			in.add(validate.Instance(ctx, doc, t.Spec.API, r.Template, namespace))
		}
	}
	return nil
}

func revisionFor(ctx context.Context, cluster client.Reader, t *v1.BundleTemplate, rs rollout.Revisions, doc manifest.Document, namespace string) (*rollout.Revision, error) {
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(crd.Kind(t.Spec.API))
	if err := cluster.Get(ctx, client.ObjectKey{Namespace: cmp.Or(doc.GetNamespace(), namespace), Name: doc.GetName()}, live); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	stored, wanted := rollout.InstanceOf(live), rollout.InstanceOf(&doc.Unstructured)
	wanted.Pin, wanted.Status = cmp.Or(wanted.Pin, stored.Pin), stored.Status
	settings, _ := rollout.ParseSettings(t.Spec.Rollout) // The template reports an error.
	to, err := rollout.Assign(t, settings, rs, wanted, stored.Status.TemplateRevision)
	if to.IfUnchanged {
		to.Revision = stored.Status.TemplateRevision
	}
	if r := rs[to.Revision]; err == nil && (r == nil || len(r.Errors) > 0) {
		err = fmt.Errorf("revision %d of the template %s is not stored", to.Revision, t.Name)
	}
	return rs[to.Revision], err
}
