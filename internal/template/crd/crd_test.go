package crd

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
)

func parse(t *testing.T, properties string, more ...string) *Inputs {
	data, err := kubeyaml.ToJSON(fmt.Appendf(nil, "properties: {%s}\n%s", properties, append(more, "")[0]))
	require.NoError(t, err)
	in, errs := ParseInputs(&runtime.RawExtension{Raw: data}, field.NewPath("inputs"))
	require.Empty(t, errs)
	return in
}

func specOf(t *testing.T, text string) (spec map[string]any) {
	require.NoError(t, kubeyaml.Unmarshal([]byte("# YAML\n{"+text+"}"), &spec))
	return spec
}

func TestAValueIsLostUnlessASchemaFillsItIn(t *testing.T) {
	const keep = "keep: {type: string}, ports: {type: array, items: {type: object, properties: {name: {type: string}%s}}}"
	now := parse(t, fmt.Sprintf(keep, ""))
	earlier := []*Inputs{
		parse(t, fmt.Sprintf(keep, ", tls: {type: boolean, default: false}")+", level: {type: string, default: info}, free: {type: array, items: {type: string}}"),
		parse(t, "level: {type: string, default: warn}, log: {type: object, default: {}, properties: {lines: {type: integer, default: 5}, file: {type: string}}}"),
	}
	for spec, want := range map[string]string{
		"keep: a":                            "",
		"level: info, log: {lines: 5}":       "",
		"level: warn":                        "",
		"ports: [{name: a, tls: false}]":     "",
		"level: debug":                       "spec.level",
		"log: {lines: 5, file: a}":           "spec.log.file",
		"free: [a]":                          "spec.free",
		"ports: [{tls: false}, {tls: true}]": "spec.ports[1].tls",
	} {
		got := ""
		if lost := now.Lacks(specOf(t, spec), earlier); lost != nil {
			got = lost.String()
		}
		assert.Equal(t, want, got, spec)
	}
}

func TestANullIsAbsentUnlessItIsAnEntryOfAMap(t *testing.T) {
	in := parse(t, "a: {type: string, nullable: true}, any: {x-kubernetes-preserve-unknown-fields: true}, flags: {type: object, additionalProperties: {type: string, nullable: true}}")
	spec := specOf(t, "a: null, any: {b: null}, flags: {c: null}")
	assert.Equal(t, specOf(t, "any: {}, flags: {c: null}"), in.Values(spec, false))
	assert.Equal(t, spec, in.Values(spec, true))
}

func TestSamplesFitTheirSchema(t *testing.T) {
	in := parse(t, `a: {type: string, pattern: "^team-[0-9A-F]{4}(-x|-y)+$"}, b: {type: integer, minimum: 10, exclusiveMinimum: true, multipleOf: 4}, c: {type: string, format: uuid},
		d: {type: array, minItems: 2, items: {type: string, minLength: 9}}, e: {type: string, enum: [x, z]}, f: {type: number, maximum: -1}, g: {type: string, maxLength: 2},
		h: {type: object, required: [i], properties: {i: {type: boolean}, j: {type: string}}}, k: {type: string, default: z}`, "required: [a, b, h, k]")
	assert.Empty(t, in.Validate(t.Context(), in.Fullest()))
	assert.Equal(t, specOf(t, "a: team-1111-x, b: 12, h: {i: false}"), in.Smallest())
	assert.Equal(t, []string{"spec.a", "spec.b", "spec.h", "spec.h.i"}, slices.Sorted(maps.Keys(Without(in.Smallest()))))
}
