package pack

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-openapi/jsonpointer"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/drift"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// differences returns the path of each field that differs, as the tokens of a JSON pointer.
func differences(a, b any, at []string) (found [][]string) {
	at = slices.Clip(at)
	fieldsA, isMap := a.(map[string]any)
	fieldsB, bothMaps := b.(map[string]any)
	itemsA, _ := a.([]any)
	itemsB, _ := b.([]any)
	switch {
	case isMap && bothMaps:
		for _, key := range sets.List(sets.KeySet(fieldsA).Union(sets.KeySet(fieldsB))) {
			found = append(found, differences(fieldsA[key], fieldsB[key], append(at, key))...)
		}
	case len(itemsA) > 0 && len(itemsA) == len(itemsB):
		for i := range itemsA {
			found = append(found, differences(itemsA[i], itemsB[i], append(at, strconv.Itoa(i)))...)
		}
	case !reflect.DeepEqual(a, b):
		found = [][]string{at}
	}
	return found
}

// pairUp checks that a second render has the same objects. It removes a random suffix from the name of a hook Job or Pod.
func (p *packer) pairUp(again []*object) error {
	if len(again) != len(p.objects) {
		return fmt.Errorf("the chart gives %d objects, and then %d from the same values, so a Bundle cannot know what it owns", len(p.objects), len(again))
	}
	for i, o := range p.objects {
		other, name := again[i], o.GetName()
		for o.runs() && o.id() != other.id() && strings.Contains(name, "-") {
			if name = name[:strings.LastIndex(name, "-")]; strings.HasPrefix(other.GetName(), name+"-") {
				o.SetName(name)
				other.SetName(name)
				o.stage.name = name
			}
		}
		if o.id() != other.id() {
			return fmt.Errorf("the chart draws the name of %s %s at random, so each change would replace the object; give it a fixed name in the values", o.GetKind(), o.GetName())
		}
	}
	return nil
}

// keepDrawn handles the fields that differ in a second render, such as random passwords: each keeps its stored or live value. It returns
// an error if the live object has such a field, unless a rule ignores the field or the object is never updated.
func (p *packer) keepDrawn(again []*object) error {
	var errs []error
	var rules []string
	for i, o := range p.objects {
		drawn := differences(o.Object, again[i].Object, nil)
		if len(drawn) == 0 || p.omits(o) {
			continue
		}
		changing, err := p.keepFields(o, drawn)
		errs = append(errs, err)
		if len(changing) > 0 {
			match := Match{Kind: o.GetKind(), Name: o.GetName(), Namespace: o.GetNamespace()}
			rule, _ := json.Marshal(struct { // Strings marshal.
				Match        Match    `json:"match"`
				IgnoreFields []string `json:"ignoreFields"`
			}{match, changing})
			rules = append(rules, "  - "+strings.NewReplacer(`":`, `": `, `,"`, `, "`).Replace(string(rule)))
		}
	}
	if len(rules) > 0 {
		errs = append(errs, fmt.Errorf("the chart draws these fields anew at each render, which would replace their live values; "+
			"give the chart fixed values, or keep the live ones with these lines in the Recipe's spec.resources:\n%s", strings.Join(rules, "\n")))
	}
	return errors.Join(errs...)
}

// keepFields gives the random fields of one object their earlier values. It returns the JSON pointers of those that still need an ignoreFields rule.
func (p *packer) keepFields(o *object, drawn [][]string) (changing []string, _ error) {
	live, err := p.live(o)
	if err != nil {
		return nil, err
	}
	var current map[string]any
	if live != nil {
		current = live.Object
	}
	stored, createOnly := p.stored(o), o.settings.UpdatePolicy == v1.UpdateCreateOnly || o.settings.UpdatePolicy == "" && o.once
	var fresh []string
	for _, tokens := range drawn {
		path, pointer := drift.Locate(o.Object, tokens), ""
		for _, token := range tokens {
			pointer += "/" + jsonpointer.Escape(token)
		}
		ignored := slices.ContainsFunc(o.settings.IgnoreFields, func(rule string) bool {
			return strings.HasPrefix(pointer+"/", strings.Replace(rule, "/stringData", "/data", 1)+"/")
		})
		switch has := path.Get(current) != nil; {
		case createOnly:
		case has && !ignored:
			changing = append(changing, pointer)
		case !has && ignored && live != nil && (path.Item() == nil || path.Item().Get(current) != nil):
			return nil, fmt.Errorf("%s %s does not have %s yet, and ignoreFields would keep it from being set; take that pointer out for one apply", o.GetKind(), o.GetName(), pointer)
		case !ignored:
			fresh = append(fresh, pointer)
		}
		// The stored value overrides the live one, so that the spec does not change.
		for _, source := range []map[string]any{current, stored} {
			if value := path.Get(source); value != nil {
				path.Set(o.Object, runtime.DeepCopyJSONValue(value))
			}
		}
	}
	if len(fresh) > 0 {
		p.note(o, "has values that the chart draws at random, and they are set once: %s; unless the chart looks them up, the next apply asks you to ignore them", strings.Join(fresh, ", "))
	}
	return changing, nil
}
