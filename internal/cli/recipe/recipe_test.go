package recipe

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sheaf.dev/sheaf/internal/cli/manifest"
	"sheaf.dev/sheaf/internal/cli/pack"
)

func TestAMissingProgramIsNamed(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for source, program := range map[string]string{"helm: {chart: .}": "helm", "kustomize: .": "kubectl"} {
		docs, errs := manifest.Parse("recipe.yaml", strings.NewReader("{apiVersion: sheaf.dev/v1, kind: Recipe, metadata: {name: app}, spec: {"+source+"}}"))
		require.Empty(t, errs)
		r, err := Read(docs[0], "")
		require.NoError(t, err)
		_, err = r.Pack(t.Context(), nil, pack.Inline)
		assert.EqualError(t, err, "recipe.yaml:1: Recipe app: the Recipe needs the program "+program+", which is not on the PATH")
	}
}

func TestTheCommandForHelmKeepsTextAsText(t *testing.T) {
	o := Origin{Namespace: "prod", Helm: &Helm{Chart: "-my chart", Release: "app", Version: ">1", ValuesFiles: []string{`a,"b".yaml`}, Values: map[string]any{"a": "it's"}}}
	assert.Equal(t, `printf %s '{"a":"it'\''s"}' | helm upgrade --install --take-ownership --no-hooks --namespace=prod '--version=>1' '--values="a,""b"".yaml"' --values=- -- app '-my chart'`, o.HandBack())
	assert.Empty(t, Origin{}.HandBack())
}
