package expand

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestATemplateThatDeclaresItsOwnKindIsRefusedOnlyIfNothingEndsThat(t *testing.T) {
	own := schema.GroupKind{Group: "apps.sheaf.dev", Kind: "Tree"}
	for fields, want := range map[string][2]int{
		`spec: {object: {apiVersion: apps.sheaf.dev/v1, kind: Tree, metadata: {name: x}}}`:               {1, 1},
		`when: "true", spec: {object: {apiVersion: apps.sheaf.dev/v1, kind: Tree, metadata: {name: x}}}`: {1, 0},
		`spec: {object: {apiVersion: apps.sheaf.dev/v1, kind: Leaf, metadata: {name: x}}}`:               {0, 0},
		`spec: {reference: {apiVersion: apps.sheaf.dev/v1, kind: Tree, name: x}}`:                        {0, 0},
	} {
		var content v1.TemplateContent
		require.NoError(t, yaml.Unmarshal([]byte(`bundle: {resources: [{name: child, `+fields+`}]}`), &content))
		template := Compile(content)
		require.Empty(t, template.Errors)
		assert.Equal(t, want, [2]int{len(template.Recursions(own)), len(template.Refusals(own))}, fields)
	}
}
