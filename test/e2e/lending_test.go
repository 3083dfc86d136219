package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// assertCannotRead checks that the world's user can neither get an object nor list its kind.
func (w *world) assertCannotRead(id string) {
	w.t.Helper()
	_, err := w.read(id)
	assert.True(w.t, apierrors.IsForbidden(err), "get %s: %v", id, err)
	all, _ := w.locate(id)
	_, err = all.List(w.ctx, metav1.ListOptions{})
	assert.True(w.t, apierrors.IsForbidden(err), "list %s: %v", id, err)
}

func TestViewReadsNoSecretThatWasPackedOrIsInATemplateOrAnInput(t *testing.T) {
	t.Parallel()
	p := newPlatform(t, 0)
	p.apply(p.offline(0, `{apiVersion: v1, kind: Secret, metadata: {name: packed}, stringData: {password: `+tenantPassword+`}}`, "pack", "packed", "-f", "-").stdout)
	p.publish(templateManifest("App", appInputs, quickRollout, "",
		resource("secret", `{apiVersion: v1, kind: Secret, metadata: {name: app}, stringData: {fixed: `+tenantPassword+`, given: "!{inputs.text}"}}`)), v1.ReasonReady)
	p.instance("App/a", "text: "+tenantPassword)
	p.awaitReady("packed")
	p.kinds["BundleTemplateRevision"] = kind{GroupVersionResource: v1.GroupVersion.WithResource("bundletemplaterevisions")}
	revision := "BundleTemplateRevision/" + p.kubectl("get", "bundletemplaterevisions", "-o", "jsonpath={.items[0].metadata.name}")
	private := []string{"Bundle/packed", "Bundle/a", "App/a"}

	for _, role := range []string{"edit", "admin"} {
		user := p.as(role)
		p.awaitAccess(role+"-"+p.ns, "get", p.kinds["App"].GroupResource(), true)
		for _, id := range private {
			all, name := user.locate(id)
			_, err := all.Get(p.ctx, name, metav1.GetOptions{}, "status")
			assert.NoError(t, err, role)
			_, err = all.List(p.ctx, metav1.ListOptions{})
			assert.NoError(t, err, role)
		}
	}
	// A viewer of the whole cluster could also reach the cluster-scoped kinds.
	p.bind("ClusterRoleBinding", "viewer", "ClusterRole", "view", "view-"+p.ns)
	viewer := p.as("view")
	p.awaitAccess("view-"+p.ns, "list", p.kinds["Namespace"].GroupResource(), true)
	for _, id := range append([]string{"BundleTemplate/app", revision}, private...) {
		assert.Contains(t, inline(p.get(id)), tenantPassword, id)
		viewer.assertCannotRead(id)
	}

	p.runTool(p.Kubectl, p.helm("template", "sheaf", filepath.Join(repoRoot, "deploy", "chart"), "--set", "templates.enabled=true,rbac.viewBundles=true",
		"--show-only", "templates/rbac-templates.yaml", "--show-only", "templates/rbac-users.yaml"), "apply", "-f", "-")
	for _, id := range private {
		viewer.awaitObject(id)
	}
	viewer.assertCannotRead("BundleTemplate/app")
	viewer.assertCannotRead(revision)
}

func TestAnEditorCannotWriteAnInstancesStatus(t *testing.T) {
	t.Parallel()
	p := newPlatform(t, 0)
	p.publish(templateManifest("App", appInputs, quickRollout, "", own("config", "one")), v1.ReasonReady)
	editor := p.as("edit")
	p.awaitAccess("edit-"+p.ns, "create", p.kinds["App"].GroupResource(), true)
	editor.apply(instanceManifest("App/a", "", ""))
	p.awaitReason("App/a", v1.ReasonReady)

	instances, name := editor.locate("App/a")
	// The server reads admission policies from a cache.
	p.eventually(func(c *assert.CollectT) {
		_, err := instances.Patch(p.ctx, name, types.MergePatchType, p.json("status: {templateRevision: 7}"), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, "status")
		require.ErrorContains(c, err, "only Sheaf writes the status")
		assert.True(c, apierrors.IsForbidden(err))
	})
	editor.patch("App/a", "spec: {text: changed}")
	p.awaitReason("App/a", v1.ReasonReady)
}

func TestAnEditorReachesNoObjectOfAWatchOnlyKind(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.denyCustomKinds()
	w.define("Widget", notOptedIn)
	name := "widgets." + w.group
	w.sheaf(0, "enable", name, "--watch-only")
	w.apply(`{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: foreign}, spec: {password: ` + tenantPassword + `}}`)
	// This Bundle's object has Sheaf's label, so it is in another cache than the first.
	w.permit(w.account("deployer"), "Widget")
	const output = "outputs: [{name: password, resource: %s, path: spec.password}]"
	held := widgetOf("held", "{password: "+tenantPassword+"}")
	w.bundleWith("landlord", asDeployer, held, outside("$GROUP/v1", "Widget", "foreign"))
	w.awaitReady("landlord")
	before := []string{inline(w.get("Widget/foreign")), inline(w.get("Widget/held"))}

	editor, cure := w.as("edit"), "sheaf enable "+name+" --for-editors"
	editor.assertCannotRead("Widget/foreign")
	for _, target := range []string{"foreign", "held", "absent"} {
		for way, resources := range map[string]string{
			"read":    outside("$GROUP/v1", "Widget", target) + consumer("loot", target, "spec.password"),
			"adopt":   having(widget(target), adopt),
			"declare": widget(target),
		} {
			editor.bundleWith(way+"-"+target, fmt.Sprintf(output, target), resources)
		}
	}
	for _, target := range []string{"foreign", "held", "absent"} {
		for _, way := range []string{"read", "adopt", "declare"} {
			bundle := way + "-" + target
			s := w.awaitState(bundle, target, v1.StateError, v1.ReasonForbidden, "spec.serviceAccountName", cure)
			assert.Empty(t, s.of(target).UID, bundle)
			for _, private := range []string{tenantPassword, "landlord"} {
				assert.NotContains(t, inline(s)+inline(w.events(t, bundle)), private, bundle)
			}
			w.removeBundle(bundle)
		}
	}
	assert.False(t, w.exists("ConfigMap/loot"))
	assert.False(t, w.exists("Widget/absent"))
	assert.Equal(t, before, []string{inline(w.get("Widget/foreign")), inline(w.get("Widget/held"))})

	// What an account has written is not the Bundle's to read without it.
	editor.bundleWith("landlord", fmt.Sprintf(output, "held"), held)
	assert.Empty(t, w.awaitState("landlord", "held", v1.StateError, v1.ReasonForbidden, cure).Outputs)

	w.sheaf(0, strings.Fields(cure)[1:]...)
	editor.awaitObject("Widget/foreign")
	editor.bundle("app", outside("$GROUP/v1", "Widget", "foreign"), consumer("loot", "foreign", "spec.password"))
	w.awaitField("ConfigMap/loot", ".data.key", tenantPassword)
}
