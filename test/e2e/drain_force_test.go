package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

var forceCases = []drainCase{
	{"uses each strategy when it is due, and not before", eachStrategyWhenDue},
	{"deletes nothing without force, and fails but keeps its slot and keeps trying", nothingWithoutForce},
	{"leaves a pod under a budget when only force.after is set", budgetedNeedsItsOwnForce},
}

const holdFinalizer = "finalizers: [test.sheaf.dev/hold]"

// forcedAct is a write of the controller to a pod, as the server admitted it.
type forcedAct struct {
	pod, what string
	at        time.Time
}

// refusePodWritesOf keeps a user from changing or deleting the pool's pods, and
// returns what reads the controller's writes to them.
func (p *pool) refusePodWritesOf(user string) (acts func() []forcedAct) {
	p.T.Helper()
	var mu sync.Mutex
	var seen []forcedAct
	clientConfig := p.ServeAdmission(func(req *AdmissionRequest) AdmissionResponse {
		var options metav1.DeleteOptions
		assert.NoError(p.T, json.Unmarshal(req.Options.Raw, &options))
		if req.UserInfo.Username == p.auditedAs {
			act := forcedAct{req.Name, "delete", time.Now()}
			if req.Operation == admissionv1.Update {
				act.what = "patch"
			} else if grace := options.GracePeriodSeconds; grace != nil && *grace == 0 {
				act.what = "kill"
			}
			mu.Lock()
			seen = append(seen, act)
			mu.Unlock()
		}
		return AdmissionResponse{Allowed: !*req.DryRun && req.UserInfo.Username != user}
	})
	p.Apply(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: $NS}
webhooks:
- name: kubelet.$GROUP
  clientConfig: %s
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE, DELETE]}]
  namespaceSelector: {matchLabels: {%s: $NS}}
  sideEffects: None
  admissionReviewVersions: [v1]`, clientConfig, LabelWorld))
	p.T.Cleanup(func() { p.Remove("ValidatingWebhookConfiguration/" + p.NS) })

	p.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: probe}, spec: {schedulerName: none, ` + PodSpec + `}}`)
	p.Eventually(func(c *assert.CollectT) {
		assert.ErrorContains(c, p.Client.CoreV1().Pods(p.NS).Delete(p.Ctx, "probe", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}), "denied")
	})
	return func() []forcedAct {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(seen)
	}
}

func eachStrategyWhenDue(t *testing.T, p *pool) {
	const after, budgetedAfter = 3 * time.Second, 8 * time.Second
	acts := p.refusePodWritesOf("system:kwok") // As if the kubelet were dead.
	p.barePod("bare", 0)
	p.barePod("held", 0, holdFinalizer)
	p.barePod("stuck", 0)
	p.barePod("guarded", 0)
	p.barePod("guarded-held", 0, holdFinalizer)
	for _, pod := range []string{"held", "stuck", "guarded-held"} {
		p.Remove("Pod/" + pod)
	}
	p.ForeignBudget("guard", "minAvailable: 2, selector: {matchExpressions: [{key: app, operator: In, values: [guarded, guarded-held]}]}")
	newWorldOn(t, p.cluster).ForeignBudget("elsewhere", "minAvailable: 1, selector: {matchLabels: {app: bare}}")

	p.drainFirst("force: {after: 3s, budgetedAfter: 2s}", "expectedDrainTime: 6s")
	started := p.awaitDrained().Nodes[0].StartedAt.Time

	done := map[string][]string{}
	for _, act := range acts() {
		done[act.pod] = slices.Compact(append(done[act.pod], act.what))
		due := after
		if act.pod == "guarded" || act.pod == "guarded-held" {
			due = budgetedAfter
		}
		assert.GreaterOrEqual(t, act.at.Sub(started), due, "%s of %s", act.what, act.pod)
	}
	assert.Equal(t, map[string][]string{
		"bare": {"delete", "kill"}, "held": {"patch", "kill"}, "stuck": {"kill"},
		"guarded": {"delete", "kill"}, "guarded-held": {"patch", "kill"},
	}, done)
	for pod, strategy := range map[string]string{
		"bare": "Delete", "held": "RemoveFinalizers", "stuck": "StuckTerminating",
		"guarded": "BudgetedDelete", "guarded-held": "BudgetedRemoveFinalizers",
	} {
		p.awaitEvent("Pod/"+pod, strategy)
		p.awaitEvent(p.drainID(), strategy)
	}
}

func nothingWithoutForce(t *testing.T, p *pool) {
	p.barePod("bare", 0)
	p.barePod("held", 0, holdFinalizer)
	p.Remove("Pod/held")
	p.Apply(lone("guarded").manifest())
	guarded := p.awaitRunning("guarded", 1)[0]
	p.ForeignBudget("guard", "minAvailable: 1, selector: {matchLabels: {app: guarded}}")
	p.addNodes(1)

	p.drain("nodeNames: "+Inline(p.nodes), "expectedDrainTime: 2s")
	started := p.awaitNodes(v1.NodeFailed, v1.NodePending).Nodes[0].StartedAt.Time
	assert.GreaterOrEqual(t, time.Since(started), 2*time.Second)
	p.awaitCondition(v1.ConditionStalled, v1.ReasonFailed, p.nodes[0], "bare")
	p.awaitEvent(p.drainID(), "Failed")
	p.awaitBlocker("bare", v1.ReasonNoController, "force.after")
	p.awaitBlocker("held", v1.ReasonTerminating, "test.sheaf.dev/hold")
	p.awaitBlocker("guarded", v1.ReasonDisruptionBudget, "PodDisruptionBudget guard")
	assert.False(t, p.cordoned(1))
	assert.Nil(t, p.Get("Pod/"+guarded.Name).GetDeletionTimestamp())

	p.Remove("PodDisruptionBudget/guard")
	p.AwaitGone("Pod/" + guarded.Name)
	p.Remove("Pod/bare")
	p.Patch("Pod/held", "metadata: {finalizers: null}")
	p.awaitDrained()
	assert.Empty(t, p.podWrites(""))
	assert.Empty(t, p.scalings(), "the Deployment is in no Bundle")
}

func budgetedNeedsItsOwnForce(t *testing.T, p *pool) {
	p.deploy("", app{kind: "Deployment", name: "web", replicas: 1, spec: "strategy: {type: Recreate}"})
	p.barePod("bare", 0)
	p.drainFirst("force: {after: 1s}", "expectedDrainTime: 1s")
	p.AwaitGone("Pod/bare")
	p.awaitNodes(v1.NodeFailed)
	p.awaitBlocker("web", v1.ReasonOnlyReadyPod)
	require.Equal(t, []string{"bare"}, slices.Compact(p.podWrites("").Names()))

	p.drainFirst("force: {budgetedAfter: 1s}", "expectedDrainTime: 1s")
	p.awaitDrained()
	assert.Empty(t, p.evictions())
}
