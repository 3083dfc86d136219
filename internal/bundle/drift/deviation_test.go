package drift

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func withSpec(t *testing.T, spec string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(`{spec: `+spec+`, metadata: {managedFields: [{manager: sheaf, operation: Apply,
  fieldsV1: {"f:spec": {"f:size": {}, "f:args": {}, "f:ports": {'k:{"port":1}': {}, 'k:{"port":2}': {}}}}}]}}`), &obj.Object))
	return obj
}

const declaredSpec = `{size: 1, args: [a, b], ports: [{port: 1, to: x}, {port: 2}]}`

func TestDeviationsAreTheDeclaredFieldsThatDifferInValueOrOrder(t *testing.T) {
	declared := map[string]any{"spec": withSpec(t, declaredSpec).Object["spec"]}
	for spec, want := range map[string][]string{
		declaredSpec: nil,
		`{size: 1, more: 1, args: [a, b, c], ports: [{port: 9}, {port: 1, to: x, more: 1}, {port: 2}]}`: nil,
		`{size: 2, args: [b, a], ports: [{port: 1, to: x}, {port: 2}]}`:                                 {"spec.args[0]", "spec.args[1]", "spec.size"},
		`{size: 1, args: [a, b], ports: [{port: 2}, {port: 1, to: x}]}`:                                 {"the order of spec.ports"},
		`{size: {a: 1}, args: [a, b], ports: [{port: 9}, {port: 1, to: z}]}`:                            {"spec.ports[0].to", "spec.ports[1].port", "spec.size"},
	} {
		assert.Equal(t, want, Deviations(withSpec(t, spec), declared), spec)
	}
	masked := []Path{Field("spec", "size"), Locate(declared, []string{"spec", "args", "1"})}
	assert.Empty(t, Deviations(withSpec(t, `{size: 2, args: [a, c], ports: [{port: 1, to: x}, {port: 2}]}`), declared, masked...))
}

func TestOnlyADeviationThatTheLastApplyLackedIsAChange(t *testing.T) {
	declared := map[string]any{"spec": withSpec(t, declaredSpec).Object["spec"]}
	applied, edited := withSpec(t, `{size: 7, args: [a, b], ports: [{port: 1, to: x}, {port: 2}]}`), withSpec(t, `{size: 7, args: [a, b], ports: [{port: 2}, {port: 1, to: x}]}`)
	tracking := Annotations{}.Track(applied, declared)
	assert.True(t, Unchanged(applied, tracking, declared))
	assert.False(t, Unchanged(edited, tracking, declared))

	released := v1.Tracking{Fields: Fields(applied)}
	assert.True(t, Unchanged(applied, released, declared), "an upgrade writes nothing")
	assert.Len(t, tracking.Fields, len(released.Fields), "and no status grows")
}
