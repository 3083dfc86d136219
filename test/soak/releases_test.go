package soak

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/history"
	"sheaf.dev/sheaf/internal/status/summary"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	releasedName = "released"
	historyLimit = 3
)

// release is one spec of the Bundle that keeps a history.
type release struct {
	// value is in its ConfigMap, and names an object and a claim that no other release has.
	value string
	// schema identifies its migration Job.
	schema string
	bad    bool
}

// releases is the model of that Bundle.
type releases struct {
	byGeneration map[int64]release
	generation   int64
	// claim is the UID of the present spec's claim, once that has been seen.
	claim types.UID
	runs  *runs
}

func (r release) manifest() *unstructured.Unstructured {
	return manifest(bundles, releasedName, "", fmt.Sprintf(`spec: {history: {limit: %d, onFailure: Rollback}, resources: [
		{name: migrate, spec: {object: {apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {template: {
			metadata: {labels: {run: %[2]s}}, spec: {restartPolicy: Never, containers: [{name: main, image: "example.invalid/%[2]s"}]}}}}}},
		{name: settings, references: [{resource: migrate}], failedWhen: "%[4]t",
			spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: released}, data: {value: %[3]s}}}},
		{name: own, spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: only-%[3]s}}}},
		{name: data, deletionPolicy: Delete, spec: {object: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-%[3]s},
			spec: {storageClassName: late, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]}`,
		historyLimit, r.schema, r.value, r.bad))
}

// releaseNext applies a new spec. A schema never returns, so a Job that runs twice is Sheaf's error.
func (s *soak) releaseNext(*bundle) bool {
	m := &s.releases
	next := release{value: s.fresh("release"), schema: m.byGeneration[m.generation].schema, bad: m.generation > 0 && s.edits.IntN(2) == 0}
	if next.schema == "" || s.edits.IntN(5) == 0 {
		next.schema = s.fresh("schema")
	}
	m.generation, m.claim = s.apply(bundles, next.manifest()).GetGeneration(), ""
	m.byGeneration[m.generation] = next
	return true
}

func (s *soak) rollBack(*bundle) bool {
	stored := s.survey().bundles[releasedName].Status.History
	if len(stored) == 0 {
		return false
	}
	request := history.Request{Generation: s.releases.generation, Revision: pick(s.edits, stored).Revision, Force: s.edits.IntN(2) == 0}
	s.set(bundles, releasedName, request.String(), "metadata", "annotations", v1.AnnotationRollback)
	return true
}

// checkSafety holds at any time: no rollback deletes a claim or runs a Job.
func (m *releases) checkSafety(seen survey, f *findings) {
	claim := seen.objects["data-"+m.byGeneration[m.generation].value]
	switch {
	case m.claim != "" && (claim == nil || claim.GetUID() != m.claim || claim.GetDeletionTimestamp() != nil):
		f.add("the claim of generation %d was deleted", m.generation)
	case claim != nil:
		m.claim = claim.GetUID()
	}
	m.runs.note(seen.pods)
	m.runs.check(f)
}

func (m *releases) checkConverged(seen survey, f *findings) {
	b, want := seen.bundles[releasedName], m.byGeneration[m.generation]
	s, ready := b.Status, summary.Ready(b.Status)
	running, err := history.Find(s, s.RolledBackTo)
	switch {
	case s.ObservedGeneration != m.generation:
		f.add("generation %d of %s is not observed", m.generation, releasedName)
	case err == nil:
		want = m.byGeneration[running.Generation]
	case want.bad && ready.Reason != string(v1.ReasonRollbackBlocked) && history.Previous(b, s).Revision != 0:
		f.add("the bad generation %d is not rolled back: %s", m.generation, inline(ready))
	case !want.bad && history.Latest(s).Generation != m.generation:
		f.add("the good generation %d is not stored: %s", m.generation, inline(s))
	}
	if live := seen.objects[releasedName]; live == nil || convert[corev1.ConfigMap](live.Object).Data["value"] != want.value || seen.objects["only-"+want.value] == nil {
		f.add("%s does not run %s: %s", releasedName, want.value, inline(s))
	}
	for _, other := range m.byGeneration {
		if other != want && !want.bad && seen.objects["only-"+other.value] != nil {
			f.add("the object of %s is not pruned: %s", other.value, inline(s))
		}
	}
	for name := range seen.objects {
		number, isRevision := strings.CutPrefix(name, "sheaf-"+string(b.UID)+"-")
		// A crash may leave the Secret of the next revision, which that revision then overwrites.
		if isRevision && number != fmt.Sprint(history.Latest(s).Revision+1) && !slices.ContainsFunc(s.History, func(r v1.Revision) bool { return fmt.Sprint(r.Revision) == number }) {
			f.add("the Secret of revision %s is orphaned", number)
		}
	}
	if len(s.History) > historyLimit {
		f.add("the history is over its limit: %s", inline(s.History))
	}
}

// runs records each Job that has run, by the label "run" of its pods.
type runs struct {
	jobs map[string]sets.Set[types.UID]
}

func (r *runs) note(pods []unstructured.Unstructured) {
	for _, pod := range pods {
		if run, owner := pod.GetLabels()["run"], metav1.GetControllerOf(&pod); run != "" && owner != nil && convert[corev1.Pod](pod.Object).Status.Phase == corev1.PodSucceeded {
			r.jobs[run] = sets.New(owner.UID).Union(r.jobs[run])
		}
	}
}

func (r *runs) check(f *findings) {
	for run, jobs := range r.jobs {
		if len(jobs) > 1 {
			f.add("the Job of %s ran %d times", run, len(jobs))
		}
	}
}
