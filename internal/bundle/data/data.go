// Package data says which objects hold data. Every decision to delete an object starts from its class.
package data

import (
	_ "embed"
	"path"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/lru"
	"sigs.k8s.io/yaml"

	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Class says what deleting an object would lose.
type Class string

// Classes.
const (
	// Data cannot be made again from its manifest.
	Data Class = "Data"
	// Unknown is a custom object that is not known to be either Data or Stateless.
	Unknown Class = "Unknown"
	// Stateless can be made again from its manifest.
	Stateless Class = "Stateless"
	// Child is a nested Bundle or an instance, which decides for its own objects.
	Child Class = "Child"
)

var builtinData = []string{"PersistentVolumeClaim", "PersistentVolume", "Namespace", "CustomResourceDefinition.apiextensions.k8s.io"}

// Of returns the class of a record's object. crd are the annotations of its kind's CRD, if those are known.
func Of(r v1.ResourceStatus, crd map[string]string) Class {
	kind := schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).GroupKind()
	setting, annotated := crd[v1.AnnotationHoldsData]
	holds, err := strconv.ParseBool(setting)
	switch {
	case kind == v1.BundleKind.GroupKind(), crd[v1.AnnotationTemplate] != "":
		return Child
	case err == nil && !holds:
		return Stateless
	// A value that cannot be read counts as "true", which deletes nothing.
	case annotated, r.HoldsData, len(r.Generated.Keys) > 0, slices.Contains(builtinData, kind.String()):
		return Data
	case kube.BuiltinGroup(kind.Group):
		return Stateless
	}
	return includedRow(kind).Class
}

// Expires reports whether the objects of a custom kind run once, and are removed by design some time after that.
func Expires(kind schema.GroupKind) bool { return includedRow(kind).Expires }

//go:embed included.yaml
var includedText []byte

// row is an entry of included.yaml.
type row struct {
	Groups  []string `json:"groups"`
	Kinds   []string `json:"kinds"`
	Class   Class    `json:"class"`
	Expires bool     `json:"expires"`
}

var included = func() (rows []row) {
	if err := yaml.UnmarshalStrict(includedText, &rows); err != nil {
		panic(err)
	}
	return rows
}()

// rows caches the row of each kind, since every pass asks for each of its objects.
var rows = lru.New(1024)

func includedRow(kind schema.GroupKind) row {
	if kube.BuiltinGroup(kind.Group) {
		return row{}
	}
	if known, ok := rows.Get(kind); ok {
		return known.(row)
	}
	found := row{Class: Unknown}
	if at := slices.IndexFunc(included, func(r row) bool {
		return matches(r.Groups, kind.Group) && (r.Kinds == nil || matches(r.Kinds, kind.Kind))
	}); at >= 0 {
		found = included[at]
	}
	rows.Add(kind, found)
	return found
}

func matches(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // A test checks the patterns.
		return matched
	})
}
