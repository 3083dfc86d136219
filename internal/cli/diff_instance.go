package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/cli/manifest"
	"sheaf.dev/sheaf/internal/cli/validate"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/template/crd"
	"sheaf.dev/sheaf/internal/template/expand"
	"sheaf.dev/sheaf/internal/template/rollout"
	"sheaf.dev/sheaf/internal/template/templatec"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// expandFromCluster adds the Bundles of the instances whose templates are in the cluster, each at the revision that it would run.
func expandFromCluster(ctx context.Context, cluster client.Reader, in *input, namespace string) error {
	if !slices.ContainsFunc(in.others, func(doc manifest.Document) bool {
		return !kube.BuiltinGroup(doc.GroupVersionKind().Group)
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
		for _, doc := range slices.Clone(in.others) {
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
			in.direct = append(in.direct, doc)
			in.others = slices.DeleteFunc(in.others, func(other manifest.Document) bool { return other.GroupVersionKind() == doc.GroupVersionKind() })
			in.add(validate.Instance(ctx, doc, crd.AcceptedAPI(&t), r.Template, namespace, in.kinds))
		}
	}
	return nil
}

func revisionFor(ctx context.Context, cluster client.Reader, t *v1.BundleTemplate, rs rollout.Revisions, doc manifest.Document, namespace string) (*rollout.Revision, error) {
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(crd.Kind(crd.AcceptedAPI(t)))
	if err := cluster.Get(ctx, client.ObjectKey{Namespace: cmp.Or(doc.GetNamespace(), namespace), Name: doc.GetName()}, live); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	stored, wanted := rollout.InstanceOf(live), rollout.InstanceOf(&doc.Unstructured)
	wanted.Pin, wanted.Status = cmp.Or(wanted.Pin, stored.Pin), stored.Status
	wanted.Namespace = cmp.Or(wanted.Namespace, namespace)
	settings, _ := rollout.ParseSettings(t.Spec.Rollout) // The template reports an error.
	settings.LabelsOf = func(name string) map[string]string {
		var own corev1.Namespace
		_ = cluster.Get(ctx, client.ObjectKey{Name: name}, &own) // An instance's author may not be allowed to read it.
		return own.Labels
	}
	to, err := rollout.Assign(t, settings, rs, wanted, stored.Status.TemplateRevision)
	if to.IfUnchanged {
		to.Revision = stored.Status.TemplateRevision
	}
	if r := rs[to.Revision]; err == nil && (r == nil || len(r.Errors) > 0) {
		err = fmt.Errorf("revision %d of the template %s is not stored", to.Revision, t.Name)
	}
	return rs[to.Revision], err
}

// nameAsInCluster gives the Bundle of an instance the name that it has in the cluster, or would get there.
func nameAsInCluster(ctx context.Context, cluster client.Client, b *v1.Bundle) error {
	text, name, isInstance := strings.Cut(b.Annotations[v1.AnnotationInstance], "/")
	if !isInstance {
		return nil
	}
	kind, in := schema.ParseGroupKind(text), expand.Instance{Name: name, Bundle: b.Name}
	if mapping, err := cluster.RESTMapper().RESTMapping(kind); err == nil {
		s := subject{cluster, mapping.GroupVersionKind, client.ObjectKey{Namespace: b.Namespace, Name: name}}
		if live := s.object(); cluster.Get(ctx, s.key, live) == nil {
			in = expand.InstanceOf(live)
		}
	}
	var err error
	b.Name, _, err = expand.FindBundle(kind, in, templatec.BundleGetter(ctx, cluster, b.Namespace))
	return err
}
