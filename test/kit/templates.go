package kit

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	templatecrd "sheaf.dev/sheaf/internal/template/crd"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	QuickRollout = "soak: 100ms, maxConcurrent: 100%"
	// AppInputs are the inputs of most tests' kinds.
	AppInputs = `properties: {text: {type: string, default: hello}, extra: {type: string}, items: {type: array, items: {type: string}}}`
)

// TemplateManifest defines a kind, and has its name in lower case. The other arguments are in flow style, without braces.
func TemplateManifest(kindName, inputs, rollout, settings string, resources ...string) string {
	return fmt.Sprintf("apiVersion: sheaf.dev/v1\nkind: BundleTemplate\nmetadata: {name: %s}\nspec:\n  api: {kind: %s}\n  inputs: {%s}\n  rollout: {%s}\n  bundle:%s",
		strings.ToLower(kindName), kindName, inputs, rollout, strings.ReplaceAll("\n"+settings+"\nresources:\n"+strings.Join(resources, "\n"), "\n", "\n    "))
}

// Own is a resource, and a ConfigMap that has the instance's name and that of the resource.
func Own(name, value string, needs ...string) string {
	return Resource(name, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: "!{instance.metadata.name}-%s"}, data: {key: %q}}`, name, value), needs...)
}

// Publish applies a template, and waits for the reason of its Ready condition.
func (w *World) Publish(manifest string, reason v1.Reason, words ...string) v1.BundleTemplateStatus {
	w.T.Helper()
	obj := w.Apply(manifest)
	api := ReadInto[v1.BundleTemplate](w.T, w, "BundleTemplate/"+obj.GetName()).Spec.API
	if reason != v1.ReasonNotOwned {
		w.Kinds[api.Kind] = Kind{templatecrd.Resource(api), true}
	}
	w.AwaitReason("BundleTemplate/"+obj.GetName(), reason, words...)
	return ReadInto[v1.BundleTemplate](w.T, w, "BundleTemplate/"+obj.GetName()).Status
}

func InstanceManifest(id, metadata, spec string) string {
	kindName, name, _ := strings.Cut(id, "/")
	return fmt.Sprintf(`{apiVersion: apps.sheaf.dev/v1, kind: %s, metadata: {name: %s, %s}, spec: {%s}}`, kindName, name, metadata, spec)
}

// Instance applies an instance, and waits until it is Ready.
func (w *World) Instance(id, spec string) {
	w.T.Helper()
	w.Apply(InstanceManifest(id, "", spec))
	w.AwaitReason(id, v1.ReasonReady)
}

type instance struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            v1.InstanceStatus `json:"status"`
}

// AwaitReason waits until the Ready condition of an instance or a template has the reason, and all the words in its message.
func (w *World) AwaitReason(id string, reason v1.Reason, words ...string) (s v1.InstanceStatus) {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) {
		obj := ReadInto[instance](c, w, id)
		s = obj.Status
		require.Equal(c, obj.Generation, s.ObservedGeneration, "the observed generation of %s", id)
		ready := meta.FindStatusCondition(s.Conditions, v1.ConditionReady)
		assert.EqualValues(c, reason, ready.Reason, "%s: %s", id, ready.Message)
		AssertSays(c, ready.Message, words...)
	})
	return s
}

func (w *World) AwaitTemplateRevision(id string, revision int) {
	w.T.Helper()
	w.AwaitField(id, ".status.templateRevision", fmt.Sprint(revision))
}

// Chart renders some files of the chart for a release in the world's namespace.
func (w *World) Chart(values string, files ...string) string {
	w.T.Helper()
	args := []string{"template", "sheaf", filepath.Join(RepoRoot, "deploy", "chart"), "--namespace", w.NS, "--set", values}
	for _, file := range files {
		args = append(args, "--show-only", "templates/"+file)
	}
	out, err := exec.CommandContext(w.Ctx, HelmPath(w.T), args...).CombinedOutput()
	require.NoError(w.T, err, "%s", out)
	return string(out)
}

// GrantTemplates gives the world's controllers the chart's rights for templates.
func (w *World) GrantTemplates() {
	w.T.Helper()
	w.ApplyAll(w.Chart("templates.enabled=true", "rbac-templates.yaml"))
	w.Bind("ClusterRoleBinding", "templates", "ClusterRole", "sheaf:"+w.NS+":templates", w.ControllerUser)
	w.AwaitAccess(w.ControllerUser, "update", w.Kinds["Bundle"].GroupResource(), true)
}

// makeHelm is for a plain `go test`, which may be the first to need Helm.
var makeHelm = sync.OnceValues(exec.Command("make", "-C", RepoRoot, "bin/tools/helm").CombinedOutput)

func HelmPath(t *testing.T) string {
	t.Helper()
	out, err := makeHelm()
	require.NoError(t, err, "%s", out)
	return filepath.Join(RepoRoot, "bin", "tools", "helm")
}
