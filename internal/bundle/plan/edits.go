package plan

import (
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// lastingEdits are the fields that stay under manualEdits: Revert, as JSON pointers.
var lastingEdits = [][]string{
	{"spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"},
	{"metadata", "annotations", annotationDeploymentRevision},
	{"metadata", "annotations", appsv1.DeprecatedTemplateGeneration},
}

// manualEdits picks the extras that people have added, except those that another rule leaves to them.
func (r *Resource) manualEdits(f Facts, extras []*drift.Extra) []*drift.Extra {
	exempt := slices.Concat(lastingEdits, r.ignored)
	if f.Kind.Replicas != nil {
		exempt = append(exempt, f.Kind.Replicas)
	}
	for _, key := range r.generatedKeys(f.Record, f.Live) {
		exempt = append(exempt, []string{"data", key})
	}
	return slices.DeleteFunc(slices.Clone(extras), func(e *drift.Extra) bool {
		keys := e.Path.Keys()
		ours := keys[0] == "metadata" && strings.HasPrefix(keys[len(keys)-1], v1.GroupVersion.Group+"/")
		return !e.ByPerson || ours || slices.ContainsFunc(exempt, e.Path.Overlaps)
	})
}

// findManualEdits returns the manual edits of a live object, which may be nil. It is quick if no person has touched it.
func (r *Resource) findManualEdits(f Facts, live, wanted *unstructured.Unstructured) []*drift.Extra {
	if live == nil || r.UpdatePolicy == v1.UpdateCreateOnly || !drift.EditedByPerson(live) {
		return nil
	}
	return r.manualEdits(f, drift.Extras(live, wanted))
}

func (r *Resource) reverts() bool { return r.plan.Bundle.Spec.ManualEdits == v1.ManualEditsRevert }

// noteManualEdits lists the edits in the record, except those of the metadata.
func (o *Outcome) noteManualEdits(edits []*drift.Extra) {
	named := slices.DeleteFunc(slices.Clone(edits), func(e *drift.Extra) bool { return e.Path.Keys()[0] == "metadata" })
	o.Record.ManualEdits = verdict.Shorten(o.Secrets.Scrub(drift.DescribeExtras(named)), verdict.MaxMessage)
}

// Edit returns what a repair undoes.
func (w *Write) Edit(live *unstructured.Unstructured) drift.Edit {
	edit, found := drift.FindEdit(w.Object, live)
	switch {
	case found:
		return edit
	case len(w.Removes) > 0 && len(w.Removes[0].Managers) > 0:
		return drift.Edit{Manager: w.Removes[0].Managers[0], Field: w.Removes[0].Field}
	}
	if edit, found := drift.UntracedEdit(drift.Deviations(live, w.declared, w.masked...)); found {
		return edit
	}
	return drift.Edit{Field: "a declared field", Untraced: true}
}

// Merged returns the object as the write would leave it, before the server's defaults, if the write also removed the extras in more.
func (w *Write) Merged(more ...*drift.Extra) *unstructured.Unstructured {
	return drift.Merge(w.Object, w.Extras, slices.Concat(w.Removes, more))
}

// Emptied returns live without the content of each map and list that the write empties, or nil if there is none.
// An apply that removes all the content of one turns it into null.
func (w *Write) Emptied(live *unstructured.Unstructured) (emptied *unstructured.Unstructured) {
	var merged *unstructured.Unstructured
	for _, e := range w.Extras {
		path, empty := e.Path[:len(e.Path)-1], any(map[string]any{})
		if e.Item {
			path, empty = e.Path, []any{}
		}
		goes := e.Dropped || slices.Contains(w.Removes, e)
		if !goes || len(path) == 0 || path.Keys()[0] == "metadata" || !reflect.DeepEqual(path.Get(w.Object.Object), empty) {
			continue
		}
		if merged == nil {
			merged = w.Merged()
		}
		// Others may keep some content in it.
		if !reflect.DeepEqual(path.Get(merged.Object), empty) {
			continue
		}
		if emptied == nil {
			emptied = live.DeepCopy()
		}
		path.Set(emptied.Object, empty)
	}
	return emptied
}

// Fresh returns the wanted object as it would be created.
func (w *Write) Fresh() *unstructured.Unstructured {
	fresh := w.Object.DeepCopy()
	RemoveServerFields(fresh.Object)
	return fresh
}

// Vanishing returns the fields that the write removes, and that the server could put back.
func (w *Write) Vanishing() []*drift.Extra {
	isService := w.Object.GroupVersionKind().GroupKind() == serviceKind
	return slices.DeleteFunc(slices.Clone(w.Extras), func(e *drift.Extra) bool {
		keys := e.Path.Keys()
		return !e.Dropped && !slices.Contains(w.Removes, e) || e.Item || slices.Contains(keys, "metadata") || keys[0] == "data" ||
			isService && slices.Contains(allocated, keys[len(keys)-1]) && e.Value != corev1.ClusterIPNone
	})
}

// Holding returns those of the fields that an object has, with the same value.
func Holding(obj *unstructured.Unstructured, fields []*drift.Extra) []*drift.Extra {
	return slices.DeleteFunc(slices.Clone(fields), func(e *drift.Extra) bool { return !reflect.DeepEqual(e.Path.Get(obj.Object), e.Value) })
}

// ResolveCollision adds the colliding extras to w.Removes. If a controller manages one of them, it returns a FieldConflict instead.
func (w *Write) ResolveCollision(collision []*drift.Extra, refusal error) verdict.Verdict {
	for _, e := range collision {
		controller := slices.IndexFunc(e.Managers, func(manager string) bool { return !w.Adopts || !drift.IsInstaller(manager) })
		if !e.ByPerson && controller >= 0 {
			return verdict.Error(v1.ReasonFieldConflict, "%s has set %s, which cannot stand beside what the Bundle declares: %v; remove that field, or change the Bundle",
				e.Managers[controller], e.Field, refusal)
		}
	}
	w.Removes = append(w.Removes, collision...)
	return verdict.Verdict{}
}
