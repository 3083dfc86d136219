package integration

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"sort"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/cli"
	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

// repeater is a ConfigMap whose key holds the key of source so many times.
func repeater(name, source string, times int) string {
	return strings.Replace(Consumer(name, source, "data.key"), "!{value}", strings.Repeat("!{value}", times), 1)
}

// validate runs "sheaf validate" on a manifest, and requires its exit code.
func (w *world) validate(code int, manifest string) string {
	w.T.Helper()
	var out strings.Builder
	require.Equal(w.T, code, cli.Run(w.T.Context(), []string{"sheaf", "validate", "-f", "-"}, bytes.NewReader(w.JSON(manifest)), &out, &out), out.String())
	return out.String()
}

func TestValuesThatMultiplyAreRefusedBeforeTheyAreBuilt(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		start := []string{ConfigMapOf("small", strings.Repeat("x", 1000)), repeater("large", "small", 900)}
		copies := slices.Clone(start)
		for i := range 100 {
			copies = append(copies, Consumer(fmt.Sprint("copy", i), "large", "data.key"))
		}
		for most, resources := range map[string][]string{"3 MiB": append(start, repeater("huge", "large", 1000)), "64 MiB": copies} {
			manifest := BundleManifest("app", "", resources...)
			assert.Contains(t, w.validate(1, manifest), most)
			assert.Contains(t, w.TrySheaf(w.Kubeconfig, string(w.JSON(manifest)), "diff", "-f", "-").Stderr, most)
			w.Apply(manifest)
			w.AwaitStalled("app", v1.ReasonLimitExceeded, most)
			assert.ElementsMatch(t, []string{"small", "large"}, w.Requests().On("configmaps").Created().Names())
		}
	})
}

// loops is a Bundle's resources with so many different expressions, each of three nested loops over 50 items.
func loops(expressions int) []string {
	references := make([]v1.Reference, expressions)
	for i := range references {
		references[i] = v1.Reference{Name: fmt.Sprint("v", i), Resource: "source", Expression: fmt.Sprintf("[lists.range(50)].all(l, l.all(a, l.all(b, l.all(c, c > -%d))))", i+1)}
	}
	return []string{ConfigMap("source"), strings.Replace(ConfigMap("user"), "references: []", "references: "+Inline(references), 1)}
}

func TestCostlyExpressionsStallOnlyTheirBundle(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		c := w.start(oneWorker)
		w.Bundle("costly", loops(300)...)
		w.Bundle("ordinary", ConfigMap("ordinary"))
		w.AwaitReady("ordinary")
		w.AwaitStalled("costly", v1.ReasonLimitExceeded, "cost more than the limit")
		assert.Empty(t, w.cost(func() { w.Nudge("costly") }).Writes())
		assert.False(t, c.Crashed())
		w.RemoveBundle("costly")
	})
}

func TestLargeBundlesOfOrdinaryShapeMeetNoLimit(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		resources := []string{ConfigMap("source")}
		for i := range 50 {
			references := make([]v1.Reference, 20)
			for j := range references {
				references[j] = v1.Reference{Name: fmt.Sprint("v", j), Resource: "source", Expression: fmt.Sprintf(`self.data.all(k, k != "%d") ? self.data.key + ":%d" : ""`, i, j)}
			}
			resources = append(resources, strings.Replace(ConfigMapOf(fmt.Sprint("user", i), "!{v19}"), "references: []", "references: "+Inline(references), 1))
		}
		// Each round is as large as the shop example.
		for i := range 10 {
			name := func(part string) string { return fmt.Sprint(part, i) }
			resources = append(resources, ServiceAccount(name("account")), ConfigMapOf(name("settings"), strings.Repeat("x", 4000)), Job(name("migrate"), ""),
				strings.Replace(Workload("Deployment", name("web")), "replicas: 2", "replicas: 0", 1), ServiceOf(name("front"), "clusterIP: None"))
		}
		w.validate(0, BundleManifest("app", "", resources...))
		w.Bundle("app", resources...)
		w.AwaitReady("app")
		assert.Equal(t, "declared:19", w.Field("ConfigMap/user49", ".data.key"))
	})
}

func TestTheStatusOfALargeBundleFitsWhateverTheServerSays(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		var refusing atomic.Bool
		w.Webhook(func(*AdmissionRequest) AdmissionResponse {
			if refusing.Load() {
				return Refuse(http.StatusForbidden, metav1.StatusReasonForbidden, strings.Repeat("<policy> ", 200))
			}
			return Allow()
		})
		var resources []string
		for i := range 400 {
			resources = append(resources, ConfigMapOf(fmt.Sprint("c", i), strings.Repeat("x", 3150)))
		}
		w.CreateRaw("Bundle", string(w.JSON(BundleManifest("app", "", resources...))))
		w.AwaitReady("app")

		refusing.Store(true)
		require.NoError(t, w.Client.CoreV1().ConfigMaps(w.NS).DeleteCollection(w.Ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: v1.LabelBundleUID}))
		w.AwaitStatus("app", func(c *assert.CollectT, s Status) { assert.Equal(c, "0/400", s.Ready) })
		s := w.AwaitStalled("app", v1.ReasonForbidden, "<policy>")
		assert.Contains(t, s.Of("c399").Message, "<policy>")
	})
}

func TestABundleWhoseInventoryCannotBeStoredSaysSoAndWritesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		var bulky, dense, names []string
		for i := range 500 {
			bulky = append(bulky, ConfigMapOf(fmt.Sprint("c", i), strings.Repeat("x", 2900)))
		}
		for i := range 220 {
			name := fmt.Sprintf("a-resource-with-a-long-name-%d", i)
			dense, names = append(dense, ConfigMap(name, names...)), append(names, name)
		}
		for name, resources := range map[string][]string{"bulky": bulky, "dense": dense} {
			manifest := BundleManifest(name, "", resources...)
			assert.Contains(t, w.validate(1, manifest), "split the Bundle")
			w.CreateRaw("Bundle", string(w.JSON(manifest)))
			w.AwaitStalled(name, v1.ReasonLimitExceeded, "KiB", "split the Bundle")
		}
		assert.Empty(t, w.Requests().On("configmaps").Writes())
	})
}

func TestAReadyBundleThatGrowsToTheBrimStopsSayingReady(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", ConfigMap("first"))
		w.AwaitReady("app")
		// The largest spec that the server takes leaves no room for a longer status.
		bundles, _ := w.Locate("Bundle")
		spec := Inline(w.Parse(BundleManifest("app", "", ConfigMap("first"), ConfigMapOf("second", "FILLER"))).Object["spec"])
		w.controller.Stop()
		// Each size that the search stores is larger than the last.
		const step, steps = 64, 128
		refused := sort.Search(steps, func(i int) bool {
			grown := strings.Replace(spec, "FILLER", strings.Repeat("x", limit.StoredBytes-(steps-1-i)*step), 1)
			_, err := bundles.Patch(w.Ctx, "app", types.MergePatchType, []byte(`{"spec": `+grown+`}`), metav1.PatchOptions{})
			return err != nil
		})
		require.Positive(t, refused, "the server takes none of the sizes")
		w.start()
		w.AwaitField("Bundle/app", `.status.conditions[?(@.type=="Ready")].reason`, string(v1.ReasonLimitExceeded))
		assert.False(t, w.Exists("ConfigMap/second"))
	})
}

func TestNoWatchStartsBeforeItsReaderIsAuthorised(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w, there := running(t), newWorld(t)
		var resources []string
		for i := range 100 {
			resources = append(resources, fmt.Sprintf("- {name: s%d, spec: {reference: {apiVersion: v1, kind: Secret, name: s%[1]d, namespace: %s}}}", i, there.NS))
		}
		w.BundleWith("app", AsDeployer, resources...)
		w.AwaitStalled("app", v1.ReasonForbidden, "does not exist")
		deployer := w.Account("deployer")
		w.AwaitStalled("app", v1.ReasonForbidden, "may not get")
		assert.Empty(t, w.Requests().On("secrets"))

		there.Permit(deployer, "Secret")
		there.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: s7}}`)
		w.Annotate("Bundle/app", v1.AnnotationRetry, "now")
		w.AwaitState("app", "s7", v1.StateReady, "")
		// A pass in which the permission arrives may start a few watches by name first, and s7 may be among them.
		byName := func(r testcluster.Request) bool { return strings.Contains(r.URI, "fieldSelector") }
		w.Eventually(func(c *assert.CollectT) {
			assert.NotEmpty(c, slices.DeleteFunc(w.Requests().On("secrets").Only("list"), byName), "lists of the whole namespace")
		})
		lists := w.Requests().On("secrets").Only("list")
		assert.LessOrEqual(t, len(lists), 33)
		assert.Len(t, slices.DeleteFunc(lists, byName), 1, "one watch serves them all")
	})
}

func TestAWebhookThatAlwaysAnswersConflictGetsABackoff(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		var calls atomic.Int32
		w.Webhook(func(*AdmissionRequest) AdmissionResponse {
			calls.Add(1)
			return Refuse(http.StatusConflict, metav1.StatusReasonConflict, "come back later")
		})
		w.Bundle("app", ConfigMap("refused"))
		w.AwaitState("app", "refused", v1.StateError, v1.ReasonRequestFailed, "come back later")
		w.settle()
		assert.Less(t, int(calls.Load()), 10, "requests until the pause is longer than a lull")
	})
}

// passes counts the reconciles of all controllers that this process has run.
func passes(t *testing.T) (count int) {
	families, err := metrics.Registry.Gather()
	require.NoError(t, err)
	for _, family := range families {
		for _, series := range family.GetMetric() {
			if family.GetName() == "controller_runtime_reconcile_total" {
				count += int(series.GetCounter().GetValue())
			}
		}
	}
	require.Positive(t, count)
	return count
}

func TestAnObjectThatKeepsChangingCausesFewPasses(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: busy}, data: {key: first}}`)
		w.Bundle("app", Outside("v1", "ConfigMap", "busy"), Consumer("user", "busy", "data.key"))
		w.AwaitReady("app")
		w.settle()
		before, start := passes(t), time.Now()
		for i := range 200 {
			w.Patch("ConfigMap/busy", fmt.Sprintf(`data: {unused: "%d"}`, i))
			cluster.Advance(10 * time.Millisecond)
		}
		w.Patch("ConfigMap/busy", `data: {key: last}`)
		w.AwaitField("ConfigMap/user", ".data.key", "last")
		assert.Less(t, passes(t)-before, 30+int(time.Since(start).Seconds()), "a burst of 20, and then one pass in two seconds")
	})
}
