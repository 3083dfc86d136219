package diff

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/bundle/readiness"
	"sheaf.dev/sheaf/internal/bundle/reference"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// describe gives each change its diff, and drops those that turn out to change nothing.
func (d *dryRun) describe(stored *plan.Plan) (changes []Change, err error) {
	// A field is secret if either the stored spec or the new one puts a Secret's value into it.
	exposed := map[string]sets.Set[string]{}
	for _, r := range slices.Concat(stored.Resources, d.plan.Resources) {
		id := r.Kind.Kind + "/" + r.ObjectName
		exposed[id] = sets.New(r.SecretFields()...).Union(exposed[id])
	}

	// A value may also have come by way of another object, through a reference that is now dropped.
	for _, source := range stored.Resources {
		if len(source.SecretFields()) > 0 {
			for i, depends := range stored.Graph.Reverse().Reach(source.Index) {
				if depends {
					d.tainted.Insert(stored.Resources[i].Name)
				}
			}
		}
	}

	for _, c := range d.changes {
		if c.before == nil && c.after != nil {
			c.after = d.withoutBookkeeping(c.after)
		}
		before, after := forComparison(c.before), forComparison(c.after)
		if c.Action == "" || c.Action == Update && reflect.DeepEqual(before, after) {
			continue
		}
		if c.after != nil {
			if c.Rolls = rolls(c); c.Rolls && c.before != nil && readiness.OnDelete(c.after.Object) {
				replicas, _, _ := unstructured.NestedInt64(c.before.Object, "status", "replicas")
				scheduled, _, _ := unstructured.NestedInt64(c.before.Object, "status", "currentNumberScheduled")
				c.Rolls, c.Notes = false, append(c.Notes, fmt.Sprintf("no pod restarts, because the strategy is OnDelete: all %d keep their template until you delete them", replicas+scheduled))
			}
			fields := exposed[c.Kind+"/"+c.Name]
			mask(before, after, nil, func(at string, value any) bool {
				text, _ := reference.Text(value)
				return fields.Has(at) || digestsSecret(at, text) ||
					(d.tainted.Has(c.Resource) || len(fields) > 0) && !strings.HasPrefix(at, "metadata.name") && d.secrets.Scrub(text) != text
			})
			c.Diff, err = Unified(before, after)
			if err != nil {
				return nil, err
			}
		}
		changes = append(changes, *c)
	}
	return changes, nil
}

// digestsSecret reports whether a field is the config digest of a Secret, which could be used to guess a weak password.
func digestsSecret(at, text string) bool {
	return strings.HasSuffix(at, v1.AnnotationConfigDigest) && strings.Contains(text, `"Secret/`)
}

func rolls(c *Change) bool {
	if gvk := c.after.GroupVersionKind(); gvk.Group != appsv1.GroupName || gvk.Kind == "ReplicaSet" || c.Action == Create {
		return false
	}
	if c.before == nil {
		return true
	}
	before, _, _ := unstructured.NestedFieldNoCopy(c.before.Object, "spec", "template")
	after, _, _ := unstructured.NestedFieldNoCopy(c.after.Object, "spec", "template")
	return !reflect.DeepEqual(before, after)
}

// withoutBookkeeping returns a copy of an object that is to be created, without Sheaf's owner reference, UID label and replicas annotation.
func (d *dryRun) withoutBookkeeping(obj *unstructured.Unstructured) *unstructured.Unstructured {
	obj = obj.DeepCopy()
	obj.SetOwnerReferences(inventory.OtherOwners(d.plan.Bundle, obj))
	if len(obj.GetOwnerReferences()) == 0 {
		obj.SetOwnerReferences(nil)
	}
	unstructured.RemoveNestedField(obj.Object, "metadata", "labels", v1.LabelBundleUID)
	unstructured.RemoveNestedField(obj.Object, "metadata", "annotations", v1.AnnotationReplicas)
	return obj
}

// forComparison returns a copy without what changes on every write, or only repeats the rest.
func forComparison(obj *unstructured.Unstructured) map[string]any {
	if obj == nil {
		return nil
	}
	obj = obj.DeepCopy()
	plan.RemoveServerFields(obj.Object)
	annotations := obj.GetAnnotations()
	for _, key := range []string{corev1.LastAppliedConfigAnnotation, v1.AnnotationBudgetFor} {
		delete(annotations, key)
	}
	if len(annotations) == 0 {
		annotations = nil
	}
	obj.SetAnnotations(annotations)
	return obj.Object
}

// mask hides each value that is secret in either tree. It puts a text in both trees that says only whether the value changes.
func mask(before, after any, at *field.Path, secret func(at string, value any) bool) (maskedBefore, maskedAfter any) {
	if at != nil && (secret(at.String(), before) || secret(at.String(), after)) {
		if reflect.DeepEqual(before, after) {
			return "(secret)", "(secret)"
		}
		return "(secret, old)", "(secret, new)"
	}

	oldFields, _ := before.(map[string]any)
	newFields, _ := after.(map[string]any)
	for key := range sets.KeySet(oldFields).Insert(slices.Collect(maps.Keys(newFields))...) {
		inner, content := secret, at.Child(key)
		// A Secret may also stand inside another object, such as a nested Bundle.
		if (key == "data" || key == "stringData") && (oldFields["kind"] == "Secret" || newFields["kind"] == "Secret") {
			inner = func(at string, value any) bool {
				_, isMap := value.(map[string]any)
				return at != content.String() || value != nil && !isMap
			}
		}
		b, a := mask(oldFields[key], newFields[key], content, inner)
		if oldFields[key] != nil {
			oldFields[key] = b
		}
		if newFields[key] != nil {
			newFields[key] = a
		}
	}

	oldItems, _ := before.([]any)
	newItems, _ := after.([]any)
	for i := range max(len(oldItems), len(newItems)) {
		b, a := slot(oldItems, i), slot(newItems, i)
		*b, *a = mask(*b, *a, at.Index(i), secret)
	}
	return before, after
}

func slot(items []any, i int) *any {
	if i < len(items) {
		return &items[i]
	}
	return new(any)
}

// Unified returns the diff of two objects as YAML. A nil map counts as no text.
func Unified[T any](before, after T) (string, error) {
	var sides [2]string
	for i, obj := range []T{before, after} {
		if fields, isMap := any(obj).(map[string]any); !isMap || fields != nil {
			text, err := yaml.Marshal(obj)
			if err != nil {
				return "", err
			}
			sides[i] = string(text)
		}
	}
	return strings.TrimPrefix(udiff.Unified("", "", sides[0], sides[1]), "--- \n+++ \n"), nil
}
