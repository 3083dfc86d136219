package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestAnInputWithADefaultCanLeave(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		release := func(inputs, value string) string {
			return TemplateManifest("Slim", "properties: {keep: {type: string}"+inputs+"}", QuickRollout, "", Own("main", value))
		}
		p.Publish(release(", level: {type: string, default: info}", "!{inputs.level}"), v1.ReasonReady)
		p.Instance("Slim/default", "keep: a")
		p.Instance("Slim/pinned", "")
		p.Annotate("Slim/pinned", v1.AnnotationTemplateRevision, "1")
		p.Instance("Slim/set", "level: debug")

		p.Publish(release("", "none"), v1.ReasonRejected, p.NS+"/set", "lose its stored input spec.level")
		p.Patch("Slim/set", "spec: {level: null}")
		p.AwaitReason("BundleTemplate/slim", v1.ReasonReady, "reached 2 of 3")
		assert.Equal(t, "none", p.Field("ConfigMap/default-main", ".data.key"))
		p.Annotate("Slim/pinned", "touched", "yes")
		p.settle()
		p.AwaitReason("Slim/pinned", v1.ReasonReady)
		assert.Equal(t, "info", p.Field("ConfigMap/pinned-main", ".data.key"))
	})
}

func TestAChangedDefaultIsSaidNotToReachTheInstances(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		release := func(schema, value string) string {
			return TemplateManifest("Logger", "properties: {level: {type: string"+schema+"}}", QuickRollout, "", Own("main", value))
		}
		p.Publish(release(", default: info", "!{inputs.level}"), v1.ReasonReady)
		p.Instance("Logger/one", "")
		p.Instance("Logger/own", "level: debug")
		said := []string{"1 of 2 instances", `old default "info" of spec.level`, "inputs.?level.orValue"}
		for _, next := range []string{release(", default: warn", "!{inputs.level}"), release("", "!{inputs.?level.orValue('warn')}")} {
			AssertSays(t, strings.Join(strings.Fields(p.Diff(1, next).Stdout), " "), said...)
			p.Publish(next, v1.ReasonReady, said...)
		}
		p.Patch("Logger/one", "spec: {level: null}")
		p.AwaitField("ConfigMap/one-main", ".data.key", "warn")
		p.AwaitField("BundleTemplate/logger", `.status.conditions[?(@.type=="Ready")].message`, "revision 3 has reached 2 of 2 instances")
	})
}

func TestAnInputThatItsRevisionLacksStallsAnInstance(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		p.Publish(TemplateManifest("Pin", "properties: {old: {type: string}}", QuickRollout, "", Own("main", "!{inputs.?old.orValue('none')}")), v1.ReasonReady)
		p.Instance("Pin/a", "old: mine")
		p.Annotate("Pin/a", v1.AnnotationTemplateRevision, "1")
		p.Publish(TemplateManifest("Pin", "properties: {old: {type: string}, new: {type: string}, size: {type: integer, default: 1}}", QuickRollout, "",
			Own("main", "!{inputs.?new.or(inputs.?old).orValue('none')}")), v1.ReasonReady)
		p.Instance("Pin/a", "old: still mine")

		p.Apply(InstanceManifest("Pin/a", "", "new: renamed"))
		p.AwaitReason("Pin/a", v1.ReasonInvalid, "revision 1", "sets spec.new", "stays as it is")
		assert.Equal(t, "still mine", p.Field("ConfigMap/a-main", ".data.key"))
		p.Patch("Pin/a", "metadata: {annotations: null}")
		p.AwaitField("ConfigMap/a-main", ".data.key", "renamed")

		p.Annotate("Pin/a", v1.AnnotationTemplateRevision, "1")
		p.AwaitReason("Pin/a", v1.ReasonInvalid, "sets spec.new")
		assert.Equal(t, "renamed", p.Field("ConfigMap/a-main", ".data.key"))
	})
}

func TestARuleOrRequiredMayCountOnDefaults(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		const sizes = "properties: {min: {type: integer, default: 1}, max: {type: integer, default: 3}}, "
		for kindName, more := range map[string]string{"Ruled": `x-kubernetes-validations: [{rule: "self.min <= self.max"}]`, "Needy": "required: [min]"} {
			template := TemplateManifest(kindName, sizes+more, "", "", Own(strings.ToLower(kindName), "!{inputs.min}-!{inputs.max}"))
			p.Offline(0, template, "validate", "-f", "-")
			p.Publish(template, v1.ReasonReady)
			p.Apply("{apiVersion: apps.sheaf.dev/v1, kind: " + kindName + ", metadata: {name: a}}")
			p.AwaitField("ConfigMap/a-"+strings.ToLower(kindName), ".data.key", "1-3")
		}
	})
}

func TestANullInputIsNotSetUnlessAnEarlierReleaseStoredTheRevision(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		p.Publish(TemplateManifest("Maybe", "properties: {x: {type: string, nullable: true}}", "", "", Own("main", "!{string(has(inputs.x))}")), v1.ReasonReady)
		p.Create(Tester, p.Parse(InstanceManifest("Maybe/a", "", "x: null")))
		p.AwaitField("ConfigMap/a-main", ".data.key", "false")
		require.Contains(t, p.Get("Maybe/a").Object["spec"], "x")

		p.Patch("BundleTemplateRevision/maybe-1", "format: null")
		p.AwaitField("ConfigMap/a-main", ".data.key", "true")
	})
}
