package crd

import (
	"cmp"
	"maps"
	"math"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// The values of a sample are made up. They fit most schemas, so check a sample with Validate.

// Smallest returns a spec that has only the required inputs.
func (in *Inputs) Smallest() map[string]any {
	return sampler{left: new(mostSampled)}.value(in.structural).(map[string]any)
}

// Fullest returns a spec that sets every input which has no default, and sets every boolean to true.
func (in *Inputs) Fullest() map[string]any {
	return sampler{full: true, left: new(mostSampled)}.value(in.structural).(map[string]any)
}

// Without returns copies of a spec, each of which lacks one field, by the name of that field.
func Without(spec map[string]any) map[string]map[string]any {
	const most = 200
	copies := map[string]map[string]any{}
	var visit func(node any, at *field.Path)
	visit = func(node any, at *field.Path) {
		if items, _ := node.([]any); len(items) > 0 {
			visit(items[0], at.Index(0))
		}
		fields, _ := node.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			if value := fields[key]; len(copies) < most {
				delete(fields, key)
				copies[at.Child(key).String()] = runtime.DeepCopyJSON(spec)
				fields[key] = value
				visit(value, at.Child(key))
			}
		}
	}
	visit(spec, field.NewPath("spec"))
	return copies
}

// mostSampled bounds the items and characters of a sample, whatever minimum the schema asks for.
const mostSampled = 10_000

type sampler struct {
	full bool
	left *int
}

// take returns n, or less if the sample is too large already.
func (m sampler) take(n int64) int {
	n = max(min(n, int64(*m.left)), 0)
	*m.left -= int(n)
	return int(n)
}

func (m sampler) value(s *structuralschema.Structural) any {
	v := ptr.Deref(s.ValueValidation, structuralschema.ValueValidation{})
	switch {
	case len(v.Enum) > 0:
		return runtime.DeepCopyJSONValue(v.Enum[0].Object)
	case s.Type == "boolean":
		return m.full
	case s.Type == "integer", s.Type == "number", s.XIntOrString:
		return sampleNumber(v)
	case s.Type == "string":
		return m.text(v)
	case s.Type == "array":
		items := []any{}
		for range m.take(ptr.Deref(v.MinItems, 0)) {
			items = append(items, m.value(s.Items))
		}
		if m.full && len(items) == 0 {
			items = append(items, m.value(s.Items))
		}
		return items
	}
	fields := map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		property := s.Properties[name]
		defaulted := property.Default.Object != nil
		if m.full && (!defaulted || slices.Contains([]string{"boolean", "object", "array"}, property.Type)) || !defaulted && slices.Contains(v.Required, name) {
			fields[name] = m.value(&property)
		}
	}
	return fields
}

func sampleNumber(v structuralschema.ValueValidation) int64 {
	n := 1.0
	if v.Maximum != nil && (*v.Maximum < n || *v.Maximum == n && v.ExclusiveMaximum) {
		n = math.Ceil(*v.Maximum - 1)
	}
	if v.Minimum != nil && (*v.Minimum > n || *v.Minimum == n && v.ExclusiveMinimum) {
		if n = math.Ceil(*v.Minimum); n == *v.Minimum && v.ExclusiveMinimum {
			n++
		}
	}
	if v.MultipleOf != nil && *v.MultipleOf > 0 {
		n = math.Ceil(n / *v.MultipleOf) * *v.MultipleOf
	}
	return int64(n)
}

var formatSamples = map[string]string{
	"date": "2000-01-01", "date-time": "2000-01-01T00:00:00Z", "duration": "1s", "email": "user@example.com", "uri": "https://example.com",
	"ipv4": "192.0.2.1", "ipv6": "2001:db8::1", "cidr": "192.0.2.0/24", "uuid": "00000000-0000-4000-8000-000000000000", "byte": "eA==",
}

func (m sampler) text(v structuralschema.ValueValidation) string {
	text := cmp.Or(formatSamples[v.Format], "sample")
	text += strings.Repeat("x", m.take(ptr.Deref(v.MinLength, 0)-int64(len(text))))
	text = text[:max(min(int64(len(text)), ptr.Deref(v.MaxLength, math.MaxInt64)), 0)]
	if fits, err := regexp.MatchString(v.Pattern, text); fits || err != nil {
		return text
	}
	pattern, _ := syntax.Parse(v.Pattern, syntax.Perl) // It has just compiled.
	return m.matching(pattern)
}

// matching returns a short text that a pattern matches.
func (m sampler) matching(r *syntax.Regexp) (text string) {
	switch r.Op {
	case syntax.OpLiteral:
		return string(r.Rune)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return "a"
	case syntax.OpCharClass:
		// Rune holds pairs of bounds.
		for _, wanted := range []rune{'a', '1'} {
			if at, found := slices.BinarySearch(r.Rune, wanted); found || at%2 == 1 {
				return string(wanted)
			}
		}
		return string(r.Rune[:min(len(r.Rune), 1)])
	case syntax.OpCapture, syntax.OpPlus, syntax.OpAlternate:
		return m.matching(r.Sub[0])
	case syntax.OpRepeat:
		return strings.Repeat(m.matching(r.Sub[0]), m.take(int64(r.Min)))
	case syntax.OpConcat:
		for _, part := range r.Sub {
			text += m.matching(part)
		}
	default:
	}
	return text
}
