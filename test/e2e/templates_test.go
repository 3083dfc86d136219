package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestTemplates(t *testing.T) {
	t.Parallel()
	host := newPlatform(t, 2)
	for name, run := range map[string]func(*testing.T, *platform){
		"a user with rights on WebApp alone gets a Ready application": servesWebApps,
		"a Tenant gets a namespace":                                   servesTenants,
		"an instance that cannot be expanded says why":                keepsABundleOnFailure,
		"an instance owns one Bundle, and no other":                   ownsOneBundle,
		"a kind has one template":                                     guardsTheKind,
		"deletion ends, in order":                                     deletesInOrder,
		"a harmful revision is rejected":                              rejectsHarm,
		"a revision that takes data is rejected":                      rejectsLosses,
		"what an instance leaves returns only to it":                  returnsDataToItsInstance,
		"a free name rejects a new revision, and not a stored one":    rejectsFreeNames,
		"a revert or a pin runs no Job and deletes no claim":          revertsSafely,
		"a template rolls back, and leaves a held instance":           rollsATemplateBack,
		"an instance rolls back":                                      rollsInstancesBack,
		"render and the controller give the same Bundle":              rendersAsTheController,
		"a deleted CRD takes no application down":                     survivesItsCRD,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorldOn(t, host.cluster)
			w.user, w.kinds[v1.BundleTemplateKind.Kind] = host.user, host.kinds[v1.BundleTemplateKind.Kind]
			run(t, &platform{world: w})
		})
	}
}

func example(t *testing.T, path ...string) string {
	text, err := os.ReadFile(filepath.Join(append([]string{repoRoot, "examples"}, path...)...))
	require.NoError(t, err)
	return string(text)
}

func servesWebApps(t *testing.T, p *platform) {
	database := &crd{}
	require.NoError(t, json.Unmarshal(p.json(example(t, "webapp", "crd.yaml")), database))
	p.annotate(p.install(database), v1.AnnotationEnabled, "true")
	p.awaitServed("Database")
	p.publish(example(t, "templates", "webapp.yaml"), v1.ReasonReady)
	kubeconfig, _, err := p.User("developer")
	require.NoError(t, err)
	p.permit("developer", "WebApp")
	cluster, developer := *p.cluster, *p.world
	restricted := *cluster.Cluster
	restricted.Kubeconfig, cluster.Cluster, developer.cluster = kubeconfig, &restricted, &cluster

	blog := example(t, "templates", "blog.yaml")
	assert.Equal(t, 10, strings.Count(blog, "\n"))
	assertSays(t, p.diff(1, blog).stdout, "create Deployment blog-mail")
	developer.runTool(p.Kubectl, blog, "apply", "-f", "-")
	p.awaitReason("WebApp/blog", v1.ReasonProgressing, `"db"`)
	p.awaitObject("Database/blog")
	p.report("Database/blog", `{host: db.internal, conditions: [{type: Ready, status: "True"}]}`)
	developer.kubectl("wait", "--for=condition=Ready", "webapp/blog", "--timeout=1m")
	assert.Regexp(t, `blog +True +Ready +1 `, developer.kubectl("get", "webapps"))
	assert.Equal(t, "db.internal", developer.kubectl("get", "webapp/blog", "-o", "jsonpath={.status.outputs.database}"))
	assertSays(t, developer.sheaf(0, "status", "webapp/blog").stdout, "WebApp "+p.ns+"/blog is Ready at revision 1", `database: "db.internal"`)
	assertSays(t, p.sheaf(0, "status", "WebApp/blog").stdout, "worker-mail  Deployment/blog-mail")
	assertSays(t, p.sheaf(0, "graph", "bundletemplate/webapp").stdout, "HTTPRoute")
	p.eventually(func(c *assert.CollectT) {
		out, _ := developer.tryTool(p.Kubectl, "", nil, "explain", "webapp.spec.maxReplicas")
		assert.Contains(c, out, "Adds an autoscaler")
	})
	_, err = developer.tryTool(p.Kubectl, blog+"  priorityClass: system-node-critical\n", nil, "apply", "-f", "-")
	require.ErrorContains(t, err, "Unsupported value")
	assert.Empty(t, p.diff(0, blog).stdout)

	developer.kubectl("delete", "webapp/blog")
	assert.False(t, p.exists("Deployment/blog"))
	p.assertLetGo("Database/blog")
}

func servesTenants(t *testing.T, p *platform) {
	p.publish(example(t, "templates", "tenant.yaml"), v1.ReasonReady)
	p.ns = "tenants"
	p.runTool(p.Kubectl, example(t, "templates", "tenants.yaml"), "apply", "-f", "-")
	assert.JSONEq(t, `"tenant-payments"`, string(p.awaitReason("Tenant/payments", v1.ReasonReady).Outputs["namespace"].Raw))
	p.ns = "tenant-payments"
	assert.Equal(t, "4", p.field("ResourceQuota/tenant", `.spec.hard.requests\.cpu`))
	assert.True(t, p.exists("RoleBinding/team-support"))
}

func keepsABundleOnFailure(t *testing.T, p *platform) {
	loop := `- {name: "item-!{each.item}", forEach: {item: "inputs.?items"}, spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: "item-!{each.item}"}}}}`
	p.publish(templateManifest("Fragile", appInputs, "", "", own("main", "!{inputs.extra}"), loop), v1.ReasonReady)
	p.instance("Fragile/a", "extra: x, items: [one, two]")
	bundle := p.get("Bundle/a").GetResourceVersion()

	p.instance("Fragile/a", "extra: x, items: [two, one]")
	for spec, words := range map[string][]string{
		"items: [one, two]":           {"no such key: extra", ".?", "stays as it is"},
		"extra: x, items: [one, one]": {"both give the name"},
		"extra: x, items: [a b]":      {"should match"},
	} {
		p.apply(instanceManifest("Fragile/a", "", spec))
		p.awaitReason("Fragile/a", v1.ReasonInvalid, words...)
	}
	assert.Equal(t, bundle, p.get("Bundle/a").GetResourceVersion())
}

func ownsOneBundle(t *testing.T, p *platform) {
	p.publish(templateManifest("Owner", appInputs, "", "", own("main", "!{inputs.text}")), v1.ReasonReady)
	p.bundle("taken", configMap("mine"))
	p.awaitReady("taken")
	p.apply(instanceManifest("Owner/taken", "", ""))
	p.awaitReason("Owner/taken", v1.ReasonNotOwned, "is not this instance's")
	p.kubectl("delete", "owner/taken")
	assert.EqualValues(t, 1, p.get("Bundle/taken").GetGeneration())

	p.instance("Owner/a", "")
	p.patch("Bundle/a", "spec: {suspend: true}")
	p.awaitField("Bundle/a", ".spec.suspend", "")
	p.awaitReady("a")
	object := p.uid("ConfigMap/a-main")
	p.awaitCollector()
	p.kubectl("delete", "owner/a", "--cascade=orphan")
	p.assertLetGo("Bundle/a")
	p.instance("Owner/a", "text: again")
	assert.Equal(t, object, p.uid("ConfigMap/a-main"))
	assert.Equal(t, "again", p.field("ConfigMap/a-main", ".data.key"))
}

func guardsTheKind(t *testing.T, p *platform) {
	first := templateManifest("Claimed", appInputs, "", "", own("main", "first"))
	p.publish(first, v1.ReasonReady)
	p.instance("Claimed/a", "")
	const definition = "CustomResourceDefinition/claimeds.apps.sheaf.dev"
	version := p.get(definition).GetResourceVersion()
	for _, api := range []string{"{kind: Claimed}", "{kind: Claimed, plural: others}", "{kind: Other, plural: claimeds}"} {
		p.publish(strings.NewReplacer("name: claimed", "name: second", "{kind: Claimed}", api, "first", "second").Replace(first), v1.ReasonNotOwned, "the template claimed")
		p.kubectl("delete", "bundletemplate/second")
	}
	assert.Equal(t, version, p.get(definition).GetResourceVersion())
	p.instance("Claimed/a", "text: still served")
	assert.Equal(t, "first", p.field("ConfigMap/a-main", ".data.key"))
	p.publish(strings.NewReplacer("name: claimed", "name: elsewhere", "{kind: Claimed}", "{kind: Far, group: example.org}").Replace(first), v1.ReasonInvalid, "templates.groups")
}

func deletesInOrder(t *testing.T, p *platform) {
	p.publish(templateManifest("Inner", appInputs, "", "outputs: [{name: said, resource: main, path: data.key}]", own("main", "!{inputs.text}")), v1.ReasonReady)
	inner := resource("inner", instanceManifest(`Inner/"!{instance.metadata.name}-inner"`, "", `text: "!{inputs.text}"`))
	p.publish(templateManifest("Outer", appInputs, "", "", inner, own("echo", "!{resources.inner.status.outputs.said}")), v1.ReasonReady)
	p.instance("Outer/a", `text: "!{password}"`)
	assert.Equal(t, "!{password}", p.field("ConfigMap/a-echo", ".data.key"))

	for _, name := range []string{"inner", "outer"} {
		p.remove("BundleTemplate/" + name)
		p.awaitReason("BundleTemplate/"+name, v1.ReasonDeleting, p.ns+"/a")
	}
	p.instance("Outer/a", "text: served")
	release := p.hold("ConfigMap/a-inner-main")
	p.remove("Outer/a")
	p.awaitReason("Inner/a-inner", v1.ReasonDeleting, "test.sheaf.dev/hold")
	assert.True(t, p.exists("Outer/a"))
	release()
	for _, id := range []string{"Outer/a", "BundleTemplate/inner", "BundleTemplate/outer"} {
		p.awaitGone(id)
	}
	assert.True(t, p.exists("CustomResourceDefinition/inners.apps.sheaf.dev"))
	assert.NotContains(t, p.kubectl("get", "bundletemplaterevisions", "-o", "name"), "inner")
}

func rejectsHarm(t *testing.T, p *platform) {
	const value = "!{inputs.text} !{inputs.?extra.orValue('none')}"
	good := templateManifest("Careful", appInputs, quickRollout, "", own("main", value), own("spare", ""))
	p.publish(good, v1.ReasonReady)
	p.instance("Careful/a", "items: [one]")
	for cause, harmful := range map[string]string{
		"lose its stored input spec.items": strings.Replace(good, "items: {type: array", "list: {type: array", 1),
		"a new default would change it":    strings.Replace(good, "extra: {type: string}", "extra: {type: string, default: new}", 1),
		"no such key: extra":               strings.Replace(good, "?extra.orValue('none')", "extra", 1),
		"spec.extra: Required":             strings.Replace(good, "inputs: {", "inputs: {required: [extra], ", 1),
		"failed rule":                      strings.Replace(good, "inputs: {", `inputs: {x-kubernetes-validations: [{rule: "has(self.extra)"}], `, 1),
	} {
		assertSays(t, p.diff(2, harmful).stdout, "invalid "+p.ns+"/a", cause)
		assert.EqualValues(t, 1, p.publish(harmful, v1.ReasonRejected, p.ns+"/a", cause, "Instances keep running revision 1").Revision)
	}
	p.publish(strings.Replace(good, "inputs.text", "inputs.txet", 1), v1.ReasonInvalid, `did you mean "text"`)
	p.instance("Careful/a", "items: [one], text: served")

	smaller := templateManifest("Careful", appInputs, quickRollout, "", own("main", "!{inputs.extra}"))
	p.publish(smaller, v1.ReasonRejected)
	p.apply(instanceManifest("Careful/a", "", "extra: fixed"))
	p.awaitTemplateRevision("Careful/a", 2)
	p.awaitGone("ConfigMap/a-spare")
	assertSays(t, p.diff(1, strings.ReplaceAll(smaller, "-main", "-renamed")).stdout, "prunes ConfigMap a-main", "1 would lose an object")
}

func revertsSafely(t *testing.T, p *platform) {
	const reverting = quickRollout + ", onFailure: Revert"
	release := func(schema, value string, more ...string) string {
		return templateManifest("Stateful", appInputs, reverting, "", append(more, released(job("migrate", ""), schema), own("main", value, "migrate"))...)
	}
	p.publish(release("1", "one"), v1.ReasonReady)
	p.instance("Stateful/a", "")
	p.publish(release("1", "two", claim("added", p.lateClass()), failingCheck("main", "added")), v1.ReasonRolloutHalted, "It is reverted")
	p.awaitReason("Stateful/a", v1.ReasonReady)
	assert.Equal(t, "one", p.field("ConfigMap/a-main", ".data.key"))
	p.awaitPruning("a", "added", v1.ReasonRolledBack)

	p.publish(release("2", "three", failingCheck("main")), v1.ReasonRolloutHalted, "still runs revision 3 (RollbackBlocked)")
	p.awaitReason("Stateful/a", v1.ReasonRollbackBlocked, `"migrate" has run`)
	migration := p.uid("Job/migrate")
	p.publish(release("2", "four"), v1.ReasonReady)
	p.publish(release("2", "five"), v1.ReasonReady)

	assertSays(t, p.sheaf(1, "rollback", "bundletemplate/stateful", "--to", "1").stdout, p.ns+"/a stays on revision 5", `"migrate" has run`)
	for pin, reason := range map[string]v1.Reason{"1": v1.ReasonRollbackBlocked, "3": v1.ReasonInvalid} {
		p.annotate("Stateful/a", v1.AnnotationTemplateRevision, pin)
		p.awaitReason("Stateful/a", reason)
	}
	p.annotate("Stateful/a", v1.AnnotationTemplateRevision, "4")
	p.awaitField("ConfigMap/a-main", ".data.key", "four")
	assert.EqualValues(t, 1, p.publish(release("2", "six"), v1.ReasonReady).Instances.Pinned)
	p.patch("Stateful/a", "metadata: {annotations: null}")
	p.awaitField("ConfigMap/a-main", ".data.key", "six")
	assert.Equal(t, migration, p.uid("Job/migrate"))
}

func rollsATemplateBack(t *testing.T, p *platform) {
	release := func(value string) string {
		return templateManifest("Regret", appInputs, quickRollout, keepHistory, own("main", value+" !{inputs.text}"))
	}
	p.publish(release("one"), v1.ReasonReady)
	assertSays(t, p.sheaf(1, "rollback", "bundletemplate/regret").stderr, "no stored revision before revision 1")
	p.instance("Regret/a", "")
	p.instance("Regret/b", "")
	p.publish(release("two"), v1.ReasonReady)
	p.instance("Regret/b", "text: regretted")
	p.sheaf(0, "rollback", "regret/b")
	p.awaitField("Regret/b", ".status.held", "true")
	assertSays(t, p.diff(1, release("three")).stdout, "held "+p.ns+"/b", "1 pinned")

	assertSays(t, p.sheaf(0, "rollback", "bundletemplate/regret", "--dry-run").stdout, p.ns+"/a would go from revision 2 to 1")
	p.sheaf(0, "rollback", "bundletemplate/regret")
	p.awaitReason("BundleTemplate/regret", v1.ReasonRolloutHalted, "It is reverted")
	p.awaitField("ConfigMap/a-main", ".data.key", "one hello")
	p.awaitField("ConfigMap/b-main", ".data.key", "two hello")
}

func rollsInstancesBack(t *testing.T, p *platform) {
	p.publish(templateManifest("Careless", appInputs, quickRollout, autoRollback, own("main", "!{inputs.text}")), v1.ReasonReady)
	for _, text := range []string{"first", "second"} {
		p.instance("Careless/a", "text: "+text)
	}
	assertSays(t, p.sheaf(1, "rollback", "careless/a", "--force").stderr, "only the Bundle")
	p.sheaf(0, "rollback", "careless/a")
	p.awaitReason("Careless/a", v1.ReasonRolledBack, "Revision 1 is running")
	assert.Equal(t, "first", p.field("ConfigMap/a-main", ".data.key"))
	revisions := p.sheaf(0, "history", "careless/a").stdout
	assertSays(t, revisions, "in place of the spec")
	assert.NotContains(t, revisions, "GENERATION")
	assertSays(t, p.sheaf(1, "eject", "careless/a").stderr, "--cascade=orphan", "sheaf eject a")
	p.annotate("Careless/a", v1.AnnotationRetry, "1")
	p.awaitReason("Careless/a", v1.ReasonReady)
	p.annotate("Careless/a", v1.AnnotationRollback, "2:1:force")
	p.awaitField("Bundle/a", `.metadata.annotations.sheaf\.dev/retry`, "1")
	p.awaitField("Bundle/a", `.metadata.annotations.sheaf\.dev/passed`, `{"retry":"1","rollback":"2:1:force"}`)
	p.instance("Careless/a", "text: third")
	assert.NotContains(t, p.get("Bundle/a").GetAnnotations()[v1.AnnotationRollback], "force")

	p.publish(templateManifest("Careless", appInputs, quickRollout, autoRollback, own("main", "new"), failingCheck()), v1.ReasonRolloutHalted, "(RolledBack)")
}

func rendersAsTheController(t *testing.T, p *platform) {
	template := templateManifest("Echo", appInputs, "", "", own("first", ""),
		own("main", "!{inputs.text}!{inputs.?extra.orValue('')}|!{resources.first.metadata.name}|!{inputs.items.join('')}"))
	p.publish(template, v1.ReasonReady)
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
		manifest := inline(map[string]any{"apiVersion": "apps.sheaf.dev/v1", "kind": "Echo", "metadata": map[string]any{"name": name},
			"spec": map[string]any{"text": a, "extra": b, "items": []string{c}}})
		p.createRaw("Echo", manifest)
		var rendered v1.Bundle
		require.NoError(t, json.Unmarshal([]byte(p.offline(0, template+"\n---\n"+manifest, "render", "-f", "-", "-n", p.ns, "-o", "json").stdout), &rendered))
		p.awaitReason("Echo/"+name, v1.ReasonReady)
		assert.JSONEq(t, inline(rendered.Spec), inline(p.get("Bundle/" + name).Object["spec"]))
		assert.Equal(t, a+b+"|"+name+"-first|"+c, p.field("ConfigMap/"+name+"-main", ".data.key"))
	}
}

func survivesItsCRD(t *testing.T, p *platform) {
	p.publish(templateManifest("Doomed", appInputs, "", "", own("main", "")), v1.ReasonReady)
	p.instance("Doomed/a", "")
	const definition = "CustomResourceDefinition/doomeds.apps.sheaf.dev"
	object, old := p.uid("ConfigMap/a-main"), p.uid(definition)
	p.remove(definition)
	p.awaitReplaced(definition, old)
	p.awaitServed("Doomed")
	p.instance("Doomed/a", "")
	assert.Equal(t, object, p.uid("ConfigMap/a-main"))
}
