package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

// examples holds, for each folder of examples/, what follows once its crd.yaml and bundle.yaml are applied.
var examples = map[string]func(w *world, definition string){
	"webapp": func(w *world, definition string) {
		w.AwaitUnready("shop", v1.ReasonKindNotEnabled)
		w.Annotate(definition, v1.AnnotationEnabled, "true")
		w.AwaitObject("Database/shop")
		assert.False(w.T, w.Exists("Deployment/shop"))

		require.NoError(w.T, build(w.Ctx, "./examples/webapp/operator"))
		w.spawn("operator", "--kubeconfig", w.Kubeconfig)
		w.AwaitReady("shop")
		assert.Equal(w.T, "postgres://shop."+w.NS+".db.example.com:5432/shop",
			w.Field("Deployment/shop", `.spec.template.spec.containers[0].env[?(@.name=="DATABASE_URL")].value`))
		assert.True(w.T, w.Exists("PodDisruptionBudget/shop-pdb"))
	},
	"shop":      nil, // shop_test.go takes it through its life.
	"templates": nil, // templates_test.go runs these.
	"chain": func(w *world, _ string) {
		w.AwaitReady("chain")
		assert.JSONEq(w.T, fmt.Sprintf(`{"message": "one, two, three", "weight": 7, "previous": %q}`, w.Get("Link/second").GetUID()),
			w.Field("Link/third", ".spec"))
	},
}

func TestEveryExampleRuns(t *testing.T) {
	t.Parallel()
	root := filepath.Join(RepoRoot, "examples")
	entries, err := os.ReadDir(root)
	require.NoError(t, err)
	var folders []string
	for _, entry := range entries {
		if entry.IsDir() {
			folders = append(folders, entry.Name())
		}
	}
	require.ElementsMatch(t, folders, slices.Collect(maps.Keys(examples)), "each folder of examples/ needs an entry in this file")

	for folder, check := range examples {
		if check == nil {
			continue
		}
		t.Run(folder, func(t *testing.T) {
			t.Parallel()
			read := func(name string) string {
				text, err := os.ReadFile(filepath.Join(root, folder, name))
				require.NoError(t, err)
				return string(text)
			}
			w := running(t)
			c := &CRD{}
			require.NoError(t, json.Unmarshal(w.JSON(read("crd.yaml")), c))
			definition := w.Install(c)
			bundle := w.Apply(read("bundle.yaml")).GetName()
			check(w, definition)

			s := w.AwaitReady(bundle)
			w.Remove("Bundle/" + bundle)
			w.AwaitGone("Bundle/" + bundle)
			for _, r := range s.Resources {
				assert.Equal(t, r.Kind == "Database", w.Exists(r.Kind+"/"+r.ObjectName), r.Name)
			}
		})
	}
}
