package integration

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/diff"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

// rolloutRevision is the annotation in which a Deployment counts its rollouts.
const rolloutRevision = "deployment.kubernetes.io/revision"

// previewed returns the action on each "Kind/name", with " and roll" where pods are replaced.
func (w *world) previewed(manifest string) map[string]string {
	w.T.Helper()
	var diffs []struct{ Changes []diff.Change }
	require.NoError(w.T, json.Unmarshal([]byte(w.Diff(1, manifest, "-o", "json").Stdout), &diffs))
	require.Len(w.T, diffs, 1)
	actions := map[string]string{}
	for _, c := range diffs[0].Changes {
		actions[c.Kind+"/"+c.Name] = string(c.Action) + map[bool]string{true: " and roll"}[c.Rolls]
	}
	return actions
}

// census returns the objects that carry a Bundle's label, by "Kind/name".
func (w *world) census(bundle string) map[string]unstructured.Unstructured {
	w.T.Helper()
	objects := map[string]unstructured.Unstructured{}
	for _, kindName := range []string{"ConfigMap", "Secret", "Deployment", "PodDisruptionBudget"} {
		client, _ := w.Locate(kindName)
		list, err := client.List(w.Ctx, metav1.ListOptions{LabelSelector: "sheaf.dev/bundle=" + bundle})
		require.NoError(w.T, err)
		for _, obj := range list.Items {
			objects[kindName+"/"+obj.GetName()] = obj
		}
	}
	return objects
}

// carriedOut applies the Bundle "app", and returns what the controller did, in the words of previewed.
func (w *world) carriedOut(manifest string) map[string]string {
	w.T.Helper()
	before := w.census("app")
	asked := len(w.Requests())
	w.Apply(manifest)
	w.AwaitReady("app")
	w.settle()
	after := w.census("app")

	actions := map[string]string{}
	for id := range before {
		if _, stays := after[id]; !stays {
			actions[id] = string(diff.Prune)
		}
	}
	for id, now := range after {
		switch old, existed := before[id]; {
		case !existed:
			actions[id] = string(diff.Create)
		case old.GetUID() != now.GetUID():
			actions[id] = string(diff.Replace)
		case old.GetAnnotations()[rolloutRevision] != now.GetAnnotations()[rolloutRevision]:
			actions[id] = string(diff.Update) + " and roll"
		case old.GetGeneration() != now.GetGeneration(), Inline(old.Object["data"]) != Inline(now.Object["data"]):
			actions[id] = string(diff.Update)
		}
	}
	for _, kindName := range []string{"ConfigMap", "Secret", "Deployment", "PodDisruptionBudget"} {
		for _, name := range w.Requests()[asked:].On(w.Kinds[kindName].Resource).Writes().Succeeded().Names() {
			if name != "" { // A create names its object only in its body.
				assert.Contains(w.T, actions, kindName+"/"+name, "the controller wrote it")
			}
		}
	}
	return actions
}

func TestDiffForetellsWhatTheControllerThenDoes(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		sealed := func(value string) string {
			return Having(Resource("sealed", `{apiVersion: v1, kind: ConfigMap, metadata: {name: sealed}, immutable: true, data: {key: `+value+`}}`), "updatePolicy: Recreate")
		}
		web := strings.Replace(Workload("Deployment", "web"), "name: main,", "name: main, envFrom: [{configMapRef: {name: settings}}],", 1)
		first := BundleManifest("app", "", ConfigMapOf("settings", "one"), Consumer("copy", "settings", "data.key"), ConfigMap("same"), sealed("one"),
			web, Workload("Deployment", "scaled"), Workload("Deployment", "old"))
		second := BundleManifest("app", "", ConfigMapOf("settings", "two"), Consumer("copy", "settings", "data.key"), ConfigMap("same"), sealed("two"),
			web, Having(strings.Replace(Workload("Deployment", "scaled"), "replicas: 2", "replicas: 3", 1), "disruptionBudget: {maxUnavailable: 2}"),
			Workload("Deployment", "new"))

		previewed := w.previewed(first)
		assert.Len(t, previewed, 10)
		assert.False(t, w.Exists("Bundle/app"))
		assert.Equal(t, previewed, w.carriedOut(first))
		assert.Empty(t, w.Diff(0, first).Stdout)

		previewed = w.previewed(second)
		assert.Equal(t, map[string]string{
			"ConfigMap/settings": "change", "ConfigMap/copy": "change", "ConfigMap/sealed": "replace",
			"Deployment/web":    "change and roll",
			"Deployment/scaled": "change", "PodDisruptionBudget/scaled-pdb": "change",
			"Deployment/new": "create", "PodDisruptionBudget/new-pdb": "create",
			"Deployment/old": "prune", "PodDisruptionBudget/old-pdb": "prune",
		}, previewed)
		out := w.Diff(1, second).Stdout
		AssertSays(t, out, "-  key: one", "+  key: two", "rolls its pods", "2 to prune")
		assert.Equal(t, previewed, w.carriedOut(second))
		assert.Empty(t, w.Diff(0, second).Stdout)
	})
}

func TestDiffShowsNeitherTheOldSecretNorTheNew(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		secret := func(name, value string) string {
			return Resource(name, fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {password: %s, pin: "42"}}`, name, value))
		}
		const exposed = `
- name: exposed
  references: [{name: password, resource: login, path: data.password, allowSecret: true}]
  spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: exposed}, data: {key: "db://!{password}@host"}}}`
		web := strings.Replace(Workload("Deployment", "web"), "name: main,", "name: main, envFrom: [{secretRef: {name: login}}],", 1)
		release := func(value, consumer string) string {
			nested := w.JSON(BundleManifest("inner", "", secret("inner", "inner-"+value)))
			return BundleManifest("app", "", secret("login", value), consumer, web, Resource("inner", string(nested)))
		}
		check := func(manifest string, words ...string) {
			t.Helper()
			for _, args := range [][]string{nil, {"-o", "json"}} {
				r := w.Diff(1, manifest, args...)
				AssertSays(t, r.Stdout, words...)
				for _, value := range []string{"first-horse", "second-horse"} {
					assert.NotContains(t, r.Stdout+r.Stderr, value)
					assert.NotContains(t, r.Stdout+r.Stderr, base64.StdEncoding.EncodeToString([]byte(value)))
				}
				assert.NotContains(t, r.Stdout, "NDI=", "a short value")
				assert.NotRegexp(t, `Secret/login\W+[0-9a-f]{20}`, r.Stdout, "a digest to guess against")
			}
		}

		relayed := exposed + `
- name: relay
  references: [{name: url, resource: exposed, path: data.key, allowSecret: true}]
  spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: relay}, data: {key: "!{url}"}}}`
		check(release("first-horse", relayed), "password: (secret, new)")
		w.Apply(release("first-horse", relayed))
		w.AwaitReady("app")
		check(release("second-horse", relayed), "password: (secret, old)", "password: (secret, new)", "pin: (secret)", "key: (secret, new)")
		check(release("second-horse", ConfigMap("exposed")+"\n"+ConfigMap("relay")), "key: (secret, old)")
	})
}

func TestDiffMarksWhatItCannotKnowAndFailsOnWhatWouldStall(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		w.Define("Widget", WithStatus)
		AssertSays(t, w.Diff(1, BundleManifest("app", "", Widget("db"), Consumer("url", "db", "status.host"), Consumer("id", "db", "metadata.uid"))).Stdout,
			"create Widget db", "!{value} is not known until db is Ready", "(value: not yet known)")

		w.Define("Widget", WithStatus, Annotated(v1.AnnotationEnabled, "false"))
		AssertSays(t, w.Diff(1, BundleManifest("app", "", Widget("db"))).Stdout, "wait Widget db", "sheaf enable widgets."+w.Group)

		w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}}`)
		AssertSays(t, w.Diff(2, BundleManifest("app", "", ConfigMap("theirs"))).Stdout, "fail ConfigMap theirs", "adopt: true")
		refused := strings.Replace(Workload("Deployment", "web"), "replicas: 2", "replicas: -1", 1)
		AssertSays(t, w.Diff(2, BundleManifest("app", "", refused)).Stdout, "fail Deployment web", "spec.replicas")
		AssertSays(t, w.Diff(2, BundleManifest("app", "", ConfigMap("a", "absent"))).Stderr, "stdin:1:", `"absent"`)
	})
}

func TestDiffShowsAStallBehindAReleaseAndTheBundlesAfterIt(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", ConfigMap("source"), ConfigMap("copy"))
		w.AwaitReady("app")

		stalls := BundleManifest("app", "", ConfigMap("source"), strings.Replace(Consumer("copy", "source", "metadata.*"), "  references:", "  "+Retain+"\n  references:", 1))
		stream := string(w.JSON(stalls)) + "\n---\n" + string(w.JSON(BundleManifest("next", "", ConfigMap("new"))))
		r := w.TrySheaf(w.Kubeconfig, stream, "diff", "-f", "-")
		assert.Equal(t, 2, r.Code)
		AssertSays(t, r.Stdout, "fail ConfigMap copy", "narrow it to one", "create ConfigMap new")
		assert.Contains(t, r.Stderr, "Bundle app would stall")
	})
}

func TestDiffSeesAChangedObjectBesideTheBundleThatReadsIt(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		values := func(tag string) string {
			return `{apiVersion: v1, kind: ConfigMap, metadata: {name: values}, data: {tag: ` + tag + `}}`
		}
		bundle := BundleManifest("app", "", Outside("v1", "ConfigMap", "values"), Consumer("web", "values", "data.tag"))
		w.Apply(values("old"))
		w.Apply(bundle)
		w.AwaitReady("app")
		list := func(tag string) string {
			return fmt.Sprintf(`{"apiVersion": "v1", "kind": "List", "items": [%s, %s]}`, w.JSON(bundle), w.JSON(values(tag)))
		}
		AssertSays(t, w.Diff(1, list("new")).Stdout, "change ConfigMap web", "+  key: new")
		w.Diff(0, list("old"))
	})
}

func TestDiffOfARenameOfAQuotaAndOfAnotherBundlesObject(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", Workload("Deployment", "web"))
		w.Bundle("other", Having(ConfigMap("theirs"), Retain))
		w.AwaitReady("app")
		w.AwaitReady("other")
		renamed := strings.Replace(Workload("Deployment", "web"), "metadata: {name: web}", "metadata: {name: renamed}", 1)
		AssertSays(t, w.Diff(1, BundleManifest("app", "", renamed)).Stdout, "create PodDisruptionBudget renamed-pdb", "prune PodDisruptionBudget web-pdb")

		w.Apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {services: "0"}}}`)
		w.AwaitField("ResourceQuota/none", ".status.hard.services", "0")
		w.AwaitOverQuota(`{apiVersion: v1, kind: Service, metadata: {name: probe}, spec: {ports: [{port: 80}]}}`)
		AssertSays(t, w.Diff(2, BundleManifest("new", Adopt, Service, ConfigMap("theirs"), ConfigMap("fine"))).Stdout,
			"fail Service web", "exceeded quota", "fail ConfigMap theirs", "belongs to Bundle", "create ConfigMap fine")
	})
}
