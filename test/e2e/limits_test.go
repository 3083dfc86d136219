package e2e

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

	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/cli"
	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// repeater is a ConfigMap whose key holds the key of source so many times.
func repeater(name, source string, times int) string {
	return strings.Replace(consumer(name, source, "data.key"), "!{value}", strings.Repeat("!{value}", times), 1)
}

// validate runs "sheaf validate" on a manifest, and requires its exit code.
func (w *world) validate(code int, manifest string) string {
	w.t.Helper()
	var out strings.Builder
	require.Equal(w.t, code, cli.Run(w.t.Context(), []string{"sheaf", "validate", "-f", "-"}, bytes.NewReader(w.json(manifest)), &out, &out), out.String())
	return out.String()
}

// createRaw sends JSON as it is, as "kubectl create --raw" does. The response may be too deep to decode.
func (w *world) createRaw(kindName, body string) {
	w.t.Helper()
	k := w.kinds[kindName]
	_, err := w.client.Discovery().RESTClient().Post().AbsPath("/apis", k.Group, k.Version, "namespaces", w.ns, k.Resource).
		SetHeader("Content-Type", "application/json").Body([]byte(body)).DoRaw(w.ctx)
	require.NoError(w.t, err)
}

func TestValuesThatMultiplyAreRefusedBeforeTheyAreBuilt(t *testing.T) {
	t.Parallel()
	w := runningLarge(t)
	start := []string{configMapOf("small", strings.Repeat("x", 1000)), repeater("large", "small", 900)}
	copies := slices.Clone(start)
	for i := range 100 {
		copies = append(copies, consumer(fmt.Sprint("copy", i), "large", "data.key"))
	}
	for most, resources := range map[string][]string{"3 MiB": append(start, repeater("huge", "large", 1000)), "64 MiB": copies} {
		manifest := bundleManifest("app", "", resources...)
		assert.Contains(t, w.validate(1, manifest), most)
		assert.Contains(t, w.trySheaf(w.Kubeconfig, string(w.json(manifest)), "diff", "-f", "-").stderr, most)
		w.apply(manifest)
		w.awaitStalled("app", v1.ReasonLimitExceeded, most)
		assert.ElementsMatch(t, []string{"small", "large"}, w.requests().on("configmaps").created().names())
	}
}

func TestAnObjectThatIsTooDeepToDecodeHoldsBackOnlyWhatUsesIt(t *testing.T) {
	t.Parallel()
	w := newWorldOn(t, privateCluster(t))
	first := w.start()
	w.define("Widget")
	nested := func(levels int) string { return strings.Repeat("[", levels) + strings.Repeat("]", levels) }
	w.createRaw("Bundle", `{"apiVersion": "sheaf.dev/v1", "kind": "Bundle", "metadata": {"name": "deep"}, "spec": {"resources": [
		{"name": "r", "spec": {"object": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "r"}, "data": `+nested(9994)+`}}}]}}`)
	w.createRaw("Widget", `{"apiVersion": "`+w.group+`/v1", "kind": "Widget", "metadata": {"name": "deep", "labels": {"`+v1.LabelBundleUID+`": "any"}}, "spec": `+nested(9999)+`}`)
	w.bundle("watched", widget("first"))
	w.awaitReady("watched")

	first.stop()
	w.start()
	w.bundle("listed", widget("second"))
	w.bundle("user", outside("$GROUP/v1", "Widget", "deep"))
	w.awaitReady("listed")
	w.awaitStalled("user", v1.ReasonLimitExceeded, "Widget deep")
	w.awaitSheaf([]string{"status"}, "deep", "LimitExceeded", "listed")
}

// loops is a Bundle's resources with so many different expressions, each of three nested loops over 50 items.
func loops(expressions int) []string {
	references := make([]v1.Reference, expressions)
	for i := range references {
		references[i] = v1.Reference{Name: fmt.Sprint("v", i), Resource: "source", Expression: fmt.Sprintf("[lists.range(50)].all(l, l.all(a, l.all(b, l.all(c, c > -%d))))", i+1)}
	}
	return []string{configMap("source"), strings.Replace(configMap("user"), "references: []", "references: "+inline(references), 1)}
}

func TestCostlyExpressionsStallOnlyTheirBundle(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.start("--workers=1")
	w.bundle("costly", loops(300)...)
	w.bundle("ordinary", configMap("ordinary"))
	w.awaitReady("ordinary")
	w.awaitStalled("costly", v1.ReasonLimitExceeded, "cost more than the limit")
	assert.Empty(t, w.cost(func() { w.nudge("costly") }).writes())
	assert.False(t, c.hasExited())
	w.removeBundle("costly")
}

func TestLargeBundlesOfOrdinaryShapeMeetNoLimit(t *testing.T) {
	t.Parallel()
	w := runningLarge(t)
	resources := []string{configMap("source")}
	for i := range 50 {
		references := make([]v1.Reference, 20)
		for j := range references {
			references[j] = v1.Reference{Name: fmt.Sprint("v", j), Resource: "source", Expression: fmt.Sprintf(`self.data.all(k, k != "%d") ? self.data.key + ":%d" : ""`, i, j)}
		}
		resources = append(resources, strings.Replace(configMapOf(fmt.Sprint("user", i), "!{v19}"), "references: []", "references: "+inline(references), 1))
	}
	// Each round is as large as the shop example.
	for i := range 10 {
		name := func(part string) string { return fmt.Sprint(part, i) }
		resources = append(resources, serviceAccount(name("account")), configMapOf(name("settings"), strings.Repeat("x", 4000)), job(name("migrate"), ""),
			strings.Replace(workload("Deployment", name("web")), "replicas: 2", "replicas: 0", 1), serviceOf(name("front"), "clusterIP: None"))
	}
	w.validate(0, bundleManifest("app", "", resources...))
	w.bundle("app", resources...)
	w.awaitReady("app")
	assert.Equal(t, "declared:19", w.field("ConfigMap/user49", ".data.key"))
}

func TestTheStatusOfALargeBundleFitsWhateverTheServerSays(t *testing.T) {
	t.Parallel()
	w := runningLarge(t)
	var refusing atomic.Bool
	w.webhook(func(*admissionRequest) admissionResponse {
		if refusing.Load() {
			return refuse(http.StatusForbidden, metav1.StatusReasonForbidden, strings.Repeat("<policy> ", 200))
		}
		return allow()
	})
	var resources []string
	for i := range 400 {
		resources = append(resources, configMapOf(fmt.Sprint("c", i), strings.Repeat("x", 3150)))
	}
	w.createRaw("Bundle", string(w.json(bundleManifest("app", "", resources...))))
	w.awaitReady("app")

	refusing.Store(true)
	require.NoError(t, w.client.CoreV1().ConfigMaps(w.ns).DeleteCollection(w.ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: v1.LabelBundleUID}))
	w.awaitStatus("app", func(c *assert.CollectT, s status) { assert.Equal(c, "0/400", s.Ready) })
	s := w.awaitStalled("app", v1.ReasonForbidden, "<policy>")
	assert.Contains(t, s.of("c399").Message, "<policy>")
}

func TestABundleWhoseInventoryCannotBeStoredSaysSoAndWritesNothing(t *testing.T) {
	t.Parallel()
	w := runningLarge(t)
	var bulky, dense, names []string
	for i := range 500 {
		bulky = append(bulky, configMapOf(fmt.Sprint("c", i), strings.Repeat("x", 2900)))
	}
	for i := range 220 {
		name := fmt.Sprintf("a-resource-with-a-long-name-%d", i)
		dense, names = append(dense, configMap(name, names...)), append(names, name)
	}
	for name, resources := range map[string][]string{"bulky": bulky, "dense": dense} {
		manifest := bundleManifest(name, "", resources...)
		assert.Contains(t, w.validate(1, manifest), "split the Bundle")
		w.createRaw("Bundle", string(w.json(manifest)))
		w.awaitStalled(name, v1.ReasonLimitExceeded, "KiB", "split the Bundle")
	}
	assert.Empty(t, w.requests().on("configmaps").writes())
}

func TestAReadyBundleThatGrowsToTheBrimStopsSayingReady(t *testing.T) {
	t.Parallel()
	w := runningLarge(t)
	w.bundle("app", configMap("first"))
	w.awaitReady("app")
	// The largest spec that the server takes leaves no room for a longer status.
	bundles, _ := w.locate("Bundle")
	spec := inline(w.parse(bundleManifest("app", "", configMap("first"), configMapOf("second", "FILLER"))).Object["spec"])
	(*w.controllers)[0].stop()
	// Each size that the search stores is larger than the last.
	const step, steps = 64, 128
	refused := sort.Search(steps, func(i int) bool {
		grown := strings.Replace(spec, "FILLER", strings.Repeat("x", limit.StoredBytes-(steps-1-i)*step), 1)
		_, err := bundles.Patch(w.ctx, "app", types.MergePatchType, []byte(`{"spec": `+grown+`}`), metav1.PatchOptions{})
		return err != nil
	})
	require.Positive(t, refused, "the server takes none of the sizes")
	w.start()
	w.awaitField("Bundle/app", `.status.conditions[?(@.type=="Ready")].reason`, string(v1.ReasonLimitExceeded))
	assert.False(t, w.exists("ConfigMap/second"))
}

func TestNoWatchStartsBeforeItsReaderIsAuthorised(t *testing.T) {
	t.Parallel()
	w, there := running(t), newWorld(t)
	var resources []string
	for i := range 100 {
		resources = append(resources, fmt.Sprintf("- {name: s%d, spec: {reference: {apiVersion: v1, kind: Secret, name: s%[1]d, namespace: %s}}}", i, there.ns))
	}
	w.bundleWith("app", asDeployer, resources...)
	w.awaitStalled("app", v1.ReasonForbidden, "does not exist")
	deployer := w.account("deployer")
	w.awaitStalled("app", v1.ReasonForbidden, "may not get")
	assert.Empty(t, w.requests().on("secrets"))

	there.permit(deployer, "Secret")
	there.apply(`{apiVersion: v1, kind: Secret, metadata: {name: s7}}`)
	w.annotate("Bundle/app", v1.AnnotationRetry, "now")
	w.awaitState("app", "s7", v1.StateReady, "")
	// A pass in which the permission arrives may start a few watches by name first, and s7 may be among them.
	byName := func(r testcluster.Request) bool { return strings.Contains(r.URI, "fieldSelector") }
	w.eventually(func(c *assert.CollectT) {
		assert.NotEmpty(c, slices.DeleteFunc(w.requests().on("secrets").only("list"), byName), "lists of the whole namespace")
	})
	lists := w.requests().on("secrets").only("list")
	assert.LessOrEqual(t, len(lists), 33)
	assert.Len(t, slices.DeleteFunc(lists, byName), 1, "one watch serves them all")
}

func TestAWebhookThatAlwaysAnswersConflictGetsABackoff(t *testing.T) {
	t.Parallel()
	w := running(t)
	calls := make(chan time.Time, 1000)
	w.webhook(func(*admissionRequest) admissionResponse {
		calls <- time.Now()
		return refuse(http.StatusConflict, metav1.StatusReasonConflict, "come back later")
	})
	w.bundle("app", configMap("refused"))
	w.awaitState("app", "refused", v1.StateError, v1.ReasonRequestFailed, "come back later")
	w.settle()
	assert.Less(t, len(calls), 10, "requests until the pause is longer than a lull")
}

func TestAnObjectThatKeepsChangingCausesFewPasses(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.start()
	w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: busy}, data: {key: first}}`)
	w.bundle("app", outside("v1", "ConfigMap", "busy"), consumer("user", "busy", "data.key"))
	w.awaitReady("app")
	w.settle()
	passes := func() int { return c.metric(t, "controller_runtime_reconcile_total", nil) }
	before, start := passes(), time.Now()
	for i := range 200 {
		w.patch("ConfigMap/busy", fmt.Sprintf(`data: {unused: "%d"}`, i))
	}
	w.patch("ConfigMap/busy", `data: {key: last}`)
	w.awaitField("ConfigMap/user", ".data.key", "last")
	assert.Less(t, passes()-before, 30+int(time.Since(start).Seconds()), "a burst of 20, and then one pass in two seconds")
}
