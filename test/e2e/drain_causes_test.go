package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

var causeCases = []drainCase{
	{"names each outage, emptyDir and running Job in its dry run, and can keep local data", dryRunNamesLosses},
	{"evicts system-critical pods last", criticalPodsGoLast},
	{"names a webhook's refusal and evictions that hang, and not a budget", namesTheTrueRefusal},
}

func dryRunNamesLosses(t *testing.T, p *pool) {
	scratch := lone("scratch")
	scratch.podExtra = "volumes: [{name: cache, emptyDir: {}}]"
	p.deploy("", app{kind: "StatefulSet", name: "db", replicas: 1}, scratch)
	p.run(app{kind: "Deployment", name: "unprotected", replicas: 2})
	p.Apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: report}, spec: {template: {metadata: {labels: {` + Fate(testcluster.PodRunning) + `}},
		spec: {nodeSelector: {pool: $NS}, restartPolicy: Never, ` + PodSpec + `}}}}`)
	p.awaitRun("report")
	said := p.Sheaf(0, "drain", p.nodes[0], "--dry-run", "--delete-emptydir-data").Stdout
	AssertSays(t, said, "an outage: StatefulSet db", "an outage: Deployment unprotected", "emptyDir volume cache", "Job report would be interrupted")
	assert.NotContains(t, said, "an outage: Deployment scratch")
	AssertSays(t, p.Sheaf(1, "drain", p.nodes[0], "--dry-run", "--keep-local-data").Stdout, "1 would block")

	p.addNodes(1)
	p.drainFirst("keepLocalData: true")
	p.awaitBlocker("scratch", v1.ReasonLocalData, "cache")
	p.drainFirst("keepLocalData: false")
	p.awaitDrained()
}

func criticalPodsGoLast(t *testing.T, p *pool) {
	storage := lone("a-storage")
	storage.podExtra = "priorityClassName: system-node-critical"
	p.run(storage)
	p.deploy("", lone("z-user"))
	p.drainFirst()
	p.awaitBlocker("z-user", v1.ReasonSurging, "cannot be scheduled")
	assert.Empty(t, p.evictions())
	p.addNodes(1)
	p.awaitDrained()
	assert.Regexp(t, `^\[z-user.* a-storage\S+\]$`, fmt.Sprint(p.evictions().Succeeded().Names()))
}

// guardEvictions has decide admit the evictions in the pool's namespace, of which probe is a pod.
func (p *pool) guardEvictions(probe string, decide func(*AdmissionRequest) AdmissionResponse) {
	p.guard("pods/eviction", "CREATE", func() { _ = p.evict(probe, metav1.DryRunAll) }, decide)
}

// guard has decide admit the controller's requests of one kind in the pool's namespace. probe sends one as another user.
func (p *pool) guard(resource, operation string, probe func(), decide func(*AdmissionRequest) AdmissionResponse) {
	var called atomic.Bool
	p.Apply(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS},
		webhooks: [{name: $GROUP, clientConfig: %s, namespaceSelector: {matchLabels: {%s: $NS}}, admissionReviewVersions: [v1], timeoutSeconds: 30, sideEffects: None,
		rules: [{apiGroups: [""], apiVersions: [v1], resources: [%s], operations: [%s]}]}]}`,
		p.ServeAdmission(func(r *AdmissionRequest) AdmissionResponse {
			if r.UserInfo.Username != p.auditedAs {
				called.Store(true)
				return Allow()
			}
			return decide(r)
		}), LabelWorld, resource, operation))
	p.Eventually(func(c *assert.CollectT) {
		probe()
		assert.True(c, called.Load())
	})
}

func namesTheTrueRefusal(_ *testing.T, p *pool) {
	p.deploy("", app{kind: "Deployment", name: "busy", replicas: 3})
	p.run(app{kind: "StatefulSet", name: "hanging", replicas: 12, spec: "podManagementPolicy: Parallel"})
	released := make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	defer release()
	p.guardEvictions("hanging-0", func(r *AdmissionRequest) AdmissionResponse {
		if strings.HasPrefix(r.Name, "hanging") {
			<-released
		}
		select {
		case <-released:
			return Allow()
		default:
			return Refuse(http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests, "a backup is running")
		}
	})
	p.addNodes(1)
	p.drainFirst()
	p.awaitBlocker("busy", v1.ReasonRequestFailed, "a backup is running")
	p.awaitBlocker("hanging-9", v1.ReasonRequestFailed, "has not answered")
	release()
	p.awaitDrained()
}

// This counts all of its controller's requests, so it has that to itself.
func blockedPodsCostLittle(t *testing.T, p *pool) {
	const pods, passes = 100, 4
	p.start(drainFlags...)
	p.deploy("disruptionBudget: {maxUnavailable: 0}", app{kind: "Deployment", name: "web", replicas: pods / 2}, app{kind: "StatefulSet", name: "db", replicas: pods / 2, spec: "podManagementPolicy: Parallel"})
	p.drainFirst()
	p.awaitBlocker("db", v1.ReasonDisruptionBudget)
	all := func() Requests { return p.audited(func(testcluster.Request) bool { return true }) }
	awaitPasses := func() {
		from := len(all().On("nodedrains").Only("list"))
		p.Eventually(func(c *assert.CollectT) {
			assert.GreaterOrEqual(c, len(all().On("nodedrains").Only("list")), from+passes)
		})
	}
	for range 3 {
		awaitPasses()
	}
	before, start := len(all()), time.Now()
	awaitPasses()
	// The allowance grows with the time that this took, so a slow machine cannot fail it.
	assert.LessOrEqual(t, float64(len(all())-before), 2*time.Since(start).Seconds()+8)
	p.cancelDrain()
}

func namesPodsThatCannotBeListed(t *testing.T, p *pool) {
	var broken atomic.Bool
	broken.Store(true)
	p.proxy().rewrite.Store(new(func(resp *http.Response) {
		if broken.Load() && resp.Request.URL.Path == "/api/v1/pods" {
			answer(resp, http.StatusInternalServerError, []byte(`{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 500, "message": "a pod cannot be decoded"}`))
			resp.Header.Set("Content-Type", "application/json")
		}
	}))
	p.start(drainFlags...)
	p.drainFirst()
	p.awaitCondition(v1.ConditionReconciling, v1.ReasonRequestFailed, "listing the pods", "cannot be decoded")
	assert.Equal(t, "Draining", p.Field(p.drainID(), ".status.nodes[0].state"))
	broken.Store(false)
	p.awaitDrained()
	p.cancelDrain()
}
