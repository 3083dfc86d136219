package rollout

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/template/crd"
)

// schemas returns the inputs of the revisions, oldest first.
func (rs Revisions) schemas() (all []*crd.Inputs) {
	for _, number := range slices.Sorted(maps.Keys(rs)) {
		if inputs := rs[number].Inputs; inputs != nil {
			all = append(all, inputs)
		}
	}
	return all
}

// CheckInputs returns an error if an instance sets an input of the newest revision that another revision would ignore.
func (rs Revisions) CheckInputs(in Instance, r *Revision) error {
	schemas := rs.schemas()
	if r == nil || r.Inputs == nil || r.Inputs == schemas[len(schemas)-1] {
		return nil
	}
	served, _ := schemas[len(schemas)-1].Read(in.Inputs) // A cached instance may still have an input that the newest schema has dropped.
	if lacking := r.Inputs.Lacks(served, schemas); lacking != nil {
		return fmt.Errorf("the instance sets %s, and this revision has no such input", lacking)
	}
	return nil
}

// KeptDefaults says, for each default that a revision has changed or dropped, how many instances still have it.
func (rs Revisions) KeptDefaults(r *Revision, instances []Instance) (notes []string) {
	var defaults []crd.Default
	for _, earlier := range rs.schemas() {
		for _, d := range r.Inputs.Replaced(earlier) {
			if !slices.ContainsFunc(defaults, func(known crd.Default) bool { return reflect.DeepEqual(d, known) }) {
				defaults = append(defaults, d)
			}
		}
	}
	for _, d := range defaults {
		var keeping []string
		for _, in := range instances {
			if value, _, _ := unstructured.NestedFieldNoCopy(in.Inputs, d.Path...); reflect.DeepEqual(value, d.Value) {
				keeping = append(keeping, in.Key().String())
			}
		}
		if value, _ := json.Marshal(d.Value); len(keeping) > 0 { // It is a JSON value.
			notes = append(notes, fmt.Sprintf("%d of %d instances, such as %s, keep the old default %.60s of spec.%s, because the API server has stored it in them. "+
				"Remove it from those that should follow the template. To change a default by rollout, leave it out of the schema, and write inputs.?%s.orValue(...)",
				len(keeping), len(instances), keeping[0], value, strings.Join(d.Path, "."), strings.Join(d.Path, ".?")))
		}
	}
	return notes
}
