package integration

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/cli"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

var (
	offlineSeed      = flag.Uint64("offline-seed", 0, "seed of the random templates")
	offlineTemplates = flag.Int("offline-templates", 30, "how many random templates are compared")
)

// input is a schema, values that it may or may not accept, and an expression that makes text of one.
type input struct {
	schema string
	values []string
	text   string
}

var randomInputs = []input{
	{"type: string", []string{"a", "a.b", `"A_"`, `"!{x}"`, "3", `""`}, "X"},
	{"type: string, default: d, maxLength: 3", []string{"abc", "abcd", "null"}, "X"},
	{"type: string, nullable: true, enum: [a, b, null]", []string{"a", "c", "null"}, "X"},
	{`type: string, pattern: "^[a-z]+$", default: ok`, []string{"a", "a1"}, "X.upperAscii()"},
	{"type: integer, minimum: 1, default: 2", []string{"0", "5", "1.5", `"5"`}, "string(10 / (X - 5))"},
	{"type: number", []string{"1", "0.25", "true"}, "string(X * 2.0)"},
	{"type: array, x-kubernetes-list-type: set, items: {type: string}", []string{"[a, b]", "[a, a]", "[]", "a"}, "X.join('-')"},
	{"type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k], items: {type: object, required: [k], properties: {k: {type: string}}}",
		[]string{"[{k: a}]", "[{k: a}, {k: a}]", "[{}]", "[{k: a, z: 1}]"}, "json.marshal(X)"},
	{"type: object, additionalProperties: {type: integer}", []string{"{a: 1}", "{a: b}", "{}"}, "X.map(k, k).join('')"},
	{`type: object, default: {}, properties: {a: {type: integer, default: 1}}`, []string{"{}", "{a: 2}", "{b: 1}"}, "string(X.a)"},
	{`type: integer, x-kubernetes-validations: [{rule: "self % 2 == 0"}]`, []string{"2", "3"}, "string(X)"},
}

// brokenInputs are those that no template may have.
var brokenInputs = []input{
	{schema: "type: array, uniqueItems: true, items: {type: string}"}, {schema: "type: integer, default: x"}, {schema: `type: string, pattern: "("`}, {schema: "type: array"},
	{schema: `type: string, x-kubernetes-validations: [{rule: "self =="}]`}, {schema: "type: array, x-kubernetes-list-type: map, items: {type: string}"},
	{schema: `type: array, items: {type: string}, x-kubernetes-validations: [{rule: "self.all(a, self.all(b, a.contains(b)))"}]`},
	{schema: "type: object, properties: {a: {type: string}}, additionalProperties: {type: string}"},
}

type randomTemplate struct {
	*rand.Rand
	kind   string
	inputs []input
}

func (r randomTemplate) one(choices ...string) string { return choices[r.IntN(len(choices))] }

// rarely gives one of the mistakes, one time in eight.
func (r randomTemplate) rarely(usual string, mistakes ...string) string {
	if r.IntN(8) == 0 {
		return r.one(mistakes...)
	}
	return usual
}

func (r randomTemplate) manifest() string {
	var properties, data []string
	for i, in := range r.inputs {
		name := fmt.Sprint("inputs.i", i)
		text := strings.ReplaceAll(in.text, "X", name)
		properties = append(properties, fmt.Sprintf("i%d: {%s}", i, in.schema))
		if text != "" {
			data = append(data, fmt.Sprintf(`k%d: "!{%s}"`, i, r.one(text, "has("+name+") ? "+text+" : 'none'", "has("+name+") ? "+text+" : 'none'")))
		}
	}
	inputs := "properties: {" + strings.Join(properties, ", ") + "}" + r.one("", "", ", required: [i0]", `, x-kubernetes-validations: [{rule: "has(self.i0) || !has(self.i1)"}]`)
	name := `"` + strings.ToLower(r.kind) + `-!{instance.metadata.name}"`
	first := Having(Resource("first", "{apiVersion: v1, kind: ConfigMap, metadata: {name: "+name+"}, data: {"+strings.Join(data, ", ")+"}}"),
		r.rarely("readyWhen: has(self.data)", "readyWhen: 'self.data =='", "readyWhen: first.data", "when: inputs.nothing", "timout: 1m"))
	second := Resource("second", fmt.Sprintf(`{apiVersion: v1, kind: %s, metadata: {name: "!{resources.first.metadata.name}", labels: {a: "!{instance.metadata.name}"}, annotations: {a: "!{%s}"}}}`,
		r.one("Service, spec: {clusterIP: None}", "ServiceAccount"), r.rarely("resources.first.metadata.uid + instance.metadata.name", "resources.third.data", "1 +", "resources.second.metadata.uid + ''")))
	return withAPI(TemplateManifest(r.kind, inputs, "", "", first, second), r.rarely("version: v1", "shortNames: [A_]", "categories: ['a b']", "columns: [{name: A, path: '.spec['}]"))
}

func (r randomTemplate) instance(number int) (id, manifest string) {
	var fields []string
	for i, in := range r.inputs {
		if r.IntN(3) > 0 {
			fields = append(fields, fmt.Sprintf("i%d: %s", i, r.one(in.values[0], r.one(in.values...))))
		}
	}
	id = fmt.Sprint(r.kind, "/", r.rarely("a", "my.app", strings.Repeat("x", 63)), number)
	return id, r.rarely(InstanceManifest(id, "", strings.Join(fields, ", ")), InstanceManifest(id, "", "other: 1"), strings.Replace(InstanceManifest(id, "", ""), ", spec: {}", "", 1))
}

// accepted creates an object with strict validation, as kubectl does, and reports whether it then turns Ready rather than stalled.
func (w *world) accepted(id, manifest string) (ready bool, why string) {
	objects, _ := w.Locate(id)
	if _, err := objects.Create(w.Ctx, w.Parse(manifest), metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict}); err != nil {
		return false, err.Error()
	}
	w.Eventually(func(c *assert.CollectT) {
		conditions := ReadInto[struct{ Status v1.InstanceStatus }](c, w, id).Status.Conditions
		ready, why = meta.IsStatusConditionTrue(conditions, v1.ConditionReady), fmt.Sprint(conditions)
		assert.True(c, ready || meta.IsStatusConditionTrue(conditions, v1.ConditionStalled), "%s: %s", manifest, why)
	})
	return ready, why
}

func TestValidateAndRenderAgreeWithTheServerAndTheController(t *testing.T) {
	verdicts := map[string]int{}
	for i := range *offlineTemplates {
		r := randomTemplate{Rand: rand.New(rand.NewPCG(*offlineSeed, uint64(i))), kind: "Random"}
		for range 2 + r.IntN(2) {
			r.inputs = append(r.inputs, randomInputs[r.IntN(len(randomInputs))])
		}
		if r.IntN(4) == 0 {
			r.inputs = append(r.inputs, brokenInputs[r.IntN(len(brokenInputs))])
		}
		inBubble(t, func(t *testing.T) { compareOffline(t, r, verdicts) })
	}
	for _, verdict := range []string{"template true", "template false", "instance true", "instance false"} {
		assert.GreaterOrEqual(t, verdicts[verdict], *offlineTemplates/5, "too few cases of %s", verdict)
	}
}

func TestValidateAndRenderRefuseDuplicatesInASetAsTheServerDoes(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const refusal = "spec.tags[1]: Duplicate value"
		p := platform(t)
		template := TemplateManifest("Tagged", "properties: {tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}}", "", "", Own("settings", "a"))
		p.AwaitServed("BundleTemplate")
		p.Publish(template, v1.ReasonReady)
		instance := InstanceManifest("Tagged/a", "", "tags: [a, a]")
		_, why := p.accepted("Tagged/a", instance)
		assert.Contains(t, why, refusal)
		for _, command := range []string{"validate", "render"} {
			assert.Contains(t, p.Offline(1, template+"\n---\n"+instance, command, "-f", "-").Stderr, refusal, command)
		}
	})
}

func compareOffline(t *testing.T, r randomTemplate, verdicts map[string]int) {
	p := platform(t)
	offline := func(command, stdin string) (ok bool, stdout, stderr string) {
		var out, errs strings.Builder
		return cli.Run(t.Context(), []string{"sheaf", command, "-f", "-", "-n", p.NS, "-o", "json"}, strings.NewReader(stdin), &out, &errs) == 0, out.String(), errs.String()
	}
	template := r.manifest()
	valid, findings, _ := offline("validate", template)
	p.AwaitServed("BundleTemplate")
	served, why := p.accepted("BundleTemplate/random", template)
	require.Equal(t, served, valid, "%s\nvalidate: %s\nthe cluster: %s", template, findings, why)
	if verdicts[fmt.Sprint("template ", served)]++; !served {
		return
	}
	p.Publish(template, v1.ReasonReady)
	for number := range 6 {
		id, instance := r.instance(number)
		rendered, bundle, mistakes := offline("render", template+"\n---\n"+instance)
		valid, _, _ := offline("validate", template+"\n---\n"+instance)
		ready, why := p.accepted(id, instance)
		require.Equal(t, []bool{ready, ready}, []bool{rendered, valid}, "%s\n%s\nrender: %s\nthe cluster: %s", template, instance, mistakes, why)
		if verdicts[fmt.Sprint("instance ", ready)]++; ready {
			var b v1.Bundle
			require.NoError(t, json.Unmarshal([]byte(bundle), &b))
			assert.JSONEq(t, Inline(b.Spec), Inline(p.Get("Bundle/" + b.Name).Object["spec"]))
		}
	}
}
