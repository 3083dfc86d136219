package surge

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// evictionOf is that of a pod of a Bundle's Deployment whose pods are all ready. Each minimum adds a PDB.
func evictionOf(replicas int32, minimums ...int32) Eviction {
	e := Eviction{Pod: &corev1.Pod{}, Protection: Protection{WhenNeeded, true}, Deployment: &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{v1.LabelBundleUID: "app"}},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas}, Status: appsv1.DeploymentStatus{ReadyReplicas: replicas},
	}}
	e.bundle.Name, e.bundle.UID = "app", "app"
	for _, minimum := range minimums {
		e.PDBs = append(e.PDBs, policyv1.PodDisruptionBudget{
			Spec:   policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(minimum))},
			Status: policyv1.PodDisruptionBudgetStatus{ExpectedPods: replicas, CurrentHealthy: replicas, DesiredHealthy: minimum, DisruptionsAllowed: max(replicas-minimum, 0)},
		})
	}
	return e
}

func TestWhichPodsNeedAMove(t *testing.T) {
	always := evictionOf(3, 2)
	always.Mode = Always
	for name, c := range map[string]struct {
		eviction       Eviction
		peers          Peers
		atOnce, inTurn bool
	}{
		"the only pod":                  {evictionOf(1, 0), Peers{NoneReady: true}, true, true},
		"one of three, with a PDB":      {evictionOf(3, 2), Peers{}, false, false},
		"one of three, with no PDB":     {evictionOf(3), Peers{}, true, false},
		"a PDB that needs every pod":    {evictionOf(2, 2), Peers{}, true, true},
		"another pod is about to serve": {evictionOf(1, 0), Peers{NoneReady: true, Starting: true}, true, false},
		"always":                        {always, Peers{Starting: true}, true, true},
	} {
		assert.Equal(t, Verdict{Needed: c.atOnce}, c.eviction.decide(), "%s, where evictions can come at once", name)
		c.eviction.Peers = &c.peers
		assert.Equal(t, Verdict{Needed: c.inTurn}, c.eviction.decide(), "%s, where evictions take turns", name)
	}
}

func TestWhatForbidsAMoveForEveryCaller(t *testing.T) {
	maxSurge := func(value intstr.IntOrString) func(*Eviction) {
		return func(e *Eviction) {
			e.Deployment.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: &value}
		}
	}
	mounts := func(mode corev1.PersistentVolumeAccessMode) func(*Eviction) {
		return func(e *Eviction) {
			source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}
			e.Pod.Spec.Volumes = []corev1.Volume{{VolumeSource: source}}
			e.claims = map[string]corev1.PersistentVolumeClaim{"data": {Spec: corev1.PersistentVolumeClaimSpec{AccessModes: []corev1.PersistentVolumeAccessMode{mode}}}}
		}
	}
	for _, c := range []struct {
		change func(*Eviction)
		says   string
	}{
		{maxSurge(intstr.FromString("1%")), ""},
		{mounts(corev1.ReadWriteMany), ""},
		{maxSurge(intstr.FromInt32(0)), "has maxSurge 0"},
		{maxSurge(intstr.FromString("0%")), "has maxSurge 0"},
		{func(e *Eviction) { e.Deployment.Spec.Replicas = new(int32(0)) }, "has no replicas"},
		{mounts(corev1.ReadWriteOnce), "ReadWriteOnce claim data"},
		{func(e *Eviction) {
			e.Pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{ResourceClaimTemplateName: new("gpu")}}
		}, ""},
		{func(e *Eviction) {
			e.Pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{ResourceClaimName: new("gpu")}}
		}, "shared ResourceClaim gpu"},
		{func(e *Eviction) {
			e.Pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{ISCSI: &corev1.ISCSIVolumeSource{}}}}
		}, "inline disk data"},
		{func(e *Eviction) { e.Mode = OptedOut }, "has opted out"},
		{func(e *Eviction) { e.Deployment.Spec.Paused = true }, "is paused"},
		{func(e *Eviction) { e.Deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType }, "Recreate"},
		{func(e *Eviction) { e.bundle.Spec.Suspend = true }, "suspended Bundle app"},
		{func(e *Eviction) { e.bundle = v1.Bundle{} }, "no longer managed"},
		{func(e *Eviction) { e.PDBs = evictionOf(1, 2).PDBs }, "even with an extra replica"},
		{func(e *Eviction) { e.PDBs = evictionOf(1, 0, 0).PDBs }, "both select"},
	} {
		for _, mode := range []Mode{WhenNeeded, Always} {
			for _, peers := range []*Peers{nil, {NoneReady: true}} {
				e := evictionOf(1, 0)
				e.Mode, e.Peers = mode, peers
				c.change(&e)
				v := e.decide()
				assert.Equal(t, c.says == "", v.Moves(), c.says)
				assert.Contains(t, v.Obstacle+v.Refusal, c.says)
			}
		}
	}
}

func TestAPodThatStandsInItsReplacementsWay(t *testing.T) {
	selector := func(app string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
	}
	repels := func(app string) corev1.PodSpec {
		return corev1.PodSpec{Affinity: &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: selector(app)}}}}}
	}
	spreads := func(action corev1.UnsatisfiableConstraintAction) corev1.PodSpec {
		return corev1.PodSpec{TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{WhenUnsatisfiable: action, LabelSelector: selector("web")}}}
	}
	port := corev1.PodSpec{Containers: []corev1.Container{{Ports: []corev1.ContainerPort{{HostPort: 80}}}}}
	busy := evictionOf(3, 2)
	busy.PDBs[0].Status.DisruptionsAllowed = 0
	none, short := new(int64(0)), new(int64(unschedulableSeconds))
	for name, c := range map[string]struct {
		eviction Eviction
		mode     Mode
		spec     corev1.PodSpec
		want     Verdict
	}{
		"is left to a PDB that refuses for now": {busy, WhenNeeded, repels("web"), Verdict{UnschedulableSeconds: none}},
		"repels only another application":       {busy, WhenNeeded, repels("db"), Verdict{Needed: true}},
		"has no PDB to keep its peer":           {evictionOf(2), WhenNeeded, port, Verdict{Needed: true, UnschedulableSeconds: none}},
		"is alone":                              {evictionOf(1, 0), WhenNeeded, port, Verdict{Needed: true, UnschedulableSeconds: none}},
		"has a PDB that needs every pod":        {evictionOf(2, 2), WhenNeeded, port, Verdict{Needed: true}},
		"is always moved":                       {evictionOf(3, 2), Always, port, Verdict{Needed: true, UnschedulableSeconds: short}},
		"would leave its spread uneven":         {evictionOf(3, 2), Always, spreads(corev1.DoNotSchedule), Verdict{UnschedulableSeconds: none}},
		"only prefers a spread":                 {evictionOf(3, 2), Always, spreads(corev1.ScheduleAnyway), Verdict{Needed: true}},
	} {
		c.eviction.Mode, c.eviction.Pod = c.mode, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: selector("web").MatchLabels}, Spec: c.spec}
		assert.Equal(t, c.want, c.eviction.decide(), name)
	}
}

func TestANodeIsLeavingOnlyIfItKeepsThePodAway(t *testing.T) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Tolerations: []corev1.Toleration{{Key: "gpu", Operator: corev1.TolerationOpExists}}}}
	for taint, want := range map[corev1.Taint]bool{
		{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}:         false,
		{Key: "going", Effect: corev1.TaintEffectPreferNoSchedule}: false,
		{Key: "going", Effect: corev1.TaintEffectNoSchedule}:       true,
		{Key: "going", Effect: corev1.TaintEffectNoExecute}:        true,
	} {
		assert.Equal(t, want, isLeaving(&corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{taint}}}, pod), taint)
	}
	assert.True(t, isLeaving(&corev1.Node{Spec: corev1.NodeSpec{Unschedulable: true}}, pod))
}
