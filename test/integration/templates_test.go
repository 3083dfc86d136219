package integration

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestAnInstanceThatCannotBeExpandedSaysWhy(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		loop := `- {name: "item-!{each.item}", forEach: {item: "inputs.?items"}, spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: "item-!{each.item}"}}}}`
		p.Publish(TemplateManifest("Fragile", AppInputs, "", "", Own("main", "!{inputs.extra}"), loop), v1.ReasonReady)
		p.Instance("Fragile/a", "extra: x, items: [one, two]")
		bundle := p.Get("Bundle/a").GetResourceVersion()

		p.Instance("Fragile/a", "extra: x, items: [two, one]")
		for spec, words := range map[string][]string{
			"items: [one, two]":           {"no such key: extra", ".?", "stays as it is"},
			"extra: x, items: [one, one]": {"both give the name"},
			"extra: x, items: [a b]":      {"should match"},
		} {
			p.Apply(InstanceManifest("Fragile/a", "", spec))
			p.AwaitReason("Fragile/a", v1.ReasonInvalid, words...)
		}
		assert.Equal(t, bundle, p.Get("Bundle/a").GetResourceVersion())
	})
}

func TestAnInstanceOwnsOneBundleAndNoOther(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		p.Publish(TemplateManifest("Owner", AppInputs, "", "", Own("main", "!{inputs.text}")), v1.ReasonReady)
		p.Bundle("taken", ConfigMap("mine"))
		p.AwaitReady("taken")
		p.Apply(InstanceManifest("Owner/taken", "", ""))
		p.AwaitReason("Owner/taken", v1.ReasonNotOwned, "is not this instance's")
		p.RemoveAndAwait("Owner/taken")
		assert.EqualValues(t, 1, p.Get("Bundle/taken").GetGeneration())

		p.Instance("Owner/a", "")
		p.Patch("Bundle/a", "spec: {suspend: true}")
		p.AwaitField("Bundle/a", ".spec.suspend", "")
		p.AwaitReady("a")
		object := p.UID("ConfigMap/a-main")
		p.RemoveWith("Owner/a", metav1.DeletePropagationOrphan)
		p.AwaitGone("Owner/a")
		p.AssertLetGo("Bundle/a")
		p.Instance("Owner/a", "text: again")
		assert.Equal(t, object, p.UID("ConfigMap/a-main"))
		assert.Equal(t, "again", p.Field("ConfigMap/a-main", ".data.key"))
	})
}

func TestAKindHasOneTemplate(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		first := TemplateManifest("Claimed", AppInputs, "", "", Own("main", "first"))
		p.Publish(first, v1.ReasonReady)
		p.Instance("Claimed/a", "")
		const definition = "CustomResourceDefinition/claimeds.apps.sheaf.dev"
		version := p.Get(definition).GetResourceVersion()
		for _, api := range []string{"{kind: Claimed}", "{kind: Claimed, plural: others}", "{kind: Other, plural: claimeds}"} {
			p.Publish(strings.NewReplacer("name: claimed", "name: second", "{kind: Claimed}", api, "first", "second").Replace(first), v1.ReasonNotOwned, "the template claimed")
			p.RemoveAndAwait("BundleTemplate/second")
		}
		assert.Equal(t, version, p.Get(definition).GetResourceVersion())
		p.Instance("Claimed/a", "text: still served")
		assert.Equal(t, "first", p.Field("ConfigMap/a-main", ".data.key"))
		p.Publish(strings.NewReplacer("name: claimed", "name: elsewhere", "{kind: Claimed}", "{kind: Far, group: example.org}").Replace(first), v1.ReasonInvalid, "templates.groups")
	})
}

func TestTheDeletionOfTemplatesAndInstancesEndsInOrder(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		p.Publish(TemplateManifest("Inner", AppInputs, "", "outputs: [{name: said, resource: main, path: data.key}]", Own("main", "!{inputs.text}")), v1.ReasonReady)
		inner := Resource("inner", InstanceManifest(`Inner/"!{instance.metadata.name}-inner"`, "", `text: "!{inputs.text}"`))
		p.Publish(TemplateManifest("Outer", AppInputs, "", "", inner, Own("echo", "!{resources.inner.status.outputs.said}")), v1.ReasonReady)
		p.Instance("Outer/a", `text: "!{password}"`)
		assert.Equal(t, "!{password}", p.Field("ConfigMap/a-echo", ".data.key"))

		for _, name := range []string{"inner", "outer"} {
			p.Remove("BundleTemplate/" + name)
			p.AwaitReason("BundleTemplate/"+name, v1.ReasonDeleting, p.NS+"/a")
		}
		p.Instance("Outer/a", "text: served")
		release := p.Hold("ConfigMap/a-inner-main")
		p.Remove("Outer/a")
		p.AwaitReason("Inner/a-inner", v1.ReasonDeleting, "test.sheaf.dev/hold")
		assert.True(t, p.Exists("Outer/a"))
		release()
		for _, id := range []string{"Outer/a", "BundleTemplate/inner", "BundleTemplate/outer"} {
			p.AwaitGone(id)
		}
		assert.True(t, p.Exists("CustomResourceDefinition/inners.apps.sheaf.dev"))
		assert.NotContains(t, p.Names("BundleTemplateRevision", ""), "inner")
	})
}

func TestAHarmfulRevisionIsRejected(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		const value = "!{inputs.text} !{inputs.?extra.orValue('none')}"
		good := TemplateManifest("Careful", AppInputs, QuickRollout, "", Own("main", value), Own("spare", ""))
		p.Publish(good, v1.ReasonReady)
		p.Instance("Careful/a", "items: [one]")
		for cause, harmful := range map[string]string{
			"lose its stored input spec.items": strings.Replace(good, "items: {type: array", "list: {type: array", 1),
			"a new default would change it":    strings.Replace(good, "extra: {type: string}", "extra: {type: string, default: new}", 1),
			"no such key: extra":               strings.Replace(good, "?extra.orValue('none')", "extra", 1),
			"spec.extra: Required":             strings.Replace(good, "inputs: {", "inputs: {required: [extra], ", 1),
			"failed rule":                      strings.Replace(good, "inputs: {", `inputs: {x-kubernetes-validations: [{rule: "has(self.extra)"}], `, 1),
		} {
			AssertSays(t, p.Diff(2, harmful).Stdout, "invalid "+p.NS+"/a", cause)
			assert.EqualValues(t, 1, p.Publish(harmful, v1.ReasonRejected, p.NS+"/a", cause, "Instances keep running revision 1").Revision)
		}
		p.Publish(strings.Replace(good, "inputs.text", "inputs.txet", 1), v1.ReasonInvalid, `did you mean "text"`)
		p.Instance("Careful/a", "items: [one], text: served")

		smaller := TemplateManifest("Careful", AppInputs, QuickRollout, "", Own("main", "!{inputs.extra}"))
		p.Publish(smaller, v1.ReasonRejected)
		p.Apply(InstanceManifest("Careful/a", "", "extra: fixed"))
		p.AwaitTemplateRevision("Careful/a", 2)
		p.AwaitGone("ConfigMap/a-spare")
		AssertSays(t, p.Diff(1, strings.ReplaceAll(smaller, "-main", "-renamed")).Stdout, "prunes ConfigMap a-main", "1 would lose an object")
	})
}

func TestARevertOrAPinRunsNoJobAndDeletesNoClaim(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		const reverting = QuickRollout + ", onFailure: Revert"
		release := func(schema, value string, more ...string) string {
			return TemplateManifest("Stateful", AppInputs, reverting, "", append(more, Released(Job("migrate", ""), schema), Own("main", value, "migrate"))...)
		}
		p.Publish(release("1", "one"), v1.ReasonReady)
		p.Instance("Stateful/a", "")
		p.Publish(release("1", "two", Claim("added", p.LateClass()), FailingCheck("main", "added")), v1.ReasonRolloutHalted, "It is reverted")
		p.AwaitReason("Stateful/a", v1.ReasonReady)
		assert.Equal(t, "one", p.Field("ConfigMap/a-main", ".data.key"))
		p.AwaitPruning("a", "added", v1.ReasonRolledBack)

		p.Publish(release("2", "three", FailingCheck("main")), v1.ReasonRolloutHalted, "still runs revision 3 (RollbackBlocked)")
		p.AwaitReason("Stateful/a", v1.ReasonRollbackBlocked, `"migrate" has run`)
		migration := p.UID("Job/migrate")
		p.Publish(release("2", "four"), v1.ReasonReady)
		p.Publish(release("2", "five"), v1.ReasonReady)

		AssertSays(t, p.Sheaf(1, "rollback", "bundletemplate/stateful", "--to", "1").Stdout, p.NS+"/a stays on revision 5", `"migrate" has run`)
		for pin, reason := range map[string]v1.Reason{"1": v1.ReasonRollbackBlocked, "3": v1.ReasonInvalid} {
			p.Annotate("Stateful/a", v1.AnnotationTemplateRevision, pin)
			p.AwaitReason("Stateful/a", reason)
		}
		p.Annotate("Stateful/a", v1.AnnotationTemplateRevision, "4")
		p.AwaitField("ConfigMap/a-main", ".data.key", "four")
		assert.EqualValues(t, 1, p.Publish(release("2", "six"), v1.ReasonReady).Instances.Pinned)
		p.Patch("Stateful/a", "metadata: {annotations: null}")
		p.AwaitField("ConfigMap/a-main", ".data.key", "six")
		assert.Equal(t, migration, p.UID("Job/migrate"))
	})
}

func TestATemplateRollsBackAndLeavesAHeldInstance(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		release := func(value string) string {
			return TemplateManifest("Regret", AppInputs, QuickRollout, KeepHistory, Own("main", value+" !{inputs.text}"))
		}
		p.Publish(release("one"), v1.ReasonReady)
		AssertSays(t, p.Sheaf(1, "rollback", "bundletemplate/regret").Stderr, "no stored revision before revision 1")
		p.Instance("Regret/a", "")
		p.Instance("Regret/b", "")
		p.Publish(release("two"), v1.ReasonReady)
		p.Instance("Regret/b", "text: regretted")
		p.Sheaf(0, "rollback", "regret/b")
		p.AwaitField("Regret/b", ".status.held", "true")
		AssertSays(t, p.Diff(1, release("three")).Stdout, "held "+p.NS+"/b", "1 pinned")

		AssertSays(t, p.Sheaf(0, "rollback", "bundletemplate/regret", "--dry-run").Stdout, p.NS+"/a would go from revision 2 to 1")
		p.Sheaf(0, "rollback", "bundletemplate/regret")
		p.AwaitReason("BundleTemplate/regret", v1.ReasonRolloutHalted, "It is reverted")
		p.AwaitField("ConfigMap/a-main", ".data.key", "one hello")
		p.AwaitField("ConfigMap/b-main", ".data.key", "two hello")
		p.AwaitField("Regret/a", ".status.templateRevision", "1")
		AssertSays(t, p.Sheaf(0, "rollback", "bundletemplate/regret", "--dry-run").Stdout, "No instance would move")
	})
}

func TestAnInstanceRollsBack(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		p.Publish(TemplateManifest("Careless", AppInputs, QuickRollout, AutoRollback, Own("main", "!{inputs.text}")), v1.ReasonReady)
		for _, text := range []string{"first", "second"} {
			p.Instance("Careless/a", "text: "+text)
		}
		AssertSays(t, p.Sheaf(1, "rollback", "careless/a", "--force").Stderr, "only the Bundle")
		p.Sheaf(0, "rollback", "careless/a")
		p.AwaitReason("Careless/a", v1.ReasonRolledBack, "Revision 1 is running")
		assert.Equal(t, "first", p.Field("ConfigMap/a-main", ".data.key"))
		revisions := p.Sheaf(0, "history", "careless/a").Stdout
		AssertSays(t, revisions, "in place of the spec")
		assert.NotContains(t, revisions, "GENERATION")
		AssertSays(t, p.Sheaf(1, "eject", "careless/a").Stderr, "--cascade=orphan", "sheaf eject a")
		p.Annotate("Careless/a", v1.AnnotationRetry, "1")
		p.AwaitReason("Careless/a", v1.ReasonReady)
		p.Annotate("Careless/a", v1.AnnotationRollback, "2:1:force")
		p.AwaitField("Bundle/a", `.metadata.annotations.sheaf\.dev/retry`, "1")
		p.AwaitField("Bundle/a", `.metadata.annotations.sheaf\.dev/passed`, `{"retry":"1","rollback":"2:1:force"}`)
		p.Instance("Careless/a", "text: third")
		assert.NotContains(t, p.Get("Bundle/a").GetAnnotations()[v1.AnnotationRollback], "force")

		p.Publish(TemplateManifest("Careless", AppInputs, QuickRollout, AutoRollback, Own("main", "new"), FailingCheck()), v1.ReasonRolloutHalted, "(RolledBack)")
	})
}

func TestRenderAndTheControllerGiveTheSameBundle(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		template := TemplateManifest("Echo", AppInputs, "", "", Own("first", ""),
			Own("main", "!{inputs.text}!{inputs.?extra.orValue('')}|!{resources.first.metadata.name}|!{inputs.items.join('')}"))
		p.Publish(template, v1.ReasonReady)
		random := rand.New(rand.NewPCG(15, 0))
		text := func() (s string) {
			pieces := []string{"!", "{", "}", "!{", "!!{", "!{password}", `"`, "'", "\\", "\n", "\t", " ", "#", ": ", "é", "😀", "<&>", "\u2028", "null", "0", "%s", "$("}
			for range random.IntN(6) {
				s += pieces[random.IntN(len(pieces))]
			}
			return s
		}
		for i := range 20 {
			name, a, b, c := fmt.Sprint("echo-", i), text(), text(), text()
			manifest := Inline(map[string]any{"apiVersion": "apps.sheaf.dev/v1", "kind": "Echo", "metadata": map[string]any{"name": name},
				"spec": map[string]any{"text": a, "extra": b, "items": []string{c}}})
			obj := &unstructured.Unstructured{}
			require.NoError(t, obj.UnmarshalJSON([]byte(manifest)))
			_, err := p.TryApply(Tester, obj)
			require.NoError(t, err)
			var rendered v1.Bundle
			require.NoError(t, json.Unmarshal([]byte(p.Offline(0, template+"\n---\n"+manifest, "render", "-f", "-", "-n", p.NS, "-o", "json").Stdout), &rendered))
			p.AwaitReason("Echo/"+name, v1.ReasonReady)
			assert.JSONEq(t, Inline(rendered.Spec), Inline(p.Get("Bundle/" + name).Object["spec"]))
			assert.Equal(t, a+b+"|"+name+"-first|"+c, p.Field("ConfigMap/"+name+"-main", ".data.key"))
		}
	})
}

func TestADeletedCRDTakesNoApplicationDown(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		p.Publish(TemplateManifest("Doomed", AppInputs, "", "", Own("main", "")), v1.ReasonReady)
		p.Instance("Doomed/a", "")
		const definition = "CustomResourceDefinition/doomeds.apps.sheaf.dev"
		object, old := p.UID("ConfigMap/a-main"), p.UID(definition)
		p.Remove(definition)
		p.AwaitReplaced(definition, old)
		p.AwaitServed("Doomed")
		p.Instance("Doomed/a", "")
		assert.Equal(t, object, p.UID("ConfigMap/a-main"))
	})
}
