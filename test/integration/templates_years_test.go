package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestATemplateGoesThroughTenRevisionsUnderTwentyInstances(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		cluster.MostChanges *= 5
		p := platform(t)
		own := func(item string) string {
			return strings.NewReplacer("metadata: {name: web}", `metadata: {name: "!{instance.metadata.name}"}`, "metadata: {name: data}", `metadata: {name: "!{instance.metadata.name}"}`,
				"app: web", `app: "!{instance.metadata.name}"`).Replace(item)
		}
		claim := own(Claim("data", p.LateClass()))
		web := own(WithContainer(Workload("Deployment", "web"), `args: ["!{inputs.mode}"]`))
		template := withAPI(TemplateManifest("Shop", "properties: {mode: {type: string}, legacy: {type: boolean, default: false}}", QuickRollout, "", claim, web, Own("note", "first")), "version: v1alpha1")
		p.Publish(template, v1.ReasonReady)
		const count = 20
		each := func(do func(id string)) {
			for i := range count {
				do(fmt.Sprint("Shop/s", i))
			}
		}
		each(func(id string) {
			p.Apply(strings.Replace(InstanceManifest(id, "", "mode: fast"), "/v1", "/v1alpha1", 1))
		})
		each(func(id string) { p.AwaitReason(id, v1.ReasonReady) })
		before := p.UIDs("PersistentVolumeClaim", "Deployment")

		revision := int64(1)
		publish := func(changes ...string) {
			t.Helper()
			revision++
			template = strings.NewReplacer(changes...).Replace(template)
			s := p.Publish(template, v1.ReasonReady)
			assert.Equal(t, revision, s.Revision)
			assert.EqualValues(t, count, s.Instances.Updated)
		}
		publish("properties: {", "properties: {greeting: {type: string}, ", `"first"`, `"!{inputs.?greeting.orValue('hello')}"`)
		publish("properties: {", "properties: {speed: {type: string}, ", "!{inputs.mode}", "!{inputs.?speed.or(inputs.?mode)}")
		each(func(id string) { p.Patch(id, "spec: {mode: null, speed: fast}") })
		publish("mode: {type: string}, ", "", "!{inputs.?speed.or(inputs.?mode)}", "!{inputs.speed}")
		publish(", legacy: {type: boolean, default: false}", "")
		publish("version: v1alpha1", "version: v1, olderVersions: [v1alpha1]", "hello", "welcome")
		publish("\n  bundle:", "\n  status: {pods: '!{resources.web.status.readyReplicas}'}\n  bundle:")
		publish("olderVersions: [v1alpha1]", "columns: [{name: Pods, path: .status.pods}]", "welcome", "good day")

		// The claim goes to a nested template. It first gets a policy, which says that it may leave.
		publish("- {name: data,", "- {name: data, "+Retain+",")
		p.Publish(TemplateManifest("Disk", "", "", "", Having(claim, Adopt)), v1.ReasonReady)
		publish(Having(claim, Retain)[len("- {"+Retain+", name: data,"):], strings.TrimPrefix(Resource("data", InstanceManifest(`Disk/"!{instance.metadata.name}"`, "", "")), "- {name: data,"),
			"- {name: data, "+Retain+",", "- {name: disk,")

		assert.EqualValues(t, 10, revision)
		assert.Equal(t, before, p.UIDs("PersistentVolumeClaim", "Deployment"))
		each(func(id string) {
			name := strings.TrimPrefix(id, "Shop/")
			p.AwaitReason(id, v1.ReasonReady)
			assert.Equal(t, "2", p.Field(id, ".status.pods"))
			assert.Equal(t, "1", p.Field("Deployment/"+name, RolloutsPath), "the pods of %s were replaced", name)
			assert.Equal(t, "disk-"+name, p.Field("PersistentVolumeClaim/"+name, `.metadata.labels.sheaf\.dev/bundle`))
			assert.Equal(t, "good day", p.Field("ConfigMap/"+name+"-note", ".data.key"))
		})
	})
}
