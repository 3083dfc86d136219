package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestARevisionWhoseObjectTheServerRefusesIsRejected(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		web := strings.ReplaceAll(Workload("Deployment", "web"), "metadata: {name: web}", `metadata: {name: "!{instance.metadata.name}"}`)
		job := strings.ReplaceAll(Job("migrate", ""), "metadata: {name: migrate}", `metadata: {name: "!{instance.metadata.name}"}`)
		release := func(resources ...string) string {
			return TemplateManifest("App", AppInputs, QuickRollout, "", resources...)
		}
		p.Publish(release(web, job), v1.ReasonReady)
		for i := range 5 {
			p.Instance(fmt.Sprint("App/a", i), map[int]string{3: "extra: '-1'"}[i])
		}
		for cause, harmful := range map[string]string{
			"must be greater than or equal to 0": release(WithContainer(web, "resources: {requests: {cpu: -1}}"), job),
			"field is immutable":                 release(strings.ReplaceAll(web, "app: web", "app: other"), job),
			"field not declared in schema":       release(WithSpec(web, "replcas: 1"), job),
			"spec.ports":                         release(web, job, ServiceOf("new", "ports: [{port: 99999}]")),
			"restartPolicy":                      release(web, strings.Replace(job, "Never", "Always", 1)),
			p.NS + "/a3":                         release(WithContainer(web, `resources: {requests: {cpu: "!{inputs.?extra.orValue('1')}"}}`), job),
		} {
			if cause != "field not declared in schema" { // The command finds that one with no cluster.
				AssertSays(t, p.Diff(2, harmful).Stdout, "rejected", cause)
			}
			written := p.cost(func() {
				assert.EqualValues(t, 1, p.Publish(harmful, v1.ReasonRejected, "the server refused it", cause, "Instances keep running revision 1").Revision)
			})
			for _, r := range written.Writes().On("deployments", "jobs", "services", "bundles") {
				assert.Contains(t, r.URI, "dryRun=All", cause)
			}
		}
		sent := p.cost(func() {
			assert.Equal(t, v1.RehearsalCounts{Checked: 1}, p.Publish(strings.Replace(release(WithSpec(web, "minReadySeconds: 1"), job), QuickRollout, "paused: true", 1), v1.ReasonSuspended).Rehearsal)
		})
		assert.Len(t, sent.Writes().On("deployments"), 1, "one instance stands for all")
	})
}

func TestWhatTheServerCannotJudgeRejectsNothing(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		p.Define("Widget", WithStatus)
		release := func(resources ...string) string {
			return TemplateManifest("App", AppInputs, "paused: true", "", resources...)
		}
		p.Publish(release(Own("main", "")), v1.ReasonReady)
		p.Instance("App/a", "")
		p.Webhook(func(r *AdmissionRequest) AdmissionResponse {
			if code, refused := map[string]int32{"a-denied": http.StatusBadRequest, "a-down": http.StatusInternalServerError}[r.Name]; refused {
				return Refuse(code, "", "no")
			}
			return Allow()
		})
		for _, more := range [][]string{
			{Resource("absent", "{apiVersion: absent.example.com/v1, kind: Absent, metadata: {name: a}}")},
			{Widget("db"), ServiceOf("unknown", `ports: [{port: "!{resources.db.status.port}"}]`)},
			{ConfigMapIn("elsewhere", "forbidden")}, {Own("denied", "")}, {Own("down", "")},
		} {
			assert.Equal(t, v1.RehearsalCounts{Unchecked: 1}, p.Publish(release(append(more, Own("main", ""))...), v1.ReasonSuspended).Rehearsal, more)
		}
		AssertSays(t, p.Sheaf(0, "status", "bundletemplate/app").Stdout, "could not check 1 of 1")
	})
}

func TestTheRehearsalActsAsTheBundlesAccountAndIsRepeated(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		sized := func(most int) CRDOption {
			return WithSchema(fmt.Sprintf("{type: object, properties: {spec: {type: object, properties: {size: {type: integer, maximum: %d}}}}}", most))
		}
		p.Define("Widget", sized(5))
		deployer := p.Account("deployer")
		p.Permit(deployer, "Widget")
		release := func(size string) string {
			return TemplateManifest("App", AppInputs, QuickRollout, AsDeployer, WidgetOf("db", "{size: "+size+"}"))
		}
		p.Publish(release("1"), v1.ReasonReady)
		p.Instance("App/a", "")
		p.Publish(release("7"), v1.ReasonRejected, "less than or equal to 5")
		p.Define("Widget", sized(9))
		p.AwaitReason("BundleTemplate/app", v1.ReasonReady, "revision 2")

		p.RemoveAndAwait("RoleBinding/" + strings.Join([]string{p.NS, deployer, "widgets"}, ":"))
		p.AwaitAccess(deployer, "patch", p.Kinds["Widget"].GroupResource(), false)
		p.Apply(release("70"))
		p.AwaitField("BundleTemplate/app", ".status.revision} {.status.rehearsal.unchecked", "3 1")
	})
}

func TestARolloutCanSelectByTheLabelsOfNamespaces(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		there := newWorld(t)
		release := func(value string) string {
			return TemplateManifest("App", AppInputs, QuickRollout+", selectBy: Namespace, skip: {matchLabels: {frozen: 'yes'}}", "", Own("main", value))
		}
		p.Publish(release("one"), v1.ReasonReady)
		there.Kinds["App"] = p.Kinds["App"]
		there.Patch("Namespace/"+there.NS, "metadata: {labels: {frozen: 'yes'}}")
		there.Instance("App/a", "")
		p.Apply(InstanceManifest("App/a", "labels: {frozen: 'yes'}", ""))
		p.AwaitReason("App/a", v1.ReasonReady)

		AssertSays(t, p.Diff(1, release("two")).Stdout, "such as "+p.NS+"/a", "1 pinned")
		assert.EqualValues(t, 1, p.Publish(release("two"), v1.ReasonReady).Instances.Pinned)
		assert.Equal(t, "two one", p.Field("ConfigMap/a-main", ".data.key")+" "+there.Field("ConfigMap/a-main", ".data.key"))
		there.Patch("Namespace/"+there.NS, "metadata: {labels: {frozen: null}}")
		there.AwaitField("ConfigMap/a-main", ".data.key", "two")
	})
}
