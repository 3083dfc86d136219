package plan

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func compile(t *testing.T, spec string) *Plan {
	b := &v1.Bundle{}
	require.NoError(t, yaml.Unmarshal([]byte("metadata: {name: shop, namespace: home, uid: u}\nspec: "+spec), b))
	p := Compile(b)
	p.CheckDuplicates(inventory.Identity{Namespace: "home"}.Key)
	return p
}

func TestEachErrorNamesItsResourceAndCause(t *testing.T) {
	object := func(kind, name, rest string) string {
		return "spec: {object: {apiVersion: v1, kind: " + kind + ", metadata: {name: " + name + "}, " + rest + "}}"
	}
	a, b, secret := object("ConfigMap", "a", ""), object("ConfigMap", "b", ""), "{name: s, "+object("Secret", "s", "")+"}, "
	for resources, want := range map[string]string{
		`{name: a, references: [{resource: b}], ` + a + `}, {name: b, references: [{resource: a}], ` + b + `}`: `resource "a": dependency cycle: a -> b -> a`,
		`{name: a, references: [{resource: z}], ` + a + `}`:                                                    `resource "a": it refers to resource "z"`,
		`{name: a, ` + a + `}, {name: b, ` + a + `}`:                                                           `resource "b": ConfigMap a is declared twice: resource "a"`,
		`{name: a, spec: {}}`:                                                                                                                 `resource "a": it needs a manifest`,
		`{name: a, ` + object("ConfigMap", `""`, "") + `}`:                                                                                    `metadata.name is missing`,
		`{name: a, ` + object("ConfigMap", `7`, "") + `}`:                                                                                     `metadata.name must be a string`,
		`{name: a, ` + object("ConfigMap", `"a/b"`, "") + `}`:                                                                                 `metadata.name may not contain '/'`,
		`{name: a, ` + object("ConfigMap", `"x-!{n}"`, "") + `}`:                                                                              `metadata.name must be literal`,
		`{name: a, ` + object("ConfigMap", "a", `data: {k: "!{n}"}`) + `}`:                                                                    `data.k uses !{n}, but`,
		secret + `{name: a, references: [{name: v, resource: s}], ` + a + `}`:                                                                 `reference "v": it has a name, so it needs a path`,
		secret + `{name: a, references: [{resource: s, path: x}], ` + a + `}`:                                                                 `needs a name`,
		secret + `{name: a, references: [{name: v, resource: s, path: "x["}], ` + a + `}`:                                                     `reference "v": path "x["`,
		secret + `{name: a, references: [{name: v, resource: s, path: metadata.uid}], ` + object("ConfigMap", "a", `data: {k: "a!{v"}`) + `}`: `starts no reference`,
		secret + `{name: a, references: [{name: v, resource: s, path: data.k}], ` + object("ConfigMap", "a", `data: {k: "x!{v}"}`) + `}`:      `data.k would expose reference "v"`,
		secret + `{name: a, references: [{name: v, resource: s, path: data.k}], ` + object("Secret", `a, labels: {k: "!{v}"}`, "") + `}`:      `metadata.labels.k would expose`,
	} {
		errs := compile(t, "{resources: ["+resources+"]}").Errors
		require.Len(t, errs, 1, resources)
		assert.Contains(t, errs[0].String(), want)
	}
	assert.Contains(t, compile(t, `{commonLabels: {team: "a b"}}`).Errors[0].String(), "spec.commonLabels")
}

// cluster plays the server for one resource, far enough for the planner.
type cluster struct {
	t     *testing.T
	facts Facts
}

func (c *cluster) pass(spec string) (Outcome, *Write) {
	p := compile(c.t, "{"+spec+"}")
	require.Empty(c.t, p.Errors)
	r, f := p.Resources[0], &c.facts
	step := r.Next(*f)
	o := step.Outcome
	if step.Write != nil {
		answer := step.Write.Object.DeepCopy()
		answer.SetUID("live")
		answer.SetGeneration(1)
		if f.Live != nil {
			answer.Object["status"] = f.Live.Object["status"]
			if answer.SetGeneration(f.Live.GetGeneration()); answer.Object["spec"] != f.Live.Object["spec"] {
				answer.SetGeneration(f.Live.GetGeneration() + 1)
			}
		}
		o = r.Written(*f, step, answer)
	}
	f.Live, f.Record, f.Now = o.Live, o.Record, f.Now.Add(time.Second)
	return o, step.Write
}

func (c *cluster) report(ready string) {
	conditions := []any{map[string]any{"type": "Ready", "status": ready}}
	require.NoError(c.t, unstructured.SetNestedField(c.facts.Live.Object, map[string]any{"conditions": conditions}, "status"))
}

func database(size string) string {
	return "resources: [{name: db, spec: {object: {apiVersion: g/v1, kind: DB, metadata: {name: db}, spec: " + size + "}}}]"
}

func readyDatabase(t *testing.T) *cluster {
	c := &cluster{t, Facts{Kind: kube.Kind{CRD: "dbs.g", HasConditions: true}, Now: time.Unix(1e9, 0)}}
	o, w := c.pass(database("small"))
	require.Equal(t, Create, w.Action)
	require.False(t, o.Open)
	c.report("True")
	o, w = c.pass(database("small"))
	require.Nil(t, w)
	require.Equal(t, v1.StateReady, o.Record.State)
	return c
}

func TestAnUndatedReadyIsDoubtedForTenSecondsAfterAChange(t *testing.T) {
	c := readyDatabase(t)
	changed := c.facts.Now
	for range 10 {
		o, _ := c.pass(database("large"))
		require.False(t, o.Open)
		require.WithinDuration(t, changed.Add(10*time.Second), o.Recheck, 0)
	}
	o, _ := c.pass(database("large"))
	assert.True(t, o.Open)
}

func TestADegradedDependencyGatesAgainOnlyWhenItsSpecChanges(t *testing.T) {
	c := readyDatabase(t)
	c.report("False")
	o, w := c.pass("commonLabels: {release: two}, " + database("small"))
	assert.Equal(t, Update, w.Action)
	assert.Equal(t, v1.StateInProgress, o.Record.State)
	assert.True(t, o.Open)

	o, _ = c.pass(database("large"))
	assert.False(t, o.Open)
}

func TestARecordThatACrashLeftBehindOpensNoGate(t *testing.T) {
	c := readyDatabase(t)
	stored := c.facts.Record
	c.pass(database("large"))
	c.facts.Record = stored
	o, w := c.pass(database("large"))
	assert.NotNil(t, w)
	assert.False(t, o.Open)
}
