package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	templatecrd "sheaf.dev/sheaf/internal/template/crd"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// platform is a private cluster whose controller serves templates, with the chart's rights for that.
type platform struct {
	*world
	controller *controller
}

func newPlatform(t *testing.T, nodes int) *platform {
	t.Helper()
	p := &platform{world: newWorldOn(t, privateCluster(t))}
	if nodes > 0 {
		(&pool{world: p.world}).addNodes(nodes)
	}
	roles := p.helm("template", "sheaf", filepath.Join(repoRoot, "deploy", "chart"), "--set", "templates.enabled=true", "--show-only", "templates/rbac-templates.yaml")
	p.runTool(p.Kubectl, roles, "apply", "-f", "-")
	p.bind("ClusterRoleBinding", "templates", "ClusterRole", "sheaf:"+p.ns+":templates", p.user)
	p.awaitAccess(p.user, "update", p.kinds["Bundle"].GroupResource(), true)
	p.kinds[v1.BundleTemplateKind.Kind] = kind{GroupVersionResource: v1.GroupVersion.WithResource("bundletemplates")}
	p.restart()
	return p
}

// restart kills the controller, if there is one, and starts another.
func (p *platform) restart() {
	p.t.Helper()
	if p.controller != nil {
		p.controller.kill()
	}
	p.controller = p.start("--namespace=", "--enable-templates", "--template-groups", templatecrd.DefaultGroup)
}

const (
	quickRollout = "soak: 100ms, maxConcurrent: 100%"
	// appInputs are the inputs of most tests' kinds.
	appInputs = `properties: {text: {type: string, default: hello}, extra: {type: string}, items: {type: array, items: {type: string}}}`
)

// templateManifest defines a kind, and has its name in lower case. The other arguments are in flow style, without braces.
func templateManifest(kindName, inputs, rollout, settings string, resources ...string) string {
	return fmt.Sprintf("apiVersion: sheaf.dev/v1\nkind: BundleTemplate\nmetadata: {name: %s}\nspec:\n  api: {kind: %s}\n  inputs: {%s}\n  rollout: {%s}\n  bundle:%s",
		strings.ToLower(kindName), kindName, inputs, rollout, strings.ReplaceAll("\n"+settings+"\nresources:\n"+strings.Join(resources, "\n"), "\n", "\n    "))
}

// own is a resource, and a ConfigMap that has the instance's name and that of the resource.
func own(name, value string, needs ...string) string {
	return resource(name, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: "!{instance.metadata.name}-%s"}, data: {key: %q}}`, name, value), needs...)
}

// publish applies a template, and waits for the reason of its Ready condition.
func (p *platform) publish(manifest string, reason v1.Reason, words ...string) v1.BundleTemplateStatus {
	p.t.Helper()
	obj := p.apply(manifest)
	api := readInto[v1.BundleTemplate](p.t, p.world, "BundleTemplate/"+obj.GetName()).Spec.API
	if reason != v1.ReasonNotOwned {
		p.kinds[api.Kind] = kind{templatecrd.Resource(api), true}
	}
	p.awaitReason("BundleTemplate/"+obj.GetName(), reason, words...)
	return readInto[v1.BundleTemplate](p.t, p.world, "BundleTemplate/"+obj.GetName()).Status
}

func instanceManifest(id, metadata, spec string) string {
	kindName, name, _ := strings.Cut(id, "/")
	return fmt.Sprintf(`{apiVersion: apps.sheaf.dev/v1, kind: %s, metadata: {name: %s, %s}, spec: {%s}}`, kindName, name, metadata, spec)
}

// instance applies an instance, and waits until it is Ready.
func (p *platform) instance(id, spec string) {
	p.t.Helper()
	p.apply(instanceManifest(id, "", spec))
	p.awaitReason(id, v1.ReasonReady)
}

type instance struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            v1.InstanceStatus `json:"status"`
}

// awaitReason waits until the Ready condition of an instance or a template has the reason, and all the words in its message.
func (p *platform) awaitReason(id string, reason v1.Reason, words ...string) (s v1.InstanceStatus) {
	p.t.Helper()
	p.eventually(func(c *assert.CollectT) {
		obj := readInto[instance](c, p.world, id)
		s = obj.Status
		require.Equal(c, obj.Generation, s.ObservedGeneration, "the observed generation of %s", id)
		ready := meta.FindStatusCondition(s.Conditions, v1.ConditionReady)
		assert.EqualValues(c, reason, ready.Reason, "%s: %s", id, ready.Message)
		assertSays(c, ready.Message, words...)
	})
	return s
}

func (p *platform) awaitTemplateRevision(id string, revision int) {
	p.t.Helper()
	p.awaitField(id, ".status.templateRevision", fmt.Sprint(revision))
}
