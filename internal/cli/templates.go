package cli

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/template/crd"
	"sheaf.dev/sheaf/internal/template/rollout"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// storedRevisions returns a template's revisions by number.
func storedRevisions(ctx context.Context, cluster client.Reader, t *v1.BundleTemplate) (map[int64]*v1.BundleTemplateRevision, error) {
	var all v1.BundleTemplateRevisionList
	err := cluster.List(ctx, &all)
	stored := map[int64]*v1.BundleTemplateRevision{}
	for i := range all.Items {
		if rollout.Belongs(&all.Items[i], t) {
			stored[all.Items[i].Revision] = &all.Items[i]
		}
	}
	return stored, err
}

// loadRevisions is storedRevisions, compiled.
func loadRevisions(ctx context.Context, cluster client.Reader, t *v1.BundleTemplate) (rollout.Revisions, error) {
	stored, err := storedRevisions(ctx, cluster, t)
	rs := rollout.Revisions{}
	for number, r := range stored {
		rs[number] = rollout.Load(r)
	}
	return rs, err
}

// loadSettings reads the labels of namespaces if a rollout selects by them. A template or its validation reports a mistake in the rollout.
func loadSettings(ctx context.Context, cluster client.Reader, r v1.Rollout) (rollout.Settings, error) {
	settings, _ := rollout.ParseSettings(r)
	if !settings.ByNamespace {
		return settings, nil
	}
	var namespaces corev1.NamespaceList
	err := cluster.List(ctx, &namespaces)
	labels := map[string]map[string]string{}
	for _, namespace := range namespaces.Items {
		labels[namespace.Name] = namespace.Labels
	}
	settings.LabelsOf = func(namespace string) map[string]string { return labels[namespace] }
	return settings, err
}

func listInstances(ctx context.Context, cluster client.Reader, t *v1.BundleTemplate) (instances []rollout.Instance, _ error) {
	var definition apiextv1.CustomResourceDefinition
	name := crd.Resource(t.Spec.API).GroupResource().String()
	switch err := cluster.Get(ctx, client.ObjectKey{Name: name}, &definition); {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err == nil && definition.Annotations[v1.AnnotationTemplate] != t.Name:
		return nil, fmt.Errorf("it would stall, because CustomResourceDefinition %s exists and is not this template's", name)
	}
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(crd.Kind(crd.AcceptedAPI(t)))
	if err := cluster.List(ctx, &list); err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	for i := range list.Items {
		instances = append(instances, rollout.InstanceOf(&list.Items[i]))
	}
	rollout.Sort(instances)
	return instances, nil
}
