package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestViewReadsNoSecretThatWasPackedOrIsInATemplateOrAnInput(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		p.Apply(p.Offline(0, `{apiVersion: v1, kind: Secret, metadata: {name: packed}, stringData: {password: `+tenantPassword+`}}`, "pack", "packed", "-f", "-").Stdout)
		p.Publish(TemplateManifest("App", AppInputs, QuickRollout, "",
			Resource("secret", `{apiVersion: v1, kind: Secret, metadata: {name: app}, stringData: {fixed: `+tenantPassword+`, given: "!{inputs.text}"}}`)), v1.ReasonReady)
		p.Instance("App/a", "text: "+tenantPassword)
		p.AwaitReady("packed")
		const revision = "BundleTemplateRevision/app-1"
		private := []string{"Bundle/packed", "Bundle/a", "App/a"}

		for _, role := range []string{"edit", "admin"} {
			user := p.As(role)
			p.AwaitAccess(role+"-"+p.NS, "get", p.Kinds["App"].GroupResource(), true)
			for _, id := range private {
				all, name := user.Locate(id)
				_, err := all.Get(p.Ctx, name, metav1.GetOptions{}, "status")
				assert.NoError(t, err, role)
				_, err = all.List(p.Ctx, metav1.ListOptions{})
				assert.NoError(t, err, role)
			}
		}
		// A viewer of the whole cluster could also reach the cluster-scoped kinds.
		p.Bind("ClusterRoleBinding", "viewer", "ClusterRole", "view", "view-"+p.NS)
		viewer := p.As("view")
		p.AwaitAccess("view-"+p.NS, "list", p.Kinds["Namespace"].GroupResource(), true)
		for _, id := range append([]string{"BundleTemplate/app", revision}, private...) {
			assert.Contains(t, Inline(p.Get(id)), tenantPassword, id)
			viewer.AssertCannotRead(id)
		}

		p.ApplyAll(p.Chart("templates.enabled=true,rbac.viewBundles=true", "rbac-templates.yaml", "rbac-users.yaml"))
		for _, id := range private {
			viewer.AwaitObject(id)
		}
		viewer.AssertCannotRead("BundleTemplate/app")
		viewer.AssertCannotRead(revision)
	})
}

func TestAnEditorCannotWriteAnInstancesStatus(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		p.Publish(TemplateManifest("App", AppInputs, QuickRollout, "", Own("config", "one")), v1.ReasonReady)
		editor := p.As("edit")
		p.AwaitAccess("edit-"+p.NS, "create", p.Kinds["App"].GroupResource(), true)
		editor.Apply(InstanceManifest("App/a", "", ""))
		p.AwaitReason("App/a", v1.ReasonReady)

		instances, name := editor.Locate("App/a")
		// The server reads admission policies from a cache.
		p.EventuallyOnServer(func(c *assert.CollectT) {
			_, err := instances.Patch(p.Ctx, name, types.MergePatchType, p.JSON("status: {templateRevision: 7}"), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, "status")
			require.ErrorContains(c, err, "only Sheaf writes the status")
			assert.True(c, apierrors.IsForbidden(err))
		})
		editor.Patch("App/a", "spec: {text: changed}")
		p.AwaitReason("App/a", v1.ReasonReady)
	})
}

func TestAnEditorReachesNoObjectOfAWatchOnlyKind(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.DenyCustomKinds()
		w.Define("Widget", NotOptedIn)
		name := "widgets." + w.Group
		w.Sheaf(0, "enable", name, "--watch-only")
		w.Apply(`{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: foreign}, spec: {password: ` + tenantPassword + `}}`)
		// This Bundle's object has Sheaf's label, so it is in another cache than the first.
		w.Permit(w.Account("deployer"), "Widget")
		const output = "outputs: [{name: password, resource: %s, path: spec.password}]"
		held := WidgetOf("held", "{password: "+tenantPassword+"}")
		w.BundleWith("landlord", AsDeployer, held, Outside("$GROUP/v1", "Widget", "foreign"))
		w.AwaitReady("landlord")
		before := []string{Inline(w.Get("Widget/foreign")), Inline(w.Get("Widget/held"))}

		editor, cure := w.As("edit"), "sheaf enable "+name+" --for-editors"
		editor.AssertCannotRead("Widget/foreign")
		for _, target := range []string{"foreign", "held", "absent"} {
			for way, resources := range map[string]string{
				"read":    Outside("$GROUP/v1", "Widget", target) + Consumer("loot", target, "spec.password"),
				"adopt":   Having(Widget(target), Adopt),
				"declare": Widget(target),
			} {
				editor.BundleWith(way+"-"+target, fmt.Sprintf(output, target), resources)
			}
		}
		for _, target := range []string{"foreign", "held", "absent"} {
			for _, way := range []string{"read", "adopt", "declare"} {
				bundle := way + "-" + target
				s := w.AwaitState(bundle, target, v1.StateError, v1.ReasonForbidden, "spec.serviceAccountName", cure)
				assert.Empty(t, s.Of(target).UID, bundle)
				for _, private := range []string{tenantPassword, "landlord"} {
					assert.NotContains(t, Inline(s)+Inline(w.Events(t, bundle)), private, bundle)
				}
				w.RemoveBundle(bundle)
			}
		}
		assert.False(t, w.Exists("ConfigMap/loot"))
		assert.False(t, w.Exists("Widget/absent"))
		assert.Equal(t, before, []string{Inline(w.Get("Widget/foreign")), Inline(w.Get("Widget/held"))})

		// What an account has written is not the Bundle's to read without it.
		editor.BundleWith("landlord", fmt.Sprintf(output, "held"), held)
		assert.Empty(t, w.AwaitState("landlord", "held", v1.StateError, v1.ReasonForbidden, cure).Outputs)

		w.Sheaf(0, strings.Fields(cure)[1:]...)
		editor.AwaitObject("Widget/foreign")
		editor.Bundle("app", Outside("$GROUP/v1", "Widget", "foreign"), Consumer("loot", "foreign", "spec.password"))
		w.AwaitField("ConfigMap/loot", ".data.key", tenantPassword)
	})
}
