package pack

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/installer"
	"sheaf.dev/sheaf/internal/bundle/label"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/cli/manifest"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/kube/podspec"
	"sheaf.dev/sheaf/internal/template/crd"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// object is a manifest that is to be packed.
type object struct {
	manifest.Document
	kind  schema.GroupKind
	stage stage
	// hook says that the object was a hook. once says that the hook was for the first installation only.
	hook, once bool
	// deletion lists its hook-delete-policy. succeeded says that Helm has already run this hook with the same pod spec and configuration.
	deletion  []string
	succeeded bool
	// settings are the fields that the matching Rules set on its resource.
	settings v1.Resource
	// beside says that the object is kept out of the Bundle: it is printed separately, or omitted.
	beside bool
	// resource and clusterScoped are exact if the kind is built in, its CRD is packed or the cluster serves it. Otherwise they are a guess.
	resource      string
	clusterScoped bool
}

func (o *object) is(kinds ...string) bool { return slices.Contains(kinds, o.kind.String()) }
func (o *object) isWorkload() bool        { return podspec.Path(o.kind) != nil }
func (o *object) isCRD() bool             { return o.is("CustomResourceDefinition.apiextensions.k8s.io") }

func (o *object) text(path ...string) string { return stringAt(o.Object, path...) }

func (o *object) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: o.kind.Group, Resource: o.resource}
}

// defines returns the kind that a CRD defines.
func (o *object) defines() schema.GroupKind {
	return schema.GroupKind{Group: o.text("spec", "group"), Kind: o.text("spec", "names", "kind")}
}

func stringAt(obj map[string]any, path ...string) string {
	text, _, _ := unstructured.NestedString(obj, path...)
	return text
}

// mapsAt returns the maps in a list.
func mapsAt(obj map[string]any, path ...string) (all []map[string]any) {
	list, _, _ := unstructured.NestedFieldNoCopy(obj, path...)
	items, _ := list.([]any)
	for _, item := range items {
		if fields, isMap := item.(map[string]any); isMap {
			all = append(all, fields)
		}
	}
	return all
}

// clusterScopedKinds are the built-in kinds that have no namespace, apart from those whose names begin with Cluster.
var clusterScopedKinds = sets.New(strings.Fields(`APIService CSIDriver CSINode CertificateSigningRequest CustomResourceDefinition DeviceClass FlowSchema
	GatewayClass IPAddress IngressClass MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Namespace Node PersistentVolume
	PodSecurityPolicy PriorityClass PriorityLevelConfiguration ResourceSlice RuntimeClass ServiceCIDR StorageClass ValidatingAdmissionPolicy
	ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttachment VolumeAttributesClass VolumeSnapshotClass`)...)

// locate sets each object's resource name and scope, and clears the namespace of a cluster-scoped object.
func locate(objects []*object, mapper meta.RESTMapper) {
	crds := map[schema.GroupKind]*object{}
	for _, o := range objects {
		if o.isCRD() {
			crds[o.defines()] = o
		}
	}
	for _, o := range objects {
		name := o.kind.Kind
		o.resource = crd.Resource(v1.TemplateAPI{Kind: name}).Resource
		o.clusterScoped = (clusterScopedKinds.Has(name) || strings.HasPrefix(name, "Cluster") && name != "Cluster") && (kube.BuiltinGroup(o.kind.Group) || o.GetNamespace() == "")
		if definition := crds[o.kind]; definition != nil {
			o.resource, o.clusterScoped = definition.text("spec", "names", "plural"), definition.text("spec", "scope") == "Cluster"
		} else if mapper != nil {
			if mapping, err := mapper.RESTMapping(o.kind); err == nil {
				o.resource, o.clusterScoped = mapping.Resource.Resource, mapping.Scope.Name() == meta.RESTScopeNameRoot
			}
		}
		if o.clusterScoped {
			o.SetNamespace("")
		}
	}
}

// tidy drops what belongs to the server or to the tool that made the object.
func (o *object) tidy(home string, keepManagedBy bool) {
	plan.RemoveServerFields(o.Object)
	// A null would claim the field for whoever applies the object.
	if o.is("Secret") || o.isCRD() {
		maps.DeleteFunc(o.Object, func(_ string, value any) bool { return value == nil })
	}
	if o.GetNamespace() == home {
		o.SetNamespace("")
	}
	for field, keys := range map[string][]string{
		"annotations": slices.Concat(installer.TrackingAnnotations, orderAnnotations, []string{corev1.LastAppliedConfigAnnotation}),
		"labels":      installer.TrackingLabels,
	} {
		for _, key := range keys {
			unstructured.RemoveNestedField(o.Object, "metadata", field, key)
		}
	}
	if o.GetLabels()[label.ManagedBy] == "Helm" && !keepManagedBy {
		unstructured.RemoveNestedField(o.Object, "metadata", "labels", label.ManagedBy)
	}
	for _, field := range []string{"annotations", "labels"} {
		if entries, _, err := unstructured.NestedMap(o.Object, "metadata", field); err == nil && len(entries) == 0 {
			unstructured.RemoveNestedField(o.Object, "metadata", field)
		}
	}
}

// selectsByManager reports whether an object may select others by the label app.kubernetes.io/managed-by.
// Selectors of pods do not count, because the labels of pods are never removed.
func (o *object) selectsByManager() bool {
	return !o.isWorkload() && !o.isCRD() && !o.is("Service", "PodDisruptionBudget.policy") && mentionsInSelector(o.Object, false)
}

func mentionsInSelector(node any, inSelector bool) bool {
	switch node := node.(type) {
	case string:
		return inSelector && strings.Contains(node, label.ManagedBy)
	case []any:
		return slices.ContainsFunc(node, func(item any) bool { return mentionsInSelector(item, inSelector) })
	case map[string]any:
		for key, value := range node {
			if inSelector && key == label.ManagedBy || mentionsInSelector(value, inSelector || strings.Contains(strings.ToLower(key), "selector")) {
				return true
			}
		}
	}
	return false
}
