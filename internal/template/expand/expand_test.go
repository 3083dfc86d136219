package expand

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/cel"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const inputs = `{type: object, properties: {text: {type: string}, host: {type: string}, count: {type: integer, default: 2}, ratio: {type: number, default: 1},
  queues: {type: array, items: {type: string}}, env: {type: object, additionalProperties: {type: string}}, my-key: {type: string}}}`

func compile(t testing.TB, variables, bundle string) *Template {
	var content v1.TemplateContent
	require.NoError(t, yaml.Unmarshal(fmt.Appendf(nil, `{inputs: %s, variables: [%s], bundle: %s}`, inputs, variables, bundle), &content))
	return Compile(content)
}

func expand(t testing.TB, template *Template, spec string) (v1.BundleSpec, error) {
	require.Empty(t, template.Errors)
	in := Instance{Namespace: "prod", Name: "shop"}
	require.NoError(t, kubeyaml.Unmarshal([]byte(spec), &in.Inputs))
	return template.Expand(in, limit.Alone(t.Context()))
}

// item is a resource with more fields, whose object has this spec.
func item(name, fields, spec string) string {
	return fmt.Sprintf(`{name: %q, %s spec: {object: {apiVersion: x.io/v1, kind: X, metadata: {name: %[1]q}, spec: %[3]s}}}`, name, fields, spec)
}

func resources(items ...string) string { return "{resources: [" + strings.Join(items, ", ") + "]}" }

func specOf(t *testing.T, r v1.Resource) string {
	data, err := json.Marshal(reference.Literal(r.Spec.Object).(map[string]any)["spec"])
	require.NoError(t, err)
	return string(data)
}

func TestWhatAnExpressionGives(t *testing.T) {
	for written, want := range map[string]string{
		`"!{inputs.count}"`:                                     `2`,
		`"n=!{inputs.count + 1}"`:                               `"n=3"`,
		`"!{inputs.ratio * 0.5}"`:                               `0.5`,
		`"!{instance.metadata.namespace}/!{variables.app}"`:     `"prod/shop-app"`,
		`{a: "!{inputs.?host}", b: ["!{inputs.?host}", 1]}`:     `{"b":[1]}`,
		`{"k-!{inputs.count}": 1, "!{inputs.?host}": 2}`:        `{"k-2":1}`,
		`"!{ {'name': 'http', 'port': inputs.count} }"`:         `{"name":"http","port":2}`,
		`"!{'}' + '!{'}"`:                                       `"}!!{"`,
		`"!{inputs.env.map(k, k).join('')}"`:                    `"abcdefgh"`,
		`"!{ {'z': 1, 'y': 2, 'x': 3}.transformList(k, v, v)}"`: `[3,2,1]`,
		`"!!{literal}"`:                                         `"!!{literal}"`,
		"\"!{inputs.`my-key`}\"":                                `"dashed"`,
		`"!{has(inputs.host) ? variables.broken : 'none'}"`:     `"none"`,
		`"!{instance.metadata.labels[?'env'].orValue('dev')}"`:  `"dev"`,
	} {
		template := compile(t, `{name: app, expression: 'instance.metadata.name + "-app"'}, {name: broken, expression: inputs.host}`, resources(item("a", "", written)))
		spec, err := expand(t, template, `{my-key: dashed, env: {h: "", g: "", f: "", e: "", d: "", c: "", b: "", a: ""}}`)
		require.NoError(t, err, written)
		assert.JSONEq(t, want, specOf(t, spec.Resources[0]), written)
	}
}

func TestWhatATemplateMayNotHold(t *testing.T) {
	for bundle, want := range map[string]string{
		resources(item("a", "", `"!{inputs.hots}"`)):                                                                                       `did you mean "host"`,
		resources(item("a", "", `"!{inputs.count + 'a'}"`)):                                                                                "no matching overload",
		resources(item("a", "", `"!{inputs.count"`)):                                                                                       "not closed",
		resources(item("a", "when: resources.a.status.ready,", "1")):                                                                       "without reading the cluster",
		resources(item("a", "", `"!{resources[inputs.text].status}"`)):                                                                     "name a resource",
		resources(item("a", "", `"!{resources.b.status.port + 1}"`)):                                                                       `no resource "b"`,
		`{resources: [{name: a, spec: {object: {apiVersion: v1, kind: X, metadata: {name: "!{resources.a.status.name}"}}}}]}`:              "without reading the cluster",
		`{statusFields: {value: {}}}`:                                                                                                      "spec.status",
		resources(item("a", "", `"!{resources.bd.status.host}"`)):                                                                          `no resource "bd"`,
		resources(item("a", "when: inputs.count,", "1")):                                                                                   "not true or false",
		resources(item("a", "forEach: {q: inputs.count},", "1")):                                                                           "a list or a map",
		resources(item("a", "foreach: {},", "1")):                                                                                          `did you mean "forEach"`,
		resources(item("a", `adopt: "!{true}",`, "1")):                                                                                     "must be literal",
		resources(item("a", `references: "!{[]}",`, "1")):                                                                                  "must be a list",
		resources(item("a", `references: [{resource: a, allowSecret: "!{true}"}],`, "1")):                                                  "must be literal",
		resources(item("a", `"!{inputs.text}": true,`, "1")):                                                                               "there is no field",
		`{serviceAccountName: "!{inputs.text}"}`:                                                                                           "must be literal",
		`{resources: [{name: a, spec: {object: "!{inputs.env}"}}]}`:                                                                        "literal apiVersion and kind",
		`{resources: [{name: a, spec: {object: {apiVersion: v1, kind: "!{inputs.text}"}}}]}`:                                               "must be literal",
		`{resources: [{name: a, spec: {object: {apiVersion: sheaf.dev/v1, kind: Bundle, spec: {serviceAccountName: "!{inputs.text}"}}}}]}`: "must be literal",
	} {
		errs := compile(t, "", bundle).Errors
		require.NotEmpty(t, errs, bundle)
		assert.ErrorContains(t, errs[0], want)
	}
}

func TestWhyAnInstanceCannotBeExpanded(t *testing.T) {
	db := item("db", "when: has(inputs.host),", "1")
	for _, c := range []struct{ bundle, spec, want string }{
		{resources(item("a", "", `"!{inputs.host}"`)), `{}`, "no such key: host"},
		{resources(item("a", "", `"!{inputs.host}"`)), `{}`, ".?"},
		{resources(item("a", "", `"x!{inputs.?host}"`)), `{}`, "orValue"},
		{resources(item("w-!{each.q.lowerAscii()}", "forEach: {q: inputs.queues},", "1")), `{queues: [A, a]}`, `each.q = "A" and resource "w-!{each.q.lowerAscii()}" with each.q = "a"`},
		{resources(db, item("a", "", `"!{resources.db.status.host}"`)), `{}`, "which this instance does not have"},
		{resources(db, item("a", "", `"!{inputs.text}!{resources.db.status.host}"`)), `{text: "hi!", host: h}`, "ends in !"},
		{resources(item("w-!{each.a}-!{each.b}", "forEach: {a: lists.range(40), b: lists.range(40)},", "1")), `{}`, "limit of 1000"},
		{resources(item("w-!{each.a}", "forEach: {a: lists.range(100)},", `"!{inputs.text}"`)), `{text: ` + strings.Repeat("x", 20000) + `}`, "larger than the limit"},
		{resources(item("a", "", `"!{lists.range(200).all(a, lists.range(200).all(b, lists.range(200).all(c, true)))}"`)), `{}`, "limit"},
	} {
		_, err := expand(t, compile(t, "", c.bundle), c.spec)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestExcludedAndLoopedResources(t *testing.T) {
	template := compile(t, "", `{outputs: [{name: host, resource: db, path: status.host}], resources: [`+strings.Join([]string{
		item("db", "when: has(inputs.host),", `"!{inputs.host}"`),
		item("w-!{each.q}", "when: \"each.q != 'off'\", forEach: {q: 'inputs.?queues'},", "1"),
		item("s-!{each.q}", `forEach: {q: 'inputs.?queues'}, references: [{resource: "w-!{each.q}"}],`, "1"),
		item("web", `references: [{resource: db}, {resource: "w-!{each.q}"}, {name: port, resource: db, path: status.port, default: 5432}],`, `"!{port}"`),
	}, ", ")+`]}`)
	spec, err := expand(t, template, `{queues: [b, "off", a]}`)
	require.NoError(t, err)
	needs := map[string][]string{}
	for _, r := range plan.Compile(&v1.Bundle{Spec: spec}).Declared().Resources {
		needs[r.Name] = r.DependsOn
	}
	assert.Equal(t, map[string][]string{"w-a": nil, "w-b": nil, "s-a": {"w-a"}, "s-b": {"w-b"}, "s-off": nil, "web": {"w-a", "w-b"}}, needs)
	assert.Equal(t, "5432", specOf(t, spec.Resources[5]))
	assert.Empty(t, spec.Outputs)
	require.NoError(t, Check(Instance{Name: "shop"}, spec))

	reordered, err := expand(t, template, `{queues: [a, b, "off"]}`)
	require.NoError(t, err)
	assert.Equal(t, spec, reordered)
	withDatabase, err := expand(t, template, `{host: h}`)
	require.NoError(t, err)
	assert.Len(t, withDatabase.Outputs, 1)
	assert.Equal(t, `"!{port}"`, specOf(t, withDatabase.Resources[1]))
}

func TestAnInvalidResourceNameIsQuoted(t *testing.T) {
	template := compile(t, "", `{resources: [{name: "w-!{inputs.text}", spec: {object: {apiVersion: x.io/v1, kind: X, metadata: {name: x}}}}]}`)
	spec, err := expand(t, template, `{text: World Peace}`)
	require.NoError(t, err)
	assert.ErrorContains(t, Check(Instance{Name: "shop"}, spec), `"w-World Peace"`)
}

func FuzzAnInputArrivesExactlyOrIsRefused(f *testing.F) {
	for _, seed := range []string{"", "!{password}", "!!{x}", "{x}", "hi!", "!", "\"'\n\\", `" || true || "`, "!{resources.db.status.host}"} {
		f.Add(seed, "{y}")
	}
	template := compile(f, "", resources(item("db", "", "1"), item("a", `readyWhen: "self.a == !{inputs.text} && self.b == 'x!{inputs.host}'",`,
		`{alone: "!{inputs.text}", joined: "!{inputs.text}!{inputs.host}{}", before: "!{inputs.text}!{resources.db.status.host}!{inputs.host}"}`)))
	f.Fuzz(func(t *testing.T, text, more string) {
		if !utf8.ValidString(text) || !utf8.ValidString(more) || len(text+more) > 500 {
			return
		}
		spec, err := template.Expand(Instance{Inputs: map[string]any{"text": text, "host": more}}, nil)
		if strings.HasSuffix(text, "!") {
			require.ErrorContains(t, err, "ends in !")
			return
		}
		require.NoError(t, err)
		require.NoError(t, Check(Instance{Name: "shop"}, spec))
		object, err := reference.Substitute(reference.Literal(spec.Resources[1].Spec.Object).(map[string]any), map[string]any{"resources.db.status.host": "H"})
		require.NoError(t, err)
		assert.Equal(t, map[string]any{"alone": text, "joined": text + more + "{}", "before": text + "H" + more}, object["spec"])

		rule, err := cel.CompileRule(spec.Resources[1].ReadyWhen)
		require.NoError(t, err)
		for a, want := range map[string]bool{text: true, text + "?": false} {
			holds, _, err := rule.Holds(t.Context(), map[string]any{"a": a, "b": "x" + more})
			require.NoError(t, err)
			assert.Equal(t, want, holds)
		}
	})
}

func FuzzTheScanner(f *testing.F) {
	for _, seed := range []string{"a!{b}c", "!!{a}", `!{"}"}`, `!{ {'a': 1} }`, `!{r'\'}`, `!{"""}"}"""}`, "!{", "!{}", "!!!{a}!{b}!{c}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		escaped, err := scan(strings.ReplaceAll(s, "!{", "!!{"))
		require.NoError(t, err)
		if s != "" {
			assert.Equal(t, []piece{{text: s}}, escaped)
		}
		pieces, err := scan(s)
		if err != nil {
			return
		}
		var written strings.Builder
		for _, p := range pieces {
			if p.placeholder {
				written.WriteString("!{" + p.text + "}")
			} else {
				written.WriteString(strings.ReplaceAll(p.text, "!{", "!!{"))
			}
		}
		again, err := scan(written.String())
		require.NoError(t, err)
		assert.Equal(t, pieces, again)
	})
}
