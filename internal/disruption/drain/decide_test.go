package drain

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/disruption/surge"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var (
	alone, soon = surge.Peers{NoneReady: true}, surge.Peers{NoneReady: true, Starting: true}

	needed  = surge.Verdict{Needed: true}
	paused  = surge.Verdict{Needed: true, Obstacle: "is paused"}
	refused = surge.Verdict{Needed: true, Refusal: "it allows no eviction"}
)

// webPod returns the facts about a pod of the Bundle's Deployment "web".
func webPod(w workload, surges ...v1.Surge) podFacts {
	w.Deployment = &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "web"}}
	return podFacts{candidate: controlled.pod(), workload: w, scalings: surges}
}

// assertBlocker takes a pattern for "reason: message". An empty one expects no blocker.
func assertBlocker(t *testing.T, want string, b *v1.Blocker) {
	t.Helper()
	if want == "" {
		assert.Nil(t, b)
	} else if assert.NotNil(t, b) {
		assert.Regexp(t, "^"+want, string(b.Reason)+": "+b.Message)
	}
}

func TestEveryDecisionAboutAPod(t *testing.T) {
	active, expired := v1.Surge{UID: "web", State: v1.SurgeActive}, v1.Surge{UID: "web", State: v1.SurgeExpired}
	only := workload{Peers: alone, Verdict: needed}
	surgedByAnother, late := webPod(only), webPod(only)
	surgedByAnother.otherScalings, late.elapsed = []v1.Surge{active}, time.Hour
	moved := func(w workload, phase v1.MovePhase) podFacts {
		f := webPod(w)
		f.move = &v1.PodMove{Status: v1.PodMoveStatus{Phase: phase, Message: "no quota"}}
		return f
	}
	afterSibling, critical := webPod(only), webPod(workload{})
	afterSibling.siblingMoving, critical.ordinaryRemain, critical.Spec.Priority = true, true, new(int32(systemCritical))

	for name, c := range map[string]struct {
		facts   podFacts
		action  action
		blocker string
	}{
		"has a controller":       {podFacts{candidate: controlled.pod()}, actionEvict, ""},
		"has finished":           {podFacts{candidate: finished.pod()}, actionEvict, ""},
		"was evicted already":    {podFacts{candidate: controlled.pod(), removed: true, returned: true}, actionWait, ""},
		"came back":              {podFacts{candidate: controlled.pod(), returned: true, elapsed: time.Hour}, actionWait, "ToleratesCordon"},
		"has no controller":      {podFacts{candidate: bare.pod()}, actionWait, "NoController: .*force.after"},
		"has only a PDB":         {podFacts{candidate: underBudget.pod()}, actionWait, "NoController: .*force.budgetedAfter"},
		"is in its grace period": {podFacts{candidate: terminating.pod()}, actionWait, ""},
		"has a finalizer":        {podFacts{candidate: (pastGrace | withFinalizer).pod()}, actionWait, "Terminating: .*example.com/hold"},
		"does not terminate":     {podFacts{candidate: pastGrace.pod()}, actionWait, "Terminating: .*kubelet"},
		"outlasts its eviction":  {podFacts{candidate: pastGrace.pod(), removed: true, elapsed: time.Hour}, actionForce, ""},
		"is due for force":       {late, actionForce, ""},

		"is one of several":          {webPod(workload{}), actionEvict, ""},
		"is the only one":            {webPod(only), actionSurge, "Surging"},
		"may allow downtime":         {webPod(workload{Peers: alone, Verdict: needed, allowsDowntime: true}), actionSurge, "Surging"},
		"has a PDB with no room":     {webPod(workload{Verdict: needed}), actionSurge, "Surging"},
		"has a blocking PDB":         {webPod(workload{Verdict: refused}), actionWait, "DisruptionBudget: it allows no eviction"},
		"leaves it to the PDB":       {webPod(workload{Verdict: paused}), actionEvict, ""},
		"has another starting":       {webPod(workload{Peers: soon}), actionWait, "OnlyReadyPod: .*waiting for another"},
		"cannot surge":               {webPod(workload{Peers: alone, Verdict: paused}), actionWait, "OnlyReadyPod: .*which is paused"},
		"cannot surge, but waits":    {webPod(workload{Peers: soon, Verdict: paused}), actionWait, "OnlyReadyPod: .*waiting for another"},
		"cannot surge, and may go":   {webPod(workload{Peers: alone, Verdict: paused, allowsDowntime: true}), actionEvict, ""},
		"is always moved":            {webPod(workload{Verdict: needed, always: true}), actionSurge, "Surging"},
		"is being moved":             {moved(only, v1.MoveReplacing), actionWait, "Surging: .*no quota"},
		"was moved in vain":          {moved(only, v1.MoveExpired), actionWait, "OnlyReadyPod: .*no quota"},
		"waits for a sibling's move": {afterSibling, actionWait, "Surging"},
		"is critical, and goes last": {critical, actionWait, ""},
		"waits for its surge":        {webPod(only, active), actionWait, "Surging"},
		"waits for another drain":    {surgedByAnother, actionWait, "Surging"},
		"ignores another workload":   {webPod(only, v1.Surge{UID: "api"}), actionSurge, "Surging"},
		"has its extra replica":      {webPod(workload{Verdict: needed}, active), actionEvict, ""},
		"surged in vain":             {webPod(workload{Peers: soon}, expired), actionWait, "OnlyReadyPod: .*no ready pod from a surge within 8m"},
		"surged in vain, and may go": {webPod(workload{Peers: alone, Verdict: needed, allowsDowntime: true}, expired), actionEvict, ""},
	} {
		t.Run(name, func(t *testing.T) {
			d := rulesWith(t, bothForces).decide(c.facts)
			assert.Equal(t, c.action, d.action)
			assert.Equal(t, c.action == actionEvict || c.action == actionForce, d.strategy != nil)
			assertBlocker(t, c.blocker, d.blocker)
		})
	}
}

func TestADryRunAddsWhatTheDrainWouldLearnByTrying(t *testing.T) {
	full := policyv1.PodDisruptionBudget{Status: policyv1.PodDisruptionBudgetStatus{DesiredHealthy: 1}}
	roomy := policyv1.PodDisruptionBudget{Status: policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: 1}}
	lenient := full
	lenient.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
	running := func(f podFacts, pdbs ...policyv1.PodDisruptionBudget) podFacts {
		f.Status.Phase, f.pdbs = corev1.PodRunning, pdbs
		return f
	}
	pending, tolerant := webPod(workload{}), webPod(workload{})
	pending.pdbs = []policyv1.PodDisruptionBudget{full, full}
	tolerant.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}

	for name, c := range map[string]struct {
		facts   podFacts
		blocker string
	}{
		"may be evicted":         {running(webPod(workload{}), roomy), ""},
		"has no controller":      {running(podFacts{candidate: bare.pod()}, full, full), "NoController"},
		"needs a surge":          {webPod(workload{Peers: alone, Verdict: needed}), "Surging: .*would get a replacement"},
		"cannot surge":           {webPod(workload{Peers: alone, Verdict: paused}), "OnlyReadyPod"},
		"has overlapping PDBs":   {running(webPod(workload{Peers: alone, Verdict: needed}), roomy, roomy), "DisruptionBudget: .*both"},
		"has a PDB with no room": {running(webPod(workload{}), full), "DisruptionBudget: .*needs 1 healthy"},
		"is unready and exempt":  {running(webPod(workload{}), lenient), ""},
		"is not running":         {pending, ""},
		"tolerates the cordon":   {tolerant, "ToleratesCordon"},
	} {
		t.Run(name, func(t *testing.T) {
			assertBlocker(t, c.blocker, predict(c.facts.candidate, rulesWith(t, bothForces).decide(c.facts)))
		})
	}
}
