package e2e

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
	"k8s.io/apiserver/pkg/authentication/user"

	"sheaf.dev/sheaf/internal/bundle/diff"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// rolloutRevision is the annotation in which a Deployment counts its rollouts.
const rolloutRevision = "deployment.kubernetes.io/revision"

// diff previews a Bundle as a user who could write anything, and checks that nothing was written.
func (w *world) diff(code int, manifest string, args ...string) commandResult {
	w.t.Helper()
	name := "reviewer-" + w.ns
	kubeconfig, _, err := w.User(name, user.SystemPrivilegedGroup)
	require.NoError(w.t, err)
	r := w.trySheaf(kubeconfig, string(w.json(manifest)), append([]string{"diff", "-f", "-"}, args...)...)
	require.Equal(w.t, code, r.code, "%s%s", r.stdout, r.stderr)

	all, err := w.Requests(name)
	require.NoError(w.t, err)
	require.NotEmpty(w.t, all)
	for _, request := range all {
		if request.Verb != "get" && request.Verb != "list" {
			assert.Contains(w.t, request.URI, "dryRun=All", request.Verb)
		}
	}
	return r
}

// previewed returns the action on each "Kind/name", with " and roll" where pods are replaced.
func (w *world) previewed(manifest string) map[string]string {
	w.t.Helper()
	var diffs []struct{ Changes []diff.Change }
	require.NoError(w.t, json.Unmarshal([]byte(w.diff(1, manifest, "-o", "json").stdout), &diffs))
	require.Len(w.t, diffs, 1)
	actions := map[string]string{}
	for _, c := range diffs[0].Changes {
		actions[c.Kind+"/"+c.Name] = string(c.Action) + map[bool]string{true: " and roll"}[c.Rolls]
	}
	return actions
}

// census returns the objects that carry a Bundle's label, by "Kind/name".
func (w *world) census(bundle string) map[string]unstructured.Unstructured {
	w.t.Helper()
	objects := map[string]unstructured.Unstructured{}
	for _, kindName := range []string{"ConfigMap", "Secret", "Deployment", "PodDisruptionBudget"} {
		client, _ := w.locate(kindName)
		list, err := client.List(w.ctx, metav1.ListOptions{LabelSelector: "sheaf.dev/bundle=" + bundle})
		require.NoError(w.t, err)
		for _, obj := range list.Items {
			objects[kindName+"/"+obj.GetName()] = obj
		}
	}
	return objects
}

// carriedOut applies the Bundle "app", and returns what the controller did, in the words of previewed.
func (w *world) carriedOut(manifest string) map[string]string {
	w.t.Helper()
	before := w.census("app")
	asked := len(w.requests())
	w.apply(manifest)
	w.awaitReady("app")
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
		case old.GetGeneration() != now.GetGeneration(), inline(old.Object["data"]) != inline(now.Object["data"]):
			actions[id] = string(diff.Update)
		}
	}
	for _, kindName := range []string{"ConfigMap", "Secret", "Deployment", "PodDisruptionBudget"} {
		for _, name := range w.requests()[asked:].on(w.kinds[kindName].Resource).writes().succeeded().names() {
			if name != "" { // A create names its object only in its body.
				assert.Contains(w.t, actions, kindName+"/"+name, "the controller wrote it")
			}
		}
	}
	return actions
}

func TestDiffForetellsWhatTheControllerThenDoes(t *testing.T) {
	t.Parallel()
	w := running(t)
	sealed := func(value string) string {
		return having(resource("sealed", `{apiVersion: v1, kind: ConfigMap, metadata: {name: sealed}, immutable: true, data: {key: `+value+`}}`), "updatePolicy: Recreate")
	}
	web := strings.Replace(workload("Deployment", "web"), "name: main,", "name: main, envFrom: [{configMapRef: {name: settings}}],", 1)
	first := bundleManifest("app", "", configMapOf("settings", "one"), consumer("copy", "settings", "data.key"), configMap("same"), sealed("one"),
		web, workload("Deployment", "scaled"), workload("Deployment", "old"))
	second := bundleManifest("app", "", configMapOf("settings", "two"), consumer("copy", "settings", "data.key"), configMap("same"), sealed("two"),
		web, having(strings.Replace(workload("Deployment", "scaled"), "replicas: 2", "replicas: 3", 1), "disruptionBudget: {maxUnavailable: 2}"),
		workload("Deployment", "new"))

	previewed := w.previewed(first)
	assert.Len(t, previewed, 10)
	assert.False(t, w.exists("Bundle/app"))
	assert.Equal(t, previewed, w.carriedOut(first))
	assert.Empty(t, w.diff(0, first).stdout)

	previewed = w.previewed(second)
	assert.Equal(t, map[string]string{
		"ConfigMap/settings": "change", "ConfigMap/copy": "change", "ConfigMap/sealed": "replace",
		"Deployment/web":    "change and roll",
		"Deployment/scaled": "change", "PodDisruptionBudget/scaled-pdb": "change",
		"Deployment/new": "create", "PodDisruptionBudget/new-pdb": "create",
		"Deployment/old": "prune", "PodDisruptionBudget/old-pdb": "prune",
	}, previewed)
	out := w.diff(1, second).stdout
	assertSays(t, out, "-  key: one", "+  key: two", "rolls its pods", "2 to prune")
	assert.Equal(t, previewed, w.carriedOut(second))
	assert.Empty(t, w.diff(0, second).stdout)
}

func TestDiffShowsNeitherTheOldSecretNorTheNew(t *testing.T) {
	t.Parallel()
	w := running(t)
	secret := func(name, value string) string {
		return resource(name, fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {password: %s, pin: "42"}}`, name, value))
	}
	const exposed = `
- name: exposed
  references: [{name: password, resource: login, path: data.password, allowSecret: true}]
  spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: exposed}, data: {key: "db://!{password}@host"}}}`
	web := strings.Replace(workload("Deployment", "web"), "name: main,", "name: main, envFrom: [{secretRef: {name: login}}],", 1)
	release := func(value, consumer string) string {
		nested := w.json(bundleManifest("inner", "", secret("inner", "inner-"+value)))
		return bundleManifest("app", "", secret("login", value), consumer, web, resource("inner", string(nested)))
	}
	check := func(manifest string, words ...string) {
		t.Helper()
		for _, args := range [][]string{nil, {"-o", "json"}} {
			r := w.diff(1, manifest, args...)
			assertSays(t, r.stdout, words...)
			for _, value := range []string{"first-horse", "second-horse"} {
				assert.NotContains(t, r.stdout+r.stderr, value)
				assert.NotContains(t, r.stdout+r.stderr, base64.StdEncoding.EncodeToString([]byte(value)))
			}
			assert.NotContains(t, r.stdout, "NDI=", "a short value")
			assert.NotRegexp(t, `Secret/login\W+[0-9a-f]{20}`, r.stdout, "a digest to guess against")
		}
	}

	relayed := exposed + `
- name: relay
  references: [{name: url, resource: exposed, path: data.key, allowSecret: true}]
  spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: relay}, data: {key: "!{url}"}}}`
	check(release("first-horse", relayed), "password: (secret, new)")
	w.apply(release("first-horse", relayed))
	w.awaitReady("app")
	check(release("second-horse", relayed), "password: (secret, old)", "password: (secret, new)", "pin: (secret)", "key: (secret, new)")
	check(release("second-horse", configMap("exposed")+"\n"+configMap("relay")), "key: (secret, old)")
}

func TestDiffMarksWhatItCannotKnowAndFailsOnWhatWouldStall(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.define("Widget", withStatus)
	assertSays(t, w.diff(1, bundleManifest("app", "", widget("db"), consumer("url", "db", "status.host"), consumer("id", "db", "metadata.uid"))).stdout,
		"create Widget db", "!{value} is not known until db is Ready", "(value: not yet known)")

	w.define("Widget", withStatus, annotated(v1.AnnotationEnabled, "false"))
	assertSays(t, w.diff(1, bundleManifest("app", "", widget("db"))).stdout, "wait Widget db", "sheaf enable widgets."+w.group)

	w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}}`)
	assertSays(t, w.diff(2, bundleManifest("app", "", configMap("theirs"))).stdout, "fail ConfigMap theirs", "adopt: true")
	refused := strings.Replace(workload("Deployment", "web"), "replicas: 2", "replicas: -1", 1)
	assertSays(t, w.diff(2, bundleManifest("app", "", refused)).stdout, "fail Deployment web", "spec.replicas")
	assertSays(t, w.diff(2, bundleManifest("app", "", configMap("a", "absent"))).stderr, "stdin:1:", `"absent"`)
}

func TestDiffShowsAStallBehindAReleaseAndTheBundlesAfterIt(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", configMap("source"), configMap("copy"))
	w.awaitReady("app")

	stalls := bundleManifest("app", "", configMap("source"), strings.Replace(consumer("copy", "source", "metadata.*"), "  references:", "  "+retain+"\n  references:", 1))
	stream := string(w.json(stalls)) + "\n---\n" + string(w.json(bundleManifest("next", "", configMap("new"))))
	r := w.trySheaf(w.Kubeconfig, stream, "diff", "-f", "-")
	assert.Equal(t, 2, r.code)
	assertSays(t, r.stdout, "fail ConfigMap copy", "narrow it to one", "create ConfigMap new")
	assert.Contains(t, r.stderr, "Bundle app would stall")
}

func TestDiffSeesAChangedObjectBesideTheBundleThatReadsIt(t *testing.T) {
	t.Parallel()
	w := running(t)
	values := func(tag string) string {
		return `{apiVersion: v1, kind: ConfigMap, metadata: {name: values}, data: {tag: ` + tag + `}}`
	}
	bundle := bundleManifest("app", "", outside("v1", "ConfigMap", "values"), consumer("web", "values", "data.tag"))
	w.apply(values("old"))
	w.apply(bundle)
	w.awaitReady("app")
	list := func(tag string) string {
		return fmt.Sprintf(`{"apiVersion": "v1", "kind": "List", "items": [%s, %s]}`, w.json(bundle), w.json(values(tag)))
	}
	assertSays(t, w.diff(1, list("new")).stdout, "change ConfigMap web", "+  key: new")
	w.diff(0, list("old"))
}

// awaitOverQuota waits until a quota refuses an object, since admission reads quotas from a cache.
func (w *world) awaitOverQuota(manifest string) {
	w.t.Helper()
	obj := w.parse(manifest)
	client, _ := w.locate(obj.GetKind())
	w.eventually(func(c *assert.CollectT) {
		_, err := client.Create(w.ctx, obj, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		assert.ErrorContains(c, err, "exceeded quota")
	})
}

func TestDiffOfARenameOfAQuotaAndOfAnotherBundlesObject(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", workload("Deployment", "web"))
	w.bundle("other", having(configMap("theirs"), retain))
	w.awaitReady("app")
	w.awaitReady("other")
	renamed := strings.Replace(workload("Deployment", "web"), "metadata: {name: web}", "metadata: {name: renamed}", 1)
	assertSays(t, w.diff(1, bundleManifest("app", "", renamed)).stdout, "create PodDisruptionBudget renamed-pdb", "prune PodDisruptionBudget web-pdb")

	w.apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {services: "0"}}}`)
	w.awaitField("ResourceQuota/none", ".status.hard.services", "0")
	w.awaitOverQuota(`{apiVersion: v1, kind: Service, metadata: {name: probe}, spec: {ports: [{port: 80}]}}`)
	assertSays(t, w.diff(2, bundleManifest("new", adopt, service, configMap("theirs"), configMap("fine"))).stdout,
		"fail Service web", "exceeded quota", "fail ConfigMap theirs", "belongs to Bundle", "create ConfigMap fine")
}
