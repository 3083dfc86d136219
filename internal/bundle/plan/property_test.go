package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var home = inventory.Identity{Namespace: "home"}

func TestRandomBundlesPlanAlikeTwiceAndThenRest(t *testing.T) {
	const seeds = 300
	var writes, invalid int
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			n, valid := checkPlanning(t, randomSpec(t, seed), "!{v}")
			if writes += n; !valid {
				invalid++
			}
		})
	}
	require.Greater(t, writes, seeds, "too few of the Bundles get anywhere")
	require.Positive(t, invalid)
}

func FuzzAnyBundlePlansAlikeTwiceAndThenRests(f *testing.F) {
	for seed := range uint64(20) {
		f.Add(randomSpec(f, seed), "value")
	}
	f.Fuzz(func(t *testing.T, spec []byte, value string) { checkPlanning(t, spec, value) })
}

// checkPlanning holds the planner to its properties, for a spec in JSON and the
// value that objects outside the Bundle hold. It counts the first pass's writes.
func checkPlanning(t *testing.T, spec []byte, value string) (writes int, valid bool) {
	b := &v1.Bundle{}
	if b.Name, b.Namespace, b.UID = "shop", home.Namespace, "u"; json.Unmarshal(spec, &b.Spec) != nil {
		return 0, false
	}
	pristine := b.DeepCopy()
	one, twin, other := newServer(t, b, value), newServer(t, b, value), newServer(t, b, "other")
	first := one.pass()
	require.Equal(t, first, twin.pass(), "the same facts give the same plan")
	require.Equal(t, one.status, twin.status)
	require.Equal(t, pristine, b, "planning leaves the Bundle alone")
	if len(first.errors) > 0 {
		return 0, false
	}

	other.pass()
	for i, r := range one.status.Resources {
		require.Equal(t, home.Key(r), home.Key(other.status.Resources[i]), "identity depends on no value")
	}
	require.Empty(t, one.pass().writes, "a second pass has nothing to write")
	return len(first.writes), true
}

// server stores each write as it comes, and has every workload roll out at once.
type server struct {
	t       *testing.T
	bundle  *v1.Bundle
	value   string
	status  v1.BundleStatus
	objects map[kube.Key]*unstructured.Unstructured
	now     time.Time
}

type planned struct {
	errors []string
	writes []*unstructured.Unstructured
}

func newServer(t *testing.T, b *v1.Bundle, value string) *server {
	return &server{t: t, bundle: b, value: value, status: v1.BundleStatus{Salt: "salt"}, objects: map[kube.Key]*unstructured.Unstructured{}, now: time.Unix(1e9, 0)}
}

func (s *server) pass() (out planned) {
	p := Compile(s.bundle)
	s.status, s.now = p.Inventory(s.status, home).Render(s.status), s.now.Add(time.Minute)
	for _, err := range p.Errors {
		out.errors = append(out.errors, err.String())
	}
	if len(out.errors) > 0 {
		return out
	}

	outcomes := make([]Outcome, len(p.Resources))
	for _, i := range s.order(p) {
		r, record := p.Resources[i], s.status.Resources[i]
		f := Facts{Kind: kube.Kind{GroupVersionKind: r.Kind, Namespaced: true}, Key: home.Key(record), Record: record, Outcomes: outcomes, Now: s.now}
		f.Live = s.objects[f.Key]
		if r.External() {
			f.Live = &unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{"name": s.value}, "data": map[string]any{"key": s.value}}}
			f.Live.SetGroupVersionKind(r.Kind)
		}
		step := r.Next(f)
		for tries := 0; step.Patch != nil && tries < 2; tries++ {
			f.Live, f.Record = s.patch(f.Key, step.Patch), step.Record
			step = r.Next(f)
		}
		require.False(s.t, step.Patch != nil || step.Rerun, "nothing calls for that")
		outcomes[i] = step.Outcome
		if step.Write != nil {
			out.writes = append(out.writes, step.Write.Object)
			outcomes[i] = r.Written(f, step, s.store(f.Key, step.Write.Object))
		}
		s.status.Resources[i] = outcomes[i].Record
	}
	return out
}

// order puts dependencies first. It does not rest on the graph's own search for cycles.
func (s *server) order(p *Plan) (order []int) {
	entered, done := map[int]bool{}, map[int]bool{}
	var visit func(int)
	visit = func(i int) {
		if done[i] {
			return
		}
		require.False(s.t, entered[i], "a valid plan has no cycle")
		entered[i] = true
		for _, need := range p.Graph[i] {
			visit(need)
		}
		order, done[i] = append(order, i), true
	}
	for i := range p.Resources {
		visit(i)
	}
	return order
}

func (s *server) store(key kube.Key, wanted *unstructured.Unstructured) *unstructured.Unstructured {
	written := kube.Key{Kind: wanted.GroupVersionKind().GroupKind(), Namespace: wanted.GetNamespace(), Name: wanted.GetName()}
	require.Equal(s.t, key, written, "a write goes to the object that is recorded")
	live := wanted.DeepCopy()
	live.SetUID(types.UID(fmt.Sprint(key)))
	live.SetResourceVersion("2")
	live.SetGeneration(1)
	one := int64(1)
	live.Object["status"] = map[string]any{"observedGeneration": one, "replicas": one, "updatedReplicas": one, "readyReplicas": one, "availableReplicas": one}
	s.objects[key] = live
	return live
}

// randomSpec returns a spec in JSON. Most are valid.
func randomSpec(t testing.TB, seed uint64) []byte {
	rng := rand.New(rand.NewPCG(seed, 0))
	oneOf := func(choices ...string) string { return choices[rng.IntN(len(choices))] }
	rarely := func(choices ...string) string {
		if rng.IntN(25) > 0 {
			return ""
		}
		return oneOf(choices...)
	}

	count := 1 + rng.IntN(6)
	resources := make([]string, count)
	for i, at := range rng.Perm(count) {
		name, value, references := fmt.Sprint("r", i), "plain", ""
		if i > 0 && rng.IntN(4) > 0 {
			value = oneOf("!{v}", "a-!{v}", "!!{v}")
			references = fmt.Sprintf("{name: v, resource: r%d, %s}", rng.IntN(i), oneOf(
				"path: metadata.uid, default: 7", "path: metadata.name", "path: data.key, allowSecret: true", "expression: self.metadata.name"))
		}
		references = cmp.Or(rarely(fmt.Sprintf("{resource: r%d}", rng.IntN(count+1))), references)
		metadata := fmt.Sprintf("metadata: {name: %q, namespace: %q}", cmp.Or(rarely("r0", "!{v}"), name), rarely("home", "away", "!{v}"))
		pod := fmt.Sprintf("template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: %q, envFrom: [{configMapRef: {name: r%d}}]}]}}", value, rng.IntN(count))
		object := oneOf(
			fmt.Sprintf("apiVersion: v1, kind: ConfigMap, data: {key: %q}", value),
			fmt.Sprintf("apiVersion: v1, kind: Secret, stringData: {key: %q}", value),
			fmt.Sprintf("apiVersion: g/v1, kind: Widget, spec: {list: [%q, null]}", value),
			"apiVersion: apps/v1, kind: Deployment, spec: {replicas: 1, selector: {matchLabels: {app: a}}, "+pod+"}",
			"apiVersion: batch/v1, kind: Job, spec: {"+pod+"}")
		policy := oneOf("", "", "deletionPolicy: Retain,", "updatePolicy: CreateOnly,", "updatePolicy: Recreate,", "adopt: true,", "timeout: 1s,", "ignoreFields: [/data/key],")
		resources[at] = fmt.Sprintf("{name: %s, references: [%s], %s spec: {object: {%s, %s}}}", name, references, policy, metadata, object)
		if i == 0 && rng.IntN(2) == 0 {
			resources[at] = "{name: r0, spec: {reference: {apiVersion: v1, kind: ConfigMap, name: r0}}}"
		}
	}
	spec, err := yaml.ToJSON([]byte(oneOf("", "commonLabels: {team: a}\n", "podLabels: {tier: b}\n") + "resources: [" + strings.Join(resources, ", ") + "]"))
	require.NoError(t, err)
	return spec
}
