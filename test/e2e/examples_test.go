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
)

// examples holds, for each folder of examples/, what follows once its crd.yaml and bundle.yaml are applied.
var examples = map[string]func(w *world, definition string){
	"webapp": func(w *world, definition string) {
		w.awaitUnready("shop", v1.ReasonKindNotEnabled)
		w.annotate(definition, v1.AnnotationEnabled, "true")
		w.awaitObject("Database/shop")
		assert.False(w.t, w.exists("Deployment/shop"))

		require.NoError(w.t, build(w.ctx, "./examples/webapp/operator"))
		w.spawn("operator", "--kubeconfig", w.Kubeconfig)
		w.awaitReady("shop")
		assert.Equal(w.t, "postgres://shop."+w.ns+".db.example.com:5432/shop",
			w.field("Deployment/shop", `.spec.template.spec.containers[0].env[?(@.name=="DATABASE_URL")].value`))
		assert.True(w.t, w.exists("PodDisruptionBudget/shop-pdb"))
	},
	"shop":      nil, // shop_test.go takes it through its life.
	"templates": nil, // templates_test.go runs these.
	"chain": func(w *world, _ string) {
		w.awaitReady("chain")
		assert.JSONEq(w.t, fmt.Sprintf(`{"message": "one, two, three", "weight": 7, "previous": %q}`, w.get("Link/second").GetUID()),
			w.field("Link/third", ".spec"))
	},
}

func TestEveryExampleRuns(t *testing.T) {
	t.Parallel()
	root := filepath.Join(repoRoot, "examples")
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
			c := &crd{}
			require.NoError(t, json.Unmarshal(w.json(read("crd.yaml")), c))
			definition := w.install(c)
			bundle := w.apply(read("bundle.yaml")).GetName()
			check(w, definition)

			s := w.awaitReady(bundle)
			w.remove("Bundle/" + bundle)
			w.awaitGone("Bundle/" + bundle)
			for _, r := range s.Resources {
				assert.Equal(t, r.Kind == "Database", w.exists(r.Kind+"/"+r.ObjectName), r.Name)
			}
		})
	}
}
