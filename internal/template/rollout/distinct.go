package rollout

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/drift"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Signature is the same for instances that a revision changes alike, apart from their own names.
type Signature struct {
	// Fields identifies the fields that change, and Values also what they become.
	Fields, Values string
}

// Signature identifies what an effect changes.
func (e Effect) Signature(in Instance) Signature {
	d := differences{sets.New[string](), sets.New[string](), in}
	earlier := map[string]*v1.Resource{}
	for i, r := range e.Before.Resources {
		earlier[r.Name] = &e.Before.Resources[i]
	}
	for i, r := range e.After.Resources {
		d.add(earlier[r.Name], &e.After.Resources[i])
		delete(earlier, r.Name)
	}
	for _, r := range earlier {
		d.add(r, nil)
	}
	e.Before.Resources, e.After.Resources = nil, nil
	d.add(e.Before, e.After)
	return Signature{drift.Digest(sets.List(d.fields)), drift.Digest(sets.List(d.values))}
}

// differences are sets, because the items of a loop repeat the same fields.
type differences struct {
	fields, values sets.Set[string]
	in             Instance
}

func (d differences) add(before, after any) {
	if reflect.DeepEqual(before, after) {
		return
	}
	var trees [2]any
	kind := ""
	for i, side := range []any{before, after} {
		data, _ := json.Marshal(side) // API types marshal, and the result decodes.
		_ = json.Unmarshal(data, &trees[i])
		if found := drift.Field("spec", "object", "kind").Get(fieldsOf(trees[i])); found != nil {
			kind = fmt.Sprint(found)
		}
	}
	d.compare(kind, trees[0], trees[1])
}

func fieldsOf(value any) map[string]any { fields, _ := value.(map[string]any); return fields }

func (d differences) compare(path string, before, after any) {
	if reflect.DeepEqual(before, after) {
		return
	}
	old, _ := before.([]any)
	switch now, isList := after.([]any); {
	case fieldsOf(after) != nil && fieldsOf(before) != nil:
		for key := range sets.KeySet(fieldsOf(before)).Union(sets.KeySet(fieldsOf(after))) {
			d.compare(path+"."+key, fieldsOf(before)[key], fieldsOf(after)[key])
		}
	case isList && len(old) == len(now):
		for i := range now {
			d.compare(path, old[i], now[i])
		}
	default:
		data, _ := json.Marshal(after) // It was decoded from JSON.
		d.fields.Insert(fmt.Sprint(path, before == nil, after == nil))
		d.values.Insert(path + strings.NewReplacer(d.in.Name, "", d.in.Namespace, "").Replace(string(data)))
	}
}

// Limits of the changes that one rehearsal sends to the API server.
const (
	// mostDistinct limits the changes that differ in their fields, and mostVariants those that differ only in their values.
	mostDistinct, mostVariants = 100, 20
)

// Changing is an instance that a revision would change.
type Changing struct {
	Instance
	Signature Signature
}

// Representatives returns one instance for each distinct change, a Ready one if there is any, and counts the changes that exceed the limit.
func Representatives(all []Changing) (picked []Instance, omitted int32) {
	var ready, unready []Changing
	for _, c := range all {
		if c.Works() {
			ready = append(ready, c)
		} else {
			unready = append(unready, c)
		}
	}
	var variants []Instance
	fields, values := sets.New[string](), sets.New[Signature]()
	for _, c := range slices.Concat(ready, unready) {
		switch {
		case !fields.Has(c.Signature.Fields) && len(picked) < mostDistinct:
			picked = append(picked, c.Instance)
		case !fields.Has(c.Signature.Fields):
			omitted++
		case !values.Has(c.Signature) && len(variants) < mostVariants:
			variants = append(variants, c.Instance)
		}
		fields.Insert(c.Signature.Fields)
		values.Insert(c.Signature)
	}
	return append(picked, variants...), omitted
}
