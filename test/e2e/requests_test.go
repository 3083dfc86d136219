package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// fiveObjects is a chain of four objects, each holding the UID of the one before, and one apart.
func fiveObjects(prefix string) string {
	return strings.ReplaceAll(`
- name: first
  spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: PREFIX-first}, data: {key: value}}}
- name: second
  references: [{name: uid, resource: first, path: metadata.uid}]
  spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: PREFIX-second}, data: {key: "!{uid}"}}}
- name: secret
  references: [{name: uid, resource: second, path: metadata.uid}]
  spec: {object: {apiVersion: v1, kind: Secret, metadata: {name: PREFIX}, stringData: {key: "!{uid}"}}}
- name: custom
  references: [{name: uid, resource: secret, path: metadata.uid}]
  spec: {object: {apiVersion: $GROUP/v1, kind: Widget, metadata: {name: PREFIX}, spec: {key: "!{uid}"}}}
- name: account
  spec: {object: {apiVersion: v1, kind: ServiceAccount, metadata: {name: PREFIX}}}`, "PREFIX", prefix)
}

func TestANewBundleOfFiveObjectsCostsAtMostNineRequests(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.define("Widget")
	w.bundle("warm", fiveObjects("warm"))
	w.awaitReady("warm")

	spent := w.cost(func() {
		w.bundle("app", fiveObjects("app"))
		w.awaitReady("app")
	})
	t.Logf("%d requests:%s", len(spent), spent)
	assert.LessOrEqual(t, len(spent), 9)
	assert.Len(t, spent.on("configmaps", "secrets", "widgets", "serviceaccounts"), 5)
	assert.EqualValues(t, w.get("Secret/app").GetUID(), w.field("Widget/app", ".spec.key"))
}

func TestASettledBundleCostsNoRequest(t *testing.T) {
	t.Parallel()
	w := running(t)
	definition := w.define("Widget")
	w.bundle("app", fiveObjects("app"), workload("Deployment", "web"))
	w.awaitReady("app")

	assert.Empty(t, w.cost(func() {
		w.nudge("app")
		for _, id := range []string{"ConfigMap/app-first", "Secret/app", "Widget/app", "PodDisruptionBudget/web-pdb", definition} {
			w.annotate(id, "example.com/note", "not declared")
		}
	}))
}

func TestARestartCostsNoWriteAndNoReadPerBundle(t *testing.T) {
	t.Parallel()
	const bundles = 10
	w := newWorld(t)
	c := w.start()
	w.define("Widget")
	w.bundle("guarded", workload("Deployment", "web"))
	for i := range bundles {
		w.bundle(fmt.Sprint("app-", i), fiveObjects(fmt.Sprint("app-", i)))
	}
	w.awaitReady("guarded")
	for i := range bundles {
		w.awaitReady(fmt.Sprint("app-", i))
	}

	kinds := []string{"bundles", "configmaps", "secrets", "serviceaccounts", "widgets", "deployments", "poddisruptionbudgets"}
	spent := w.cost(func() {
		c.stop()
		w.start()
	})
	t.Logf("%d requests, %d of them for the Bundles' kinds", len(spent), len(spent.on(kinds...)))
	assert.Empty(t, spent.writes())
	assert.Empty(t, spent.on(kinds...).only("get"))
	for _, k := range kinds {
		informers := 1
		if k == "bundles" {
			informers++ // Bundles are also a kind that a Bundle may hold.
		}
		assert.Len(t, spent.on(k).only("watch").succeeded(), informers, k)
		assert.LessOrEqual(t, len(spent.on(k).only("list")), informers, k)
	}
}

func TestAStatusThatChangesManyTimesASecondCostsNoRequestAndHoldsUpNoOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.start("--workers=1")
	w.define("Widget", withStatus)
	w.bundle("app", widget("busy"), consumer("reader", "busy", "status.host"))
	w.bundle("other", configMap("other"))
	w.awaitObject("Widget/busy")
	w.report("Widget/busy", "{host: steady}")
	w.reportReady("Widget/busy", metav1.ConditionTrue)
	w.awaitReady("app")
	w.awaitReady("other")

	spent := w.cost(func() {
		// The other Bundle is edited amid the churn, which lasts until that is undone.
		deadline := time.Now().Add(patience)
		for beat := 0; beat < 200 || w.field("ConfigMap/other", ".data.key") != "declared"; beat++ {
			require.True(t, time.Now().Before(deadline), "the other Bundle is held up")
			w.report("Widget/busy", fmt.Sprintf("{beat: %d}", beat))
			if beat == 100 {
				w.patch("ConfigMap/other", "data: {key: edited}")
			}
		}
	})
	assert.Equal(t, []string{"other"}, spent.on("configmaps").names(), spent)
	assert.Len(t, spent, 2, "the repair and its event:%s", spent)
}

func TestEventsMarkTransitionsAndNotWrites(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.define("Widget", withStatus, annotated(v1.AnnotationFailedWhen, "self.status.broken"))
	w.bundle("app", configMap("a"), configMap("b", "a"), widget("db", "b"))
	w.reportReady("Widget/db", metav1.ConditionTrue)
	w.awaitReady("app")
	w.patch("ConfigMap/a", "data: {key: edited}")
	w.awaitField("ConfigMap/a", ".data.key", "declared")
	w.awaitWarning(v1.ReasonRepaired) // A pass that also saw the failure would announce that first.
	w.report("Widget/db", "{broken: true}")
	w.awaitStalled("app", v1.ReasonFailed)
	w.awaitWarning(v1.ReasonFailed)
	w.nudge("app")
	w.settle()

	var events []string
	for _, e := range w.events(t, "app") {
		events = append(events, fmt.Sprint(e.Type, " ", e.Reason, " ", e.Count))
	}
	assert.Equal(t, []string{"Normal Ready 1", "Warning Repaired 1", "Warning Failed 1"}, events)
}
