package rollout

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/status/summary"
	"sheaf.dev/sheaf/internal/status/verdict"
	"sheaf.dev/sheaf/internal/template/expand"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// fleet plays the instances of a template, which take a random time to move and to settle.
type fleet struct {
	*rand.Rand
	template  v1.BundleTemplate
	revisions Revisions
	instances []Instance
	bad       sets.Set[int64]
	now       time.Time
}

func newFleet(seed uint64, r v1.Rollout) *fleet {
	f := &fleet{Rand: rand.New(rand.NewPCG(seed, 0)), revisions: Revisions{1: {Number: 1, RolledOut: true}}, bad: sets.New[int64](), now: time.Unix(1e9, 0)}
	f.template.Spec.Rollout, f.template.Status.Revision = r, 1
	for i := range 20 {
		in := Instance{Instance: expand.Instance{Name: fmt.Sprintf("app-%02d", i), Labels: map[string]string{"dev": fmt.Sprint(i%4 == 3)}}}
		in.Status.TemplateRevision = 1
		f.set(&in, verdict.Verdict{State: v1.StateReady})
		f.instances = append(f.instances, in)
	}
	return f
}

func (f *fleet) set(in *Instance, v verdict.Verdict) {
	in.Status.Conditions = summary.Conditions(in.Status.Conditions, v, 0, f.now)
}

func (f *fleet) publish(bad bool) {
	s := &f.template.Status
	s.Revision, s.Rollout = s.Revision+1, Restart(s.Rollout)
	f.revisions[s.Revision] = &Revision{Number: s.Revision}
	if bad {
		f.bad.Insert(s.Revision)
	}
}

func (f *fleet) tick(t *testing.T) Step {
	settings, errs := ParseSettings(f.template.Spec.Rollout)
	require.Empty(t, errs)
	f.now = f.now.Add(10 * time.Second)
	target := f.revisions[f.template.Status.Revision]
	step := Next(Facts{&f.template, settings, f.instances, func(Instance) Change { return Changed }, f.revisions.Stable(), f.now})
	f.template.Status.Rollout, target.RolledOut = step.Status, target.RolledOut || step.Done
	for i := range f.instances {
		in := &f.instances[i]
		to, err := Assign(&f.template, settings, f.revisions, *in, in.Status.TemplateRevision)
		require.NoError(t, err)
		switch {
		case f.IntN(2) == 0:
		case to.Revision != in.Status.TemplateRevision && !to.IfUnchanged:
			in.Status.TemplateRevision = to.Revision
			f.set(in, verdict.Progressing("moving"))
		case f.bad.Has(in.Status.TemplateRevision):
			f.set(in, verdict.Error(v1.ReasonFailed, "it crashes"))
		case in.is(v1.ConditionReconciling):
			f.set(in, verdict.Verdict{State: v1.StateReady})
		}
	}
	return step
}

func (f *fleet) finish(t *testing.T) (step Step) {
	for range 400 {
		step = f.tick(t)
	}
	return step
}

func (f *fleet) count(match func(Instance) bool) int {
	return len(f.instances) - len(slices.DeleteFunc(slices.Clone(f.instances), match))
}

func (f *fleet) at(revision int64) int {
	return f.count(func(in Instance) bool { return in.Status.TemplateRevision == revision })
}

func TestARolloutKeepsItsLimitWhateverIsPublishedMeanwhile(t *testing.T) {
	for seed := range uint64(30) {
		most := 1 + int(seed%4)
		f := newFleet(seed, v1.Rollout{MaxConcurrent: new(intstr.FromInt(most)), Waves: []metav1.LabelSelector{{MatchLabels: map[string]string{"dev": "true"}}}})
		for range 150 {
			if f.IntN(15) == 0 {
				f.publish(f.IntN(2) == 0)
			}
			f.tick(t)
			require.LessOrEqual(t, f.count(func(in Instance) bool { return in.is(v1.ConditionReconciling) }), most, "seed %d", seed)
			for revision := range f.bad {
				require.LessOrEqual(t, f.count(func(in Instance) bool { return in.Status.TemplateRevision == revision && in.Labels["dev"] == "false" }), 0, "seed %d", seed)
			}
		}
		f.publish(false)
		require.True(t, f.finish(t).Done, "seed %d", seed)
		require.Equal(t, len(f.instances), f.at(f.template.Status.Revision))
	}
}

func TestABadRevisionReachesOneInstanceAndItsFixGoesThereFirst(t *testing.T) {
	f := newFleet(1, v1.Rollout{MaxConcurrent: new(intstr.FromString("50%"))})
	for revision := int64(2); revision <= 3; revision++ {
		f.publish(true)
		assert.Equal(t, v1.ReasonRolloutHalted, f.finish(t).Verdict.Reason)
		assert.Equal(t, []int{19, 1}, []int{f.at(1), f.at(revision)})
	}
	f.template.Spec.Rollout.OnFailure = v1.RolloutRevert
	assert.Contains(t, f.finish(t).Verdict.Message, "It is reverted")
	assert.Equal(t, 20, f.at(1))

	f.bad.Clear()
	f.template.Annotations = map[string]string{v1.AnnotationRetry: "1"}
	assert.True(t, f.finish(t).Done)
	assert.Equal(t, 20, f.at(3))
}

func TestInstancesThatAreUnreadyPinnedOrSkippedHaltNothing(t *testing.T) {
	f := newFleet(1, v1.Rollout{Paused: true, Skip: &metav1.LabelSelector{MatchLabels: map[string]string{"dev": "true"}}})
	f.instances[0].Pin = "1"
	f.publish(false)
	assert.Equal(t, v1.ReasonSuspended, f.finish(t).Verdict.Reason)
	assert.Zero(t, f.at(2))

	f.template.Spec.Rollout.Paused = false
	var step Step
	for range 400 {
		f.set(&f.instances[1], verdict.Error(v1.ReasonFailed, "it has always crashed"))
		step = f.tick(t)
	}
	assert.True(t, step.Done)
	assert.Equal(t, v1.InstanceCounts{Total: 20, Updated: 14, Ready: 19, Pinned: 6}, step.Counts)
}
