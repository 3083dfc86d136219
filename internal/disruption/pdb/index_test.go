package pdb

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func idOf(obj *unstructured.Unstructured) ID {
	return ID{obj.GroupVersionKind().GroupKind(), obj.GetName()}
}

func TestTheIndexDecidesAsAScanDoesAndNamesEachWorkloadWhoseDecisionChanges(t *testing.T) {
	changes := 0
	for seed := range uint64(20) {
		r, x := rand.New(rand.NewPCG(seed, 0)), NewIndex()
		workloads, budgets := map[string]Workload{}, map[string]*unstructured.Unstructured{}
		scan := func(w Workload) []*unstructured.Unstructured {
			var podLabels []map[string]string
			for _, other := range workloads {
				podLabels = append(podLabels, other.PodLabels)
			}
			return Overlapping(w.WithPodLabels(podLabels), "", readAll(maps.Values(budgets)))
		}
		decisions := map[string][]*unstructured.Unstructured{}
		for step := range 25 {
			w := randomWorkload(r, fmt.Sprint("w", r.IntN(6)))
			obj, budget := objectOf(w), generate(t, w)
			budget.SetGeneration(int64(step))
			var concerned []ID
			switch r.IntN(7) {
			case 0:
				delete(workloads, w.Name)
				concerned = x.Update(idOf(obj), nil)
			case 1:
				delete(budgets, budget.GetName())
				concerned = x.Update(idOf(budget), nil)
			case 2:
				budget.SetAnnotations(nil)
				fallthrough
			case 3:
				budgets[budget.GetName()] = budget
				concerned = x.Update(idOf(budget), budget)
			default:
				workloads[w.Name], decisions[w.Name] = w, nil
				concerned = append(x.Update(idOf(obj), obj), idOf(obj))
			}
			for name, w := range workloads {
				near, podLabels := x.Near(objectOf(w))
				want := scan(w)
				require.Equal(t, want, Overlapping(w.WithPodLabels(podLabels), "", near), "seed %d, step %d", seed, step)
				if !assert.ObjectsAreEqual(decisions[name], want) {
					require.Contains(t, concerned, idOf(objectOf(w)), "seed %d, step %d", seed, step)
					changes++
				}
				decisions[name] = want
			}
		}
	}
	assert.Greater(t, changes, 100, "the cases overlap often enough to tell")
}

func TestAnApplicationConcernsNoOtherThatOnlySharesALabel(t *testing.T) {
	x := NewIndex()
	for i := range 100 {
		podLabels := map[string]string{"name": "web", "instance": fmt.Sprint(i)}
		w := Workload{selector: &metav1.LabelSelector{MatchLabels: podLabels}, origin: origin{Kind: "Deployment", Name: fmt.Sprint("w", i), PodLabels: podLabels}}
		obj, budget := objectOf(w), generate(t, w)
		assert.Empty(t, x.Update(idOf(obj), obj))
		assert.Equal(t, []ID{idOf(obj)}, x.Update(idOf(budget), budget))
		assert.Empty(t, x.Update(idOf(budget), budget.DeepCopy()), "as after a change of its status")
	}
	assert.Len(t, x.bySelector, 100, "each has an anchor of its own")
}
