package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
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
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget")
		w.Bundle("warm", fiveObjects("warm"))
		w.AwaitReady("warm")

		spent := w.cost(func() {
			w.Bundle("app", fiveObjects("app"))
			w.AwaitReady("app")
		})
		t.Logf("%d requests:%s", len(spent), spent)
		assert.LessOrEqual(t, len(spent), 9)
		assert.Len(t, spent.On("configmaps", "secrets", "widgets", "serviceaccounts"), 5)
		assert.EqualValues(t, w.Get("Secret/app").GetUID(), w.Field("Widget/app", ".spec.key"))
	})
}

func TestASettledBundleCostsNoRequest(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		definition := w.Define("Widget")
		w.Bundle("app", fiveObjects("app"), Workload("Deployment", "web"))
		w.AwaitReady("app")

		assert.Empty(t, w.cost(func() {
			w.Nudge("app")
			for _, id := range []string{"ConfigMap/app-first", "Secret/app", "Widget/app", "PodDisruptionBudget/web-pdb", definition} {
				w.Annotate(id, "example.com/note", "not declared")
			}
		}))
	})
}

func TestARestartCostsNoWriteAndNoReadPerBundle(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const bundles = 10
		w := newWorld(t)
		c := w.start()
		w.Define("Widget")
		w.Bundle("guarded", Workload("Deployment", "web"))
		for i := range bundles {
			w.Bundle(fmt.Sprint("app-", i), fiveObjects(fmt.Sprint("app-", i)))
		}
		w.AwaitReady("guarded")
		for i := range bundles {
			w.AwaitReady(fmt.Sprint("app-", i))
		}

		kinds := []string{"bundles", "configmaps", "secrets", "serviceaccounts", "widgets", "deployments", "poddisruptionbudgets"}
		spent := w.cost(func() {
			c.Stop()
			w.start()
		})
		t.Logf("%d requests, %d of them for the Bundles' kinds", len(spent), len(spent.On(kinds...)))
		assert.Empty(t, spent.Writes())
		assert.Empty(t, spent.On(kinds...).Only("get"))
		for _, k := range kinds {
			informers := 1
			if k == "bundles" {
				informers++ // Bundles are also a kind that a Bundle may hold.
			}
			assert.Len(t, spent.On(k).Only("watch").Succeeded(), informers, k)
			assert.LessOrEqual(t, len(spent.On(k).Only("list")), informers, k)
		}
	})
}

func TestAStatusThatChangesManyTimesASecondCostsNoRequestAndHoldsUpNoOne(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		w.start(oneWorker)
		w.Define("Widget", WithStatus)
		w.Bundle("app", Widget("busy"), Consumer("reader", "busy", "status.host"))
		w.Bundle("other", ConfigMap("other"))
		w.AwaitObject("Widget/busy")
		w.Report("Widget/busy", "{host: steady}")
		w.ReportReady("Widget/busy", metav1.ConditionTrue)
		w.AwaitReady("app")
		w.AwaitReady("other")

		spent := w.cost(func() {
			// The other Bundle is edited amid the churn, which lasts until that is undone.
			for beat := 0; beat < 200 || w.Field("ConfigMap/other", ".data.key") != "declared"; beat++ {
				require.Less(t, beat, 300, "the other Bundle is held up")
				cluster.Advance(10 * time.Millisecond)
				w.Report("Widget/busy", fmt.Sprintf("{beat: %d}", beat))
				if beat == 100 {
					w.Patch("ConfigMap/other", "data: {key: edited}")
				}
			}
		})
		assert.Equal(t, []string{"other"}, spent.On("configmaps").Names(), spent)
		assert.Len(t, spent, 2, "the repair and its event:%s", spent)
	})
}

func TestEventsMarkTransitionsAndNotWrites(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", WithStatus, Annotated(v1.AnnotationFailedWhen, "self.status.broken"))
		w.Bundle("app", ConfigMap("a"), ConfigMap("b", "a"), Widget("db", "b"))
		w.ReportReady("Widget/db", metav1.ConditionTrue)
		w.AwaitReady("app")
		w.Patch("ConfigMap/a", "data: {key: edited}")
		w.AwaitField("ConfigMap/a", ".data.key", "declared")
		w.AwaitWarning(v1.ReasonRepaired) // A pass that also saw the failure would announce that first.
		w.Report("Widget/db", "{broken: true}")
		w.AwaitStalled("app", v1.ReasonFailed)
		w.AwaitWarning(v1.ReasonFailed)
		w.Nudge("app")
		w.settle()

		var events []string
		for _, e := range w.Events(t, "app") {
			events = append(events, fmt.Sprint(e.Type, " ", e.Reason, " ", e.Count))
		}
		assert.Equal(t, []string{"Normal Ready 1", "Warning Repaired 1", "Warning Failed 1"}, events)
	})
}

func TestAnEditAmongTheEventsOfANewBundlesOwnWritesIsRepaired(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("first", ConfigMap("starts-the-watch"))
		w.AwaitReady("first")
		cluster.Hold("configmaps")
		w.Bundle("app", ConfigMap("a"), ConfigMap("b", "a"))
		w.AwaitReady("app")

		// This event arrives among those of Sheaf's writes, and must not be taken for one.
		w.Patch("ConfigMap/b", "data: {key: edited}")
		cluster.Hold()
		w.AwaitWarning(v1.ReasonRepaired, "ConfigMap b")
	})
}
