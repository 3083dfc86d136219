package readiness

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func subject(t *testing.T, manifest string) Subject {
	obj := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(manifest), &obj.Object), manifest)
	return Subject{Object: obj, Kind: kube.Kind{GroupVersionKind: obj.GroupVersionKind()}}
}

func custom(t *testing.T, status string, annotations map[string]string) Subject {
	s := subject(t, "{apiVersion: example.com/v1, kind: Thing, metadata: {generation: 2}, status: "+status+"}")
	s.Kind.CRD, s.Kind.HasConditions, s.Kind.Annotations = "things.example.com", true, annotations
	return s
}

func TestTheDefaultForACustomKind(t *testing.T) {
	for _, c := range []struct {
		status  string
		want    v1.State
		undated bool
	}{
		{`null`, v1.StateInProgress, false},
		{`{conditions: [{type: Ready, status: "False"}]}`, v1.StateInProgress, false},
		{`{conditions: [{type: Ready, status: "True"}]}`, v1.StateReady, true},
		{`{conditions: [{type: Ready, status: "True", observedGeneration: 2}]}`, v1.StateReady, false},
		{`{conditions: [{type: Ready, status: "True", observedGeneration: 1}]}`, v1.StateInProgress, false},
		{`{observedGeneration: 2, conditions: [{type: Ready, status: "True"}]}`, v1.StateReady, false},
		{`{observedGeneration: 1, conditions: [{type: Ready, status: "True"}]}`, v1.StateInProgress, false},
		{`{observedGeneration: -1, conditions: [{type: Ready, status: "True"}]}`, v1.StateInProgress, false},
		{`{conditions: [{type: Stalled, status: "True"}]}`, v1.StateError, true},
		{`{conditions: "odd"}`, v1.StateInProgress, false},
	} {
		j := Judge(custom(t, c.status, nil))
		assert.Equal(t, c.want, j.State, c.status)
		assert.Equal(t, c.undated, j.Undated, c.status)
	}

	plain := custom(t, "null", nil)
	plain.Kind.HasConditions = false
	assert.Equal(t, v1.StateReady, Judge(plain).State)
}

func TestTheDefaultReadsTheConventionsInOrder(t *testing.T) {
	const ready, waiting, failed = v1.StateReady, v1.StateInProgress, v1.StateError
	for _, c := range []struct {
		status  string
		want    v1.State
		message string
	}{
		{conditions("Ready=True", "Failed=True"), failed, "Failed is True"},
		{conditions("Available=True", "Degraded=True"), waiting, "Degraded is True"},
		{conditions("Available=True", "Degraded=False", "Error=False"), ready, ""},
		{conditions("Available=True", "Ready=False"), waiting, "Ready is False"},
		{conditions("Healthy=False") + ", phase: Running", waiting, `Healthy is False; its phase is "Running"`},
		{`conditions: [{type: Ready, status: "True", observedGeneration: 1}, {type: Available, status: "True"}], phase: Running`, waiting, "generation 2"},
		{`conditions: [{type: Synced, status: "True", reason: ReconcileSuccess}]`, waiting, "Crossplane"},
		{conditions("Complete=True"), ready, ""},
		{conditions("Launched=True"), waiting, v1.AnnotationReadyWhen},
		{"phase: RUNNING", ready, ""},
		{"state: Error, message: no quota", failed, "no quota"},
		{"phase: Simmering, ready: true", waiting, `its phase is "Simmering"; if that means ready, set readyWhen`},
		{"phase: Running, observedGeneration: 1", waiting, "generation 2"},
		{"ready: true", ready, ""},
		{"ready: false", waiting, "status.ready"},
		{"ready: 3, state: {}, readyReplicas: 1", waiting, "waiting for"},
		{"ancestors: [{" + conditions("Accepted=True") + "}, {" + conditions("Accepted=False") + "}]", waiting, "Accepted is False"},
	} {
		j := Judge(custom(t, "{"+c.status+"}", nil))
		assert.Equal(t, c.want, j.State, c.status)
		assert.Contains(t, j.Message, c.message, c.status)
	}

	for status, want := range map[string]v1.State{"{host: a}": ready, "{phase: Pending}": waiting, "{replicas: 2, readyReplicas: 1}": waiting, "{readyReplicas: 0}": waiting, "{observedGeneration: 1}": waiting} {
		silent := custom(t, status, nil)
		silent.Kind.HasConditions = false
		assert.Equal(t, want, Judge(silent).State, "a kind whose schema says nothing, with %s", status)
	}
}

func TestRulesOnACRD(t *testing.T) {
	phases := map[string]string{v1.AnnotationReadyWhen: `self.status.phase == "Up"`, v1.AnnotationFailedWhen: `self.status.phase == "Dead"`}
	conditions := map[string]string{v1.AnnotationReadyWhen: `self.status.conditions.exists(c, c.type == "Up")`}
	smith := map[string]string{smithPath: "{$.status.phase}", smithValue: "Up"}
	for _, c := range []struct {
		rules   map[string]string
		status  string
		want    v1.State
		message string
	}{
		{phases, `{phase: Up}`, v1.StateReady, ""},
		{phases, `null`, v1.StateInProgress, `waiting until self.status.phase == "Up"`},
		{phases, `{phase: Up, observedGeneration: 1}`, v1.StateInProgress, "generation 2"},
		{phases, `{phase: Dead}`, v1.StateError, "failed-when"},
		{conditions, `{conditions: null}`, v1.StateInProgress, ""},
		{conditions, `{conditions: [{type: Up, observedGeneration: 1}]}`, v1.StateInProgress, ""},
		{conditions, `{conditions: [{type: Up, observedGeneration: 2}]}`, v1.StateReady, ""},
		{smith, `{phase: Up}`, v1.StateReady, ""},
		{smith, `{}`, v1.StateInProgress, `{$.status.phase} is "Up"`},
		{map[string]string{smithPath: "{$.a}"}, `{}`, v1.StateError, smithValue},
		{map[string]string{v1.AnnotationReadyWhen: "self.status.a[0] == 1"}, `{a: []}`, v1.StateInProgress, ""},
		{map[string]string{v1.AnnotationReadyWhen: "self.status ==="}, `{}`, v1.StateError, "things.example.com: at 1:"},
		{map[string]string{v1.AnnotationReadyWhen: "1 + 1"}, `{}`, v1.StateError, "not true or false"},
		{map[string]string{v1.AnnotationReadyWhen: "self.status.phase"}, `{phase: Up}`, v1.StateError, "not true or false"},
	} {
		j := Judge(custom(t, c.status, c.rules))
		assert.Equal(t, c.want, j.State, "%v on %s", c.rules, c.status)
		assert.Contains(t, j.Message, c.message)
	}
}

func TestBuiltInKindsWhereKstatusIsCorrected(t *testing.T) {
	for manifest, want := range map[string]v1.State{
		`{apiVersion: v1, kind: ConfigMap}`: v1.StateReady,
		`{apiVersion: batch/v1, kind: Job, status: {startTime: "2020-01-01T00:00:00Z", active: 1}}`:   v1.StateInProgress,
		`{apiVersion: batch/v1, kind: Job, status: {conditions: [{type: Complete, status: "True"}]}}`: v1.StateReady,
		`{apiVersion: batch/v1, kind: Job, status: {conditions: [{type: Failed, status: "True"}]}}`:   v1.StateError,
		`{apiVersion: v1, kind: Pod, metadata: {creationTimestamp: "2020-01-01T00:00:00Z"}, status: {phase: Pending,
		  conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]}}`: v1.StateInProgress,
		`{apiVersion: apiregistration.k8s.io/v1, kind: APIService}`:                                                                     v1.StateInProgress,
		`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, status: {conditions: [{type: Available, status: "False"}]}}`:         v1.StateInProgress,
		`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, status: {conditions: [{type: Available, status: "True"}]}}`:          v1.StateReady,
		`{apiVersion: v1, kind: Pod, status: {phase: Failed}}`:                                                                          v1.StateError,
		`{apiVersion: v1, kind: Service, spec: {type: LoadBalancer, clusterIP: x}}`:                                                     v1.StateInProgress,
		`{apiVersion: v1, kind: Service, spec: {type: LoadBalancer, clusterIP: x}, status: {loadBalancer: {ingress: [{hostname: h}]}}}`: v1.StateReady,
	} {
		assert.Equal(t, want, Judge(subject(t, manifest)).State, manifest)
	}

	claim := subject(t, `{apiVersion: v1, kind: PersistentVolumeClaim, status: {phase: Pending}}`)
	assert.Equal(t, v1.StateInProgress, Judge(claim).State)
	claim.BindsLate = true
	assert.Equal(t, v1.StateReady, Judge(claim).State)
	claim.Object.SetAnnotations(map[string]string{annotationSelectedNode: "node"})
	assert.Equal(t, v1.StateInProgress, Judge(claim).State)
}
