package plan

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/kube/podspec"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// keyedLists are the lists of a pod spec in which kubectl and Helm can create two items with one key, and an apply cannot.
var keyedLists = map[string][]string{
	"env":              {"name"},
	"ports":            {"containerPort", "protocol"},
	"imagePullSecrets": {"name"},
	"hostAliases":      {"ip"},
}

// mergeDuplicates drops duplicate items from keyedLists where that does not change the pods' behaviour, and reports the others as errors.
func (r *Resource) mergeDuplicates() {
	path := podspec.Path(r.Kind.GroupKind())
	if path == nil {
		return
	}
	node, _, _ := unstructured.NestedFieldNoCopy(r.template, path...)
	spec, _ := node.(map[string]any)
	at := r.field("spec", "object").Child(path[0], path[1:]...)
	r.mergeLists(spec, at)
	for _, key := range []string{"initContainers", "containers"} {
		containers, _ := spec[key].([]any)
		for i, item := range containers {
			container, _ := item.(map[string]any)
			r.mergeLists(container, at.Child(key).Index(i))
		}
	}
}

func (r *Resource) mergeLists(parent map[string]any, at *field.Path) {
	for _, name := range slices.Sorted(maps.Keys(keyedLists)) {
		items, _ := parent[name].([]any)
		if len(items) < 2 {
			continue
		}
		kept, problem := withoutDuplicates(items, keyedLists[name], name == "env")
		parent[name] = kept
		// An existing CreateOnly object is never applied, so nothing is wrong with it.
		if problem != "" && r.UpdatePolicy != v1.UpdateCreateOnly {
			r.invalid(at.Child(name), "%s has %s; keep one", name, problem)
		}
	}
}

var variable = regexp.MustCompile(`\$\(([^()]*)\)`)

// withoutDuplicates keeps the last item of each key. An earlier item that differs from it is a problem, except
// among environment variables, where the last value wins.
func withoutDuplicates(items []any, keys []string, variables bool) (kept []any, problem string) {
	ids, last := make([]string, len(items)), map[string]int{}
	for i, item := range items {
		fields, _ := item.(map[string]any)
		for _, key := range keys {
			if value, _ := reference.Text(fields[key]); key != "protocol" || value != "TCP" && fields[key] != nil {
				ids[i] = strings.TrimPrefix(ids[i]+"/"+value, "/")
			}
		}
		last[ids[i]] = i
	}
	hidden := sets.New[string]() // the variables whose value so far is a dropped one
	for i, item := range items {
		fields, _ := item.(map[string]any)
		value, _ := fields["value"].(string)
		for _, use := range variable.FindAllStringSubmatch(value, -1) {
			if hidden.Has(use[1]) {
				problem = fmt.Sprintf("%s twice, and %s uses its first value", use[1], ids[i])
			}
		}
		switch {
		case last[ids[i]] == i, ids[i] == "":
			kept = append(kept, item)
			hidden.Delete(ids[i])
		case variables:
			hidden.Insert(ids[i])
		case !reflect.DeepEqual(item, items[last[ids[i]]]):
			problem = fmt.Sprintf("two different items for %s %s, which server-side apply refuses", keys[0], ids[i])
		}
	}
	return kept, problem
}
