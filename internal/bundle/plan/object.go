package plan

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"

	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// serverFields are what a manifest saved from a cluster contains, and no client may set.
var serverFields = [][]string{
	{"status"},
	{"metadata", "uid"},
	{"metadata", "resourceVersion"},
	{"metadata", "generation"},
	{"metadata", "creationTimestamp"},
	{"metadata", "deletionTimestamp"},
	{"metadata", "deletionGracePeriodSeconds"},
	{"metadata", "managedFields"},
	{"metadata", "selfLink"},
	{"metadata", "annotations", v1.AnnotationDigest},
	{"metadata", "annotations", v1.AnnotationRevision},
	{"metadata", "annotations", v1.AnnotationAdoptedTemplate},
	{"metadata", "annotations", v1.AnnotationConfigDigest},
	{"metadata", "annotations", v1.AnnotationDeclaredAgain},
	{"metadata", "annotations", v1.AnnotationOwner},
	{"metadata", "annotations", v1.AnnotationAncestors},
	{"metadata", "annotations", annotationDeploymentRevision},
	{"metadata", "annotations", appsv1.DeprecatedTemplateGeneration},
	{"metadata", "annotations", "autoscaling.alpha.kubernetes.io/conditions"},
	{"metadata", "annotations", "autoscaling.alpha.kubernetes.io/current-metrics"},
}

const annotationDeploymentRevision = "deployment.kubernetes.io/revision"

// RemoveServerFields removes from a manifest what only the server, or Sheaf, may set.
func RemoveServerFields(manifest map[string]any) {
	for _, path := range serverFields {
		unstructured.RemoveNestedField(manifest, path...)
	}
}

// parseObject reads the manifest and its identity.
func (r *Resource) parseObject() {
	at := r.field("spec", "object")
	readable := false
	switch ref, object := r.Spec.Reference, r.Spec.Object; {
	case ref != nil && object == nil:
		at = r.field("spec", "reference")
		r.template = map[string]any{"apiVersion": ref.APIVersion, "kind": ref.Kind, "metadata": map[string]any{"name": ref.Name, "namespace": ref.Namespace}}
		readable = true
	case ref == nil && object != nil:
		readable = json.Unmarshal(object.Raw, &r.template) == nil
	}
	if !readable {
		r.invalid(r.field("spec"), "it needs a manifest under spec.object, or a spec.reference, and not both")
		return
	}
	RemoveServerFields(r.template)
	// The identity is read even if the manifest exceeds the limits, so that a Retain which this spec adds still applies.
	withinLimits := r.checkNesting(at, r.template)
	if !withinLimits {
		defer func() { r.template = nil }()
	}

	valid := true
	literal := func(required bool, check func(string) []string, path ...string) string {
		value, _, _ := unstructured.NestedFieldNoCopy(r.template, path...)
		text, isText := value.(string)
		var problem string
		switch {
		case value != nil && !isText:
			problem = "must be a string; quote it"
		case text == "" && required:
			problem = "is missing"
		case strings.Contains(text, "!{"):
			problem = "must be literal, so that what the Bundle owns is known beforehand"
		case text != "":
			problem = strings.Join(check(text), "; ")
		}
		if problem != "" {
			valid = false
			r.invalid(at.Child(path[0], path[1:]...), "the object's %s %s", strings.Join(path, "."), problem)
		}
		return text
	}
	apiVersion := literal(true, checkAPIVersion, "apiVersion")
	kind := literal(true, content.IsPathSegmentName, "kind")
	name := literal(true, checkName, "metadata", "name")
	namespace := literal(false, checkNamespace, "metadata", "namespace")
	if valid {
		r.identify(schema.FromAPIVersionAndKind(apiVersion, kind), namespace, name)
	}
}

func (r *Resource) identify(kind schema.GroupVersionKind, namespace, name string) {
	b := r.plan.Bundle
	if namespace == b.Namespace {
		namespace = ""
	}
	if kind.GroupKind() == v1.BundleKind.GroupKind() && namespace == "" && name == b.Name {
		r.invalid(r.field("spec"), "its object is this Bundle itself")
		return
	}
	r.Kind, r.Namespace, r.ObjectName = kind, namespace, name
}

// NestedSpec returns the spec of a resource that declares a Bundle, if it can be read before its references are filled in.
func (r *Resource) NestedSpec() (spec v1.BundleSpec, ok bool) {
	var nested v1.Bundle
	ok = r.Kind.GroupKind() == v1.BundleKind.GroupKind() && r.template != nil && !r.External() && json.Unmarshal(r.Spec.Object.Raw, &nested) == nil
	return nested.Spec, ok
}

func checkAPIVersion(text string) []string {
	if gv, err := schema.ParseGroupVersion(text); err != nil || gv.Version == "" {
		return []string{"must be a version or group/version"}
	}
	return nil
}

func checkName(text string) []string {
	if len(text) > validation.DNS1123SubdomainMaxLength {
		return []string{validation.MaxLenError(validation.DNS1123SubdomainMaxLength)}
	}
	return content.IsPathSegmentName(text)
}

func checkNamespace(text string) []string {
	if len(validation.IsDNS1123Label(text)) > 0 {
		return []string{"is not a valid name for a namespace"}
	}
	return nil
}

// CheckDuplicates adds an error for each object that is declared twice. It is
// separate from Compile because identity depends on scope, which the cluster knows.
func (p *Plan) CheckDuplicates(keyOf func(v1.ResourceStatus) kube.Key) {
	first := map[kube.Key]*Resource{}
	for _, r := range p.Resources {
		if r.ObjectName == "" {
			continue
		}
		key := keyOf(r.Record())
		if other := first[key]; other != nil && (!other.External() || !r.External()) {
			r.invalid(r.field("spec"), "%s %s is declared twice: resource %q has it too; keep one", r.Kind.Kind, r.ObjectName, other.Name)
			continue
		}
		first[key] = r
	}
}
