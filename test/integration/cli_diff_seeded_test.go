package integration

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	. "sheaf.dev/sheaf/test/kit"
)

func TestDiffAndTheControllerAgreeOnSeededChanges(t *testing.T) {
	const releases = 4
	for seed := range uint64(3) {
		subtest(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			w, rng := running(t), rand.New(rand.NewPCG(seed, 0))
			for release := range releases {
				manifest := randomRelease(rng, release)
				previewed := w.previewed(manifest)
				assert.Equal(t, previewed, w.carriedOut(manifest), manifest)
				assert.Empty(t, w.Diff(0, manifest).Stdout, manifest)
			}
		})
	}
}

// randomRelease returns the Bundle "app". From one release to the next, its objects come,
// go, change and are replaced, and so are the PodDisruptionBudgets of its workloads.
func randomRelease(rng *rand.Rand, release int) string {
	oneOf := func(choices ...string) string { return choices[rng.IntN(len(choices))] }
	value := func() string { return oneOf("one", "two") }
	resources := []string{
		ConfigMapOf("release", fmt.Sprint(release)),
		ConfigMapOf("settings", value()),
		oneOf("", Consumer("copy", "settings", "data.key")),
		oneOf("", Resource(oneOf("token", "renamed"), `{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {key: `+value()+`}}`)),
		Having(Resource("sealed", `{apiVersion: v1, kind: ConfigMap, metadata: {name: sealed}, immutable: true, data: {key: `+value()+`}}`), "updatePolicy: Recreate"),
	}
	for _, name := range []string{"web", "api", "worker"} {
		item := Released(Workload("Deployment", name), value())
		item = strings.Replace(item, "replicas: 2", oneOf("replicas: 2", "replicas: 3"), 1)
		if name == "web" {
			item = strings.Replace(item, "name: main,", "name: main, envFrom: [{configMapRef: {name: settings}}],", 1)
		}
		resources = append(resources, oneOf("", item, item, Having(item, NoBudgets), Having(item, "disruptionBudget: {maxUnavailable: 2}")))
	}
	return BundleManifest("app", "", resources...)
}
