package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	. "sheaf.dev/sheaf/test/kit"
)

func TestEveryFieldOfABundleHasADescription(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		var walk func(path string, s *apiextv1.JSONSchemaProps)
		walk = func(path string, s *apiextv1.JSONSchemaProps) {
			if s.Items != nil {
				walk(path, s.Items.Schema)
			}
			for name, field := range s.Properties {
				// The server describes metadata itself.
				if path != "" || name != "metadata" {
					assert.NotEmpty(t, field.Description, "%s.%s", path, name)
					walk(path+"."+name, &field)
				}
			}
		}
		root := ReadInto[CRD](t, w, BundleCRD).Spec.Versions[0].Schema.OpenAPIV3Schema
		require.Contains(t, root.Properties, "spec")
		walk("", root)
	})
}
