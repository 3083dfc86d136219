package pack

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Rule sets fields of the resources whose objects match. Lists from several rules are concatenated. For other fields, the last rule wins.
type Rule struct {
	Match       Match `json:"match"`
	v1.Resource `json:",inline"`
	// At says where the rule is written.
	At string `json:"-"`
}

// Match selects objects. Each field is a pattern as in a shell, and an empty one matches all.
type Match struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	Name       string `json:"name,omitempty"`
	Namespace  string `json:"namespace,omitempty"`
}

func (m Match) matches(o *object, home string) (bool, error) {
	all := true
	for _, pair := range [][2]string{{m.APIVersion, o.GetAPIVersion()}, {m.Kind, o.GetKind()}, {m.Name, o.GetName()}, {m.Namespace, cmp.Or(o.GetNamespace(), home)}} {
		matches, err := path.Match(pair[0], pair[1])
		if err != nil {
			return false, fmt.Errorf("%q: %w", pair[0], err)
		}
		all = all && (matches || pair[0] == "")
	}
	return all, nil
}

// applyRules applies the Rules, and returns an error for each that matches no object. An object that is left out
// counts as a match, so that the same rules work for an installation and for its upgrades.
func (p *packer) applyRules(objects []*object) error {
	var errs []error
	for _, rule := range p.Rules {
		matched := false
		for _, o := range objects {
			matches, err := rule.Match.matches(o, p.Namespace)
			if err != nil {
				return fmt.Errorf("%s: match: %w", rule.At, err)
			} else if matches {
				o.settings, matched = overlay(o.settings, rule.Resource), true
			}
		}
		if !matched {
			match, _ := json.Marshal(rule.Match) // Strings marshal.
			errs = append(errs, fmt.Errorf("%s: no object matches %s", rule.At, match))
		}
	}
	for _, o := range objects {
		for _, generated := range o.settings.Generate {
			unstructured.RemoveNestedField(o.Object, "data", generated.Key)
			unstructured.RemoveNestedField(o.Object, "stringData", generated.Key)
		}
	}
	return errors.Join(errs...)
}

// overlay returns a resource with the fields that another sets.
func overlay(r, top v1.Resource) v1.Resource {
	top.Name, top.References, top.IgnoreFields = cmp.Or(top.Name, r.Name), slices.Concat(r.References, top.References), slices.Concat(r.IgnoreFields, top.IgnoreFields)
	top.Generate, top.Replaces = slices.Concat(r.Generate, top.Generate), slices.Concat(r.Replaces, top.Replaces)
	r = *r.DeepCopy()
	data, _ := json.Marshal(top) // API types marshal, and the result decodes.
	_ = json.Unmarshal(data, &r)
	return r
}
