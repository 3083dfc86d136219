package expand

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"sheaf.dev/sheaf/internal/bundle/plan"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// sources are a database, a cache that the input host adds, and a worker for each queue.
var sources = []string{
	item("db", "", "1"), item("my-cache", "when: has(inputs.host),", "1"), item("worker-!{each.q}", "forEach: {q: 'inputs.?queues'},", "1"),
}

func simulate(t testing.TB, spec v1.BundleSpec) plan.Simulation {
	var given map[string]any
	require.NoError(t, kubeyaml.Unmarshal([]byte(`{db: {status: {host: pg, port: 5432, ports: {http: 80}}}, my-cache: {status: {host: redis}},
		worker-a: {status: {id: 1}}, worker-b: {status: {id: 2}}}`), &given))
	observed := plan.Objects{}
	for name, object := range given {
		observed[name] = object.(map[string]any)
	}
	require.NoError(t, Check(Instance{Name: "shop"}, spec))
	result, err := plan.Compile(NewBundle(schema.GroupKind{}, Instance{Name: "shop", Namespace: "prod"}, spec)).Simulate(nil, observed)
	require.NoError(t, err)
	return result
}

func jsonOf(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}

func TestAnExpressionOverResources(t *testing.T) {
	for _, c := range []struct{ written, inputs, want, needs string }{
		{"!{resources.db.status.port + inputs.count}", "", "5434", "db"},
		{"!{inputs.text + '@' + resources.db.status.host.upperAscii()}", "text: me", `"me@PG"`, "db"},
		{"!{resources.db.status.ports[inputs.text]}", "text: http", "80", "db"},
		{"!{double(resources.db.status.port) * inputs.ratio}", "", "5432", "db"},
		{"!{[resources.db.status.host, inputs.count, inputs.env]}", "env: {a: b}", `["pg",2,{"a":"b"}]`, "db"},
		{"!{inputs.queues.map(q, q + resources.db.status.host)}", "queues: [a]", `["apg"]`, "db"},
		{"!{inputs.?text.orValue(resources.db.status.host)}", "", `"pg"`, "db"},
		{"!{has(inputs.text) ? inputs.text + resources.db.status.host : 'none'}", "", `"none"`, "db"},
		{"!{quantity(inputs.text).isLessThan(quantity(string(resources.db.status.port)))}", "text: 1k", "true", "db"},
		{"!{resources.db.status.host + ',' + resources['my-cache'].status.host}", "host: h", `"pg,redis"`, "db my-cache"},
		{"!{has(inputs.host) ? resources['my-cache'].status.host : 'none'}", "", `"none"`, ""},
		{"!{resources[?'my-cache'].status.host.orValue(resources.db.status.host)}", "", `"pg"`, "db"},
		{"!{resources.worker.map(w, w.status.id)}", "queues: [b, a]", "[2,1]", "worker-a worker-b"},
		{"!{resources.worker[0].status.id}", "queues: [b]", "2", "worker-b"},
		{"!{resources.worker.size()}", "", "0", ""},
		{"!{resources.db.status.?host}", "", `"pg"`, "db"},
		{"x-!{resources.db.status.?user}", "", "null", "db"},
		{"x-!{resources.my-cache.?status.host}", "", "null", ""},
		{"!{resources.db.status.?user.optMap(u, u + inputs.text)}", "text: a", "null", "db"},
		{"!{resources.db.metadata.name + '.' + resources.db.metadata.namespace}", "", `"db.prod"`, "db"},
	} {
		spec, err := expand(t, compile(t, "", resources(append(sources, item("a", "", fmt.Sprintf("{v: %q}", c.written)))...)), "{"+c.inputs+"}")
		require.NoError(t, err, c.written)
		assert.JSONEq(t, c.want, jsonOf(simulate(t, spec).Manifests["a"]["spec"].(map[string]any)["v"]), c.written)
		records := plan.Compile(&v1.Bundle{Spec: spec}).Declared().Resources
		assert.Equal(t, c.needs, strings.Join(records[len(records)-1].DependsOn, " "), c.written)
	}
}

func TestAnExpressionOverResourcesSaysWhatIsMissing(t *testing.T) {
	for written, want := range map[string]string{
		"!{inputs.text + resources.db.status.host}":  "no such key: text",
		"!{resources['my-cache'].status.host + ':'}": "does not have",
	} {
		_, err := expand(t, compile(t, "", resources(append(sources, item("a", "", fmt.Sprintf("%q", written)))...)), "{}")
		assert.ErrorContains(t, err, want)
	}
}

func FuzzAnInputStaysTextInAnExpressionOverAResource(f *testing.F) {
	for _, seed := range []string{"", `" + self.status.port + "`, "\\", "\x00", "!{x}", "self"} {
		f.Add(seed)
	}
	template := compile(f, "", resources(sources[0], item("a", "", `"!{inputs.text + resources.db.status.host}"`)))
	f.Fuzz(func(t *testing.T, text string) {
		if utf8.ValidString(text) && len(text) < 300 {
			spec, err := template.Expand(Instance{Inputs: map[string]any{"text": text}}, nil)
			require.NoError(t, err)
			assert.Equal(t, text+"pg", simulate(t, spec).Manifests["a"]["spec"])
		}
	})
}

func TestANameMayBeMadeFromAnother(t *testing.T) {
	named := func(name, metadata string) string {
		return fmt.Sprintf(`{name: %s, spec: {object: {apiVersion: v1, kind: Secret, metadata: {%s}}}}`, name, metadata)
	}
	template := compile(t, `{name: first, expression: 'resources["my-a"].metadata.name'}`, resources(
		named("c", `name: "!{resources.b.metadata.name}-c", namespace: "!{resources.my-a.metadata.namespace}"`),
		named("b", `name: "!{variables.first}-b"`), named("my-a", `name: "x-!{inputs.text}", namespace: other`)))
	spec, err := expand(t, template, "{text: a}")
	require.NoError(t, err)
	c := plan.Compile(&v1.Bundle{Spec: spec}).Declared().Resources[0]
	assert.Equal(t, "other x-a-b-c [b my-a]", fmt.Sprint(c.Namespace, " ", c.ObjectName, " ", c.DependsOn))
	assert.Empty(t, template.FreeNames())

	_, err = expand(t, compile(t, "", resources(named("a", `name: "!{resources.a.metadata.name}"`))), "{}")
	assert.ErrorContains(t, err, "made from itself")

	free := `{name: a, spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: "!{inputs.text}"}}}}`
	for _, other := range []string{
		named("b", `name: "!{resources.a.metadata.name}"`),
		item("b", "", `{secretName: "!{resources.a.status.ready ? inputs.text : 'none'}"}`),
		item("b", "", `{secretName: "!{resources.a.?metadata.name.orValue('none')}"}`),
	} {
		assert.NotEmpty(t, compile(t, "", resources(free, other)).FreeNames(), other)
	}
}

func TestTheFieldsOfAStatus(t *testing.T) {
	compileWith := func(status string) *Template {
		var content v1.TemplateContent
		require.NoError(t, yaml.Unmarshal(fmt.Appendf(nil, `{inputs: %s, bundle: %s, status: %s}`, inputs, resources(sources...), status), &content))
		return Compile(content)
	}
	template := compileWith(`{url: "https://!{inputs.host}", fixed: "!!{a}", database: {address: "!{resources.db.status.host}:!{resources.db.status.port}", user: "!{resources.db.status.user}"},
		cache: {host: "!{resources.my-cache.status.host}"}, ids: "!{resources.worker.map(w, w.status.id * inputs.count)}", late: "!{resources.db.status.late + 1}"}`)
	for given, want := range map[string]string{
		"{}":                     `{"fixed": "!{a}", "database": {"address": "pg:5432"}, "ids": []}`,
		"{host: h, queues: [a]}": `{"fixed": "!{a}", "database": {"address": "pg:5432"}, "ids": [2], "url": "https://h", "cache": {"host": "redis"}}`,
	} {
		spec, err := expand(t, template, given)
		require.NoError(t, err)
		assert.JSONEq(t, want, jsonOf(simulate(t, spec).Fields), given)
	}
	assert.ErrorContains(t, compileWith("{conditions: []}").Errors[0], "has a field of this name")
	assert.ErrorContains(t, compileWith(`{"!{inputs.text}": 1}`).Errors[0], "letters")
}

func TestWhatRejectsANewRevision(t *testing.T) {
	for bundle, want := range map[string]string{
		resources(item("a", "readyWhen: 'a.status.ready',", "1")):                                             "undeclared reference to 'a'",
		resources(item("a", `when: "false", failedWhen: "self.x == !{inputs.text} &&",`, "1")):                "Syntax error",
		resources(item("a", `readyWhen: "'text'",`, "1")):                                                     "not true or false",
		resources(sources[0], item("a", `references: [{name: r, resource: db, path: "status[" }],`, "1")):     "status[",
		resources(item("a", "references: [{resource: b}],", "1"), item("b", "", `"!{resources.a.spec + 1}"`)): "a -> b -> a",
	} {
		template := compile(t, "", bundle)
		require.Empty(t, template.Errors, bundle)
		refusals := template.Refusals(schema.GroupKind{})
		require.Len(t, refusals, 1, bundle)
		assert.ErrorContains(t, refusals[0], want)
	}
	assert.Empty(t, compile(t, "", resources(item("a", `readyWhen: "self.a == !{inputs.text} && self.b > !{inputs.count} && self.c == 'x!{inputs.host}'",`, "1"))).Refusals(schema.GroupKind{}))
}
