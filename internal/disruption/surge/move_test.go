package surge

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// testPod is a pod of the Deployment "web". Its traits are any of "ready", "held" and "terminating".
func testPod(name string, traits ...string) corev1.Pod {
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Name: name, UID: types.UID(name), Labels: map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: "abc"},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web-abc", Controller: new(true)}},
	}}
	if slices.Contains(traits, "ready") {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(start)}}
	}
	if slices.Contains(traits, "held") {
		pod.OwnerReferences = withController(&pod, &v1.PodMove{})
	}
	if slices.Contains(traits, "terminating") {
		pod.DeletionTimestamp = new(metav1.NewTime(start))
	}
	return pod
}

// moving returns the facts of a move of the first pod, when the Deployment reports so many as available.
func moving(replicas, available int32, pods ...corev1.Pod) facts {
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: appsv1.DeploymentSpec{Replicas: &replicas}, Status: appsv1.DeploymentStatus{AvailableReplicas: available}}
	move := NewMove(&pods[0], d, time.Minute)
	move.CreationTimestamp, move.Status = metav1.NewTime(start), v1.PodMoveStatus{Phase: v1.MoveReplacing, Serving: replicas}
	return facts{move: move, pod: &pods[0], deployment: d, pods: pods, now: start.Add(time.Second)}
}

func TestEveryStepOfAMove(t *testing.T) {
	old, other, starting, up := testPod("old", "ready", "held"), testPod("other", "ready", "held"), testPod("new"), testPod("new", "ready")
	changed := func(f facts, change func(*facts)) facts {
		change(&f)
		return f
	}
	expired := func(f *facts) { f.move.Status.Phase, f.now = v1.MoveExpired, start.Add(90*time.Second) }
	free, peer, placeless := testPod("old", "ready"), testPod("peer", "ready"), testPod("new")
	placeless.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(start)}}
	patient := func(seconds int64, elapsed time.Duration) func(*facts) {
		return func(f *facts) { f.move.Spec.UnschedulableSeconds, f.now = &seconds, start.Add(elapsed) }
	}
	for name, c := range map[string]struct {
		facts  facts
		action action
		result result
	}{
		"has just begun":                     {moving(1, 1, testPod("old", "ready")), actionTake, ""},
		"has a starting replacement":         {moving(1, 0, old, starting), actionWait, ""},
		"is still in the Deployment's count": {moving(1, 1, old), actionWait, ""},
		"has a replacement, not yet counted": {moving(1, 0, old, up), actionWait, ""},
		"has its replacement":                {moving(1, 1, old, up), actionEvict, ""},
		"is within minReadySeconds":          {changed(moving(1, 1, old, up), func(f *facts) { f.deployment.Spec.MinReadySeconds = 5 }), actionWait, ""},
		"has only another moving pod":        {moving(1, 1, old, other), actionWait, ""},
		"is the first of two to be replaced": {moving(2, 1, old, other, up), actionEvict, ""},
		"is the second of two":               {moving(2, 1, old, up, starting), actionWait, ""},
		"has a peer that never worked":       {changed(moving(2, 1, old, up, starting), func(f *facts) { f.move.Status.Serving = 1 }), actionEvict, ""},
		"serves no more":                     {moving(1, 0, testPod("old", "held"), starting), actionEvict, ""},
		"is terminating":                     {moving(1, 1, testPod("old", "held", "terminating"), up), actionWait, ""},
		"is gone":                            {changed(moving(1, 1, old), func(f *facts) { f.pod, f.move.Status.Phase = nil, v1.MoveEvicting }), actionEnd, resultMoved},
		"was deleted":                        {changed(moving(1, 1, old), func(f *facts) { f.pod = nil }), actionEnd, resultCancelled},
		"is scaled to zero":                  {moving(0, 0, old), actionEnd, resultCancelled},
		"belongs to another Deployment":      {changed(moving(1, 1, testPod("old", "ready")), func(f *facts) { f.deployment.Name = "api" }), actionEnd, resultCancelled},
		"waits for its turn":                 {moving(2, 1, free, other, starting), actionWait, ""},
		"has room in maxSurge":               {moving(8, 7, free, other, starting), actionTake, ""},
		"is one too many for its requester":  {changed(moving(1, 1, free), func(f *facts) { f.overLimit = true }), actionEnd, resultCancelled},
		"is on a node that stays":            {changed(moving(1, 1, old, up), func(f *facts) { f.nodeStays = true }), actionEnd, resultCancelled},
		"is to be recreated":                 {changed(moving(1, 0, old), func(f *facts) { f.deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType }), actionEnd, resultCancelled},
		"needs no replacement":               {changed(moving(2, 2, free, peer), patient(0, time.Second)), actionEvict, ""},
		"has lost the peer it counted on":    {changed(moving(2, 2, free, starting), patient(0, time.Second)), actionTake, ""},
		"has had no place for a moment":      {changed(moving(2, 1, old, peer, placeless), patient(30, 29*time.Second)), actionWait, ""},
		"has had no place for too long":      {changed(moving(2, 1, old, peer, placeless), patient(30, 30*time.Second)), actionGiveBack, ""},
		"has no place, and is alone":         {changed(moving(1, 0, old, placeless), patient(30, 40*time.Second)), actionWait, ""},
		"runs out of time":                   {changed(moving(1, 1, old, up), func(f *facts) { f.now = start.Add(61 * time.Second) }), actionGiveBack, resultExpired},
		"has expired, but is still held":     {changed(moving(1, 1, old, up), expired), actionGiveBack, ""},
		"has expired":                        {changed(moving(1, 1, testPod("old", "ready"), up), expired), actionWait, ""},
	} {
		s := next(c.facts)
		assert.Equal(t, c.action, s.action, name)
		assert.Equal(t, c.result, s.result, name)
	}
}

func TestAPodThatIsGivenBackIsAsItWas(t *testing.T) {
	held := testPod("old", "held")
	assert.True(t, ControlledByMove(&held))
	assert.Equal(t, "web", DeploymentOf(&held).Name)
	assert.Equal(t, testPod("old").OwnerReferences, withController(&held, nil))
}

func TestABudgetSparesAPodOnlyIfAnotherOfItsDeploymentMustRemain(t *testing.T) {
	one := new(intstr.FromInt32(1))
	for name, c := range map[string]struct {
		spec                                 policyv1.PodDisruptionBudgetSpec
		replicas, expected, healthy, desired int32
		want                                 bool
	}{
		"one of three":             {policyv1.PodDisruptionBudgetSpec{MaxUnavailable: one}, 3, 3, 3, 2, true},
		"the only one":             {policyv1.PodDisruptionBudgetSpec{MaxUnavailable: one}, 1, 1, 1, 0, false},
		"a replacement":            {policyv1.PodDisruptionBudgetSpec{MaxUnavailable: one}, 1, 2, 2, 1, false},
		"none allowed":             {policyv1.PodDisruptionBudgetSpec{MaxUnavailable: one}, 3, 3, 2, 2, false},
		"beside a terminating pod": {policyv1.PodDisruptionBudgetSpec{MinAvailable: one}, 3, 4, 2, 1, true},
		"under a shared budget":    {policyv1.PodDisruptionBudgetSpec{MinAvailable: one}, 1, 4, 4, 1, false},
	} {
		b := policyv1.PodDisruptionBudget{Spec: c.spec, Status: policyv1.PodDisruptionBudgetStatus{
			ExpectedPods: c.expected, CurrentHealthy: c.healthy, DesiredHealthy: c.desired, DisruptionsAllowed: c.healthy - c.desired,
		}}
		d := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: &c.replicas}, Status: appsv1.DeploymentStatus{ReadyReplicas: min(c.replicas, c.healthy)}}
		assert.Equal(t, c.want, allowsSafeEviction(b, d), name)
	}
}
