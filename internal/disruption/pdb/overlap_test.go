package pdb

import (
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// randomWorkload has a selector that matches its own pods, and often others' too.
func randomWorkload(r *rand.Rand, name string) Workload {
	w := Workload{selector: &metav1.LabelSelector{MatchLabels: map[string]string{}}, origin: origin{
		Kind: "Deployment", Name: name, UID: types.UID(fmt.Sprint(r.Uint64())),
		Created: metav1.NewTime(time.Unix(1+r.Int64N(3), 0)), PodLabels: map[string]string{},
	}}
	keys := []string{"app", "tier", "track"}
	surely := r.IntN(len(keys))
	for i, key := range keys {
		value := fmt.Sprint(r.IntN(3))
		w.PodLabels[key] = value
		switch form := r.IntN(4); {
		case form == 0:
			w.selector.MatchExpressions = append(w.selector.MatchExpressions,
				metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{value, fmt.Sprint(r.IntN(3))}})
		case form == 1 || i == surely:
			w.selector.MatchLabels[key] = value
		}
	}
	w.selection = selectionOf(objectOf(w))
	return w
}

func objectOf(w Workload) *unstructured.Unstructured {
	d := appsv1.Deployment{Spec: appsv1.DeploymentSpec{Selector: w.selector}}
	d.APIVersion, d.Kind, d.Name, d.UID, d.Spec.Template.Labels = "apps/v1", w.Kind, w.Name, w.UID, w.PodLabels
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&d)
	return &unstructured.Unstructured{Object: fields}
}

func readAll(objects iter.Seq[*unstructured.Unstructured]) (budgets []Budget) {
	for obj := range objects {
		budgets = append(budgets, ReadBudget(obj))
	}
	return budgets
}

func generate(t *testing.T, w Workload) *unstructured.Unstructured {
	t.Helper()
	pdb, err := For(w, Name(w.Name), v1.DisruptionBudget{}, Server{Version: "v1"})
	require.NoError(t, err)
	return pdb
}

// settle has the workloads write or remove their PDBs, in random order, until none changes.
func settle(t *testing.T, r *rand.Rand, workloads []Workload, budgets map[string]*unstructured.Unstructured) {
	t.Helper()
	for round, changed := 0, true; changed; round++ {
		require.LessOrEqual(t, round, len(workloads), "the budgets flap")
		changed = false
		for _, i := range r.Perm(len(workloads)) {
			w, name := workloads[i], Name(workloads[i].Name)
			had := budgets[name] != nil
			delete(budgets, name)
			if len(Overlapping(w, name, readAll(maps.Values(budgets)))) == 0 {
				budgets[name] = generate(t, w)
			}
			changed = changed || had != (budgets[name] != nil)
		}
	}
}

func TestOverlappingBudgetsSettleTheSameWayInAnyOrderWithNoGuardedPodUnderTwo(t *testing.T) {
	deferred := 0
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		foreign := generate(t, randomWorkload(r, "foreign"))
		foreign.SetAnnotations(nil)
		fromNone := map[string]*unstructured.Unstructured{foreign.GetName(): foreign}
		fromAll := maps.Clone(fromNone)
		workloads := make([]Workload, 2+r.IntN(6))
		for i := range workloads {
			workloads[i] = randomWorkload(r, fmt.Sprint("w", i))
			fromAll[Name(workloads[i].Name)] = generate(t, workloads[i])
		}
		settle(t, r, workloads, fromNone)
		settle(t, r, workloads, fromAll)
		require.Equal(t, fromNone, fromAll, "seed %d", seed)

		for _, w := range workloads {
			if fromAll[Name(w.Name)] == nil {
				deferred++
				continue
			}
			for name, pdb := range fromAll {
				selector, err := readSelector(pdb)
				require.NoError(t, err)
				matcher, err := metav1.LabelSelectorAsSelector(selector)
				require.NoError(t, err)
				require.Equal(t, name == Name(w.Name), matcher.Matches(labels.Set(w.PodLabels)), "seed %d: budget %s, pods of %s", seed, name, w.Name)
			}
		}
	}
	assert.Greater(t, deferred, 100, "the cases overlap often enough to tell")
}

func TestACopyOfAGeneratedBudgetCountsAsAnothers(t *testing.T) {
	w := randomWorkload(rand.New(rand.NewPCG(1, 0)), "web")
	copied := generate(t, w)
	copied.SetName("copy")
	assert.False(t, GeneratedFor(copied, w.Kind, w.Name))
	assert.Len(t, Overlapping(w, Name(w.Name), []Budget{ReadBudget(copied)}), 1)
}

func TestAnEmptySelectorCoversEveryPodOnlyInPolicyV1(t *testing.T) {
	assert.True(t, Covers("v1", &metav1.LabelSelector{}, nil))
	assert.False(t, Covers("v1beta1", &metav1.LabelSelector{}, nil))
	assert.False(t, Covers("v1", nil, nil))
}
