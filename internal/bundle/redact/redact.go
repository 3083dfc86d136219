// Package redact keeps the content of Secrets out of text that others wrote:
// a server's errors and an object's conditions.
package redact

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/kube"
)

// mask stands in for a secret value.
const mask = "[redacted]"

// shortest is the minimum length of a value that is masked wherever it appears. A shorter value is masked only
// in quotes. Otherwise parts of ordinary words would be masked, and a reader could infer the value from them.
const shortest = 4

// Secrets is a set of secret values. Its zero value is empty.
type Secrets struct{ groups sets.Set[*group] }

// group is the values of one Add. Sets share it, so a large Secret is not copied for each of its dependents.
type group struct {
	// forms returns each way in which a value may be written.
	forms func() []string
}

// In returns the data of an object, which may be nil, if it is a Secret.
func In(obj *unstructured.Unstructured) (s Secrets) {
	if kube.IsSecret(obj) {
		s.Add(obj.Object["data"])
	}
	return s
}

// Add adds every scalar in a JSON value.
func (s *Secrets) Add(value any) {
	if values := scalars(value, nil); len(values) > 0 {
		s.Merge(Secrets{sets.New(&group{sync.OnceValue(func() []string { return formsOf(values) })})})
	}
}

func scalars(value any, found []string) []string {
	switch value := value.(type) {
	case map[string]any:
		for _, v := range value {
			found = scalars(v, found)
		}
	case []any:
		for _, v := range value {
			found = scalars(v, found)
		}
	default:
		if text, _ := reference.Text(value); text != "" {
			found = append(found, text)
		}
	}
	return found
}

func formsOf(values []string) []string {
	forms := sets.New[string]()
	for _, value := range values {
		decoded, _ := base64.StdEncoding.DecodeString(value) // Most of a broken encoding still decodes.
		for _, v := range []string{value, string(decoded), base64.StdEncoding.EncodeToString([]byte(value))} {
			forms.Insert(spellings(v)...)
			forms.Insert(spellings(strings.TrimSpace(v))...)
		}
	}
	return forms.UnsortedList()
}

// Merge adds the values of another set.
func (s *Secrets) Merge(other Secrets) {
	if s.groups == nil && len(other.groups) > 0 {
		s.groups = sets.New[*group]()
	}
	maps.Copy(s.groups, other.groups)
}

// Empty reports that there is nothing to mask.
func (s Secrets) Empty() bool { return len(s.groups) == 0 }

// Scrub masks each value in text: plain, base64-encoded or decoded, and as Go or
// JSON would escape it.
func (s Secrets) Scrub(text string) string {
	if text == "" || s.Empty() {
		return text
	}
	forms := sets.New[string]()
	for g := range s.groups {
		for _, form := range g.forms() {
			if strings.Contains(text, form) {
				forms.Insert(form)
			}
		}
	}
	// The longest is replaced first. Otherwise masking a value inside a longer one would leave the rest of the longer one visible.
	var pairs []string
	for _, form := range slices.SortedFunc(maps.Keys(forms), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b))
	}) {
		pairs = append(pairs, form, mask)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

func spellings(value string) []string {
	if value == "" {
		return nil
	}
	asGo := strconv.Quote(value)
	if len(value) < shortest {
		return []string{asGo}
	}
	asJSON, _ := json.Marshal(value) // A string always marshals.
	return []string{value, asGo[1 : len(asGo)-1], string(asJSON[1 : len(asJSON)-1])}
}
