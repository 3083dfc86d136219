package plan

import (
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"sheaf.dev/sheaf/internal/bundle/drift"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// preserved are the fields that others may change. Leaving a field out of an apply
// would reset it, so they are sent with their live values.
type preserved struct {
	// ignored are left out of both digests.
	ignored []drift.Path
	// replicas is set if the object declares a count that /scale can change.
	replicas drift.Path
	// scaled says that the live count is kept. edited says that it was changed in some other way.
	scaled, edited bool
}

// preserve finds the preserved fields of wanted, and annotates it with its declared replica count.
func (r *Resource) preserve(f Facts, o Outcome, wanted *unstructured.Unstructured) preserved {
	var p preserved
	for _, tokens := range r.ignored {
		if path := drift.Locate(wanted.Object, tokens); path != nil {
			p.ignored = append(p.ignored, path)
		}
	}
	path := drift.Locate(wanted.Object, f.Kind.Replicas)
	if path == nil {
		return p
	}
	if path.Get(p.strip(wanted)) == nil {
		// Users remove the replica count to leave it to an autoscaler. The live count is kept, or the server would reset it to one.
		if f.Live != nil && drift.Manages(f.Live, path) {
			p.ignored = append(p.ignored, path)
		}
		return p
	}

	p.replicas = path
	declared := fmt.Sprint(path.Get(wanted.Object))
	annotate(wanted, v1.AnnotationReplicas, declared)
	if f.Live == nil {
		return p
	}
	last, noted := f.Live.GetAnnotations()[v1.AnnotationReplicas]
	managed := drift.Manages(f.Live, path)
	// Servers before 1.22 keep no record of /scale: the count changes, and Sheaf stays its manager.
	// On 1.24, scaling a custom kind leaves the count with no field manager.
	untraced := managed || f.Kind.CRD != "" && drift.Unowned(f.Live, path)
	// Scaling to zero leaves no field manager on any server.
	traced := drift.Scaled(f.Live, path) || path.Get(f.Live.Object) == int64(0) && drift.Unowned(f.Live, path)
	// The annotation is also absent where the last spec had no count, and then the count has changed.
	unknown := !noted && (o.Record.Tracking.Digest != "" || drift.Fields(f.Live) == "")
	// An object that already has the annotation when it is adopted comes from a backup, which keeps no record of /scale either.
	p.scaled = (last == declared || unknown) && traced || last == declared && (untraced || o.Live == nil)
	p.edited = !p.scaled && !managed
	return p
}

// injectAnnotations ask a controller to write its CA bundle into the object.
var injectAnnotations = []string{
	"cert-manager.io/inject-ca-from", "cert-manager.io/inject-ca-from-secret", "cert-manager.io/inject-apiserver-ca", "service.beta.openshift.io/inject-cabundle",
}

// injectedFields returns the placeholders of a manifest that an injector will overwrite, as JSON pointers.
func injectedFields(manifest map[string]any) [][]string {
	if !slices.ContainsFunc(injectAnnotations, func(key string) bool {
		value := drift.Field("metadata", "annotations", key).Get(manifest)
		return value != nil && value != "false"
	}) {
		return nil
	}
	pointers := [][]string{{"spec", "caBundle"}, {"spec", "conversion", "webhook", "clientConfig", "caBundle"}, {"data", "service-ca.crt"}}
	webhooks, _ := manifest["webhooks"].([]any)
	for i := range webhooks {
		pointers = append(pointers, []string{"webhooks", strconv.Itoa(i), "clientConfig", "caBundle"})
	}
	return slices.DeleteFunc(pointers, func(tokens []string) bool {
		path := drift.Locate(manifest, tokens)
		return path == nil || path.Get(manifest) == nil
	})
}

// strip returns the object without its ignored fields.
func (p preserved) strip(obj *unstructured.Unstructured) map[string]any {
	if len(p.ignored) == 0 {
		return obj.Object
	}
	fields := obj.DeepCopy().Object
	for _, path := range p.ignored {
		path.Set(fields, nil)
	}
	return fields
}

// masked are the fields for which a change of manager is not drift in itself.
func (p preserved) masked() []drift.Path {
	if p.replicas == nil {
		return p.ignored
	}
	return append([]drift.Path{p.replicas}, p.ignored...)
}

// keep copies the live values into wanted. A list item that is new is created whole.
func (p preserved) keep(wanted, live *unstructured.Unstructured) {
	kept := p.ignored
	if p.scaled {
		kept = p.masked()
	}
	for _, path := range kept {
		if item := path.Item(); item == nil || item.Get(live.Object) != nil {
			path.Set(wanted.Object, runtime.DeepCopyJSONValue(path.Get(live.Object)))
		}
	}
}

func annotate(obj *unstructured.Unstructured, key, value string) {
	_ = unstructured.SetNestedField(obj.Object, value, "metadata", "annotations", key) // labelAndOwn reports a wrong shape.
}
