package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	. "sheaf.dev/sheaf/test/kit"
)

func TestAScaledCountStandsUntilTheBundlesChangesAndAPlainEditIsDrift(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", func(c *CRD) {
			WithStatus(c)
			c.Spec.Versions[0].Subresources.Scale = &apiextv1.CustomResourceSubresourceScale{SpecReplicasPath: ".spec.replicas", StatusReplicasPath: ".status.replicas"}
		})
		ids := []string{"Deployment/web", "Widget/pool"}
		declare := func(replicas, tag string) {
			w.BundleWith("app", NoBudgets, strings.Replace(Released(Workload("Deployment", "web"), tag), "replicas: 2", "replicas: "+replicas, 1),
				Having(WidgetOf("pool", "{replicas: "+replicas+", tag: "+tag+"}"), `readyWhen: "true"`))
			w.AwaitReady("app")
		}
		assertCounts := func(want, why string) {
			for _, id := range ids {
				assert.Equal(t, want, w.Field(id, ".spec.replicas"), "%s: %s", id, why)
			}
		}
		declare("1", "a")

		cost := w.cost(func() {
			for _, id := range ids {
				w.Patch(id, "spec: {replicas: 2}", "scale")
			}
		})
		assert.Empty(t, cost.On("deployments", "widgets"), "%s", cost)
		declare("1", "b")
		declare("1", "c")
		assertCounts("2", "it stands through releases")
		declare("0", "c")
		assertCounts("0", "it yields to a new number")

		for _, id := range ids {
			w.Patch(id, "spec: {replicas: 1}", "scale")
			w.Patch(id, "spec: {replicas: 3}")
			w.AwaitField(id, ".spec.replicas", "0")
		}
	})
}

func TestACountThatTheBundleDropsStandsForAnAutoscalerToTakeOver(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		web := Workload("Deployment", "web")
		w.BundleWith("app", NoBudgets, web)
		w.AwaitReady("app")
		web = strings.Replace(web, "replicas: 2,", "", 1)
		for _, tag := range []string{"a", "b"} {
			w.BundleWith("app", NoBudgets, Released(web, tag))
			w.AwaitReady("app")
			assert.Equal(t, "2", w.Field("Deployment/web", ".spec.replicas"))
		}

		assert.Empty(t, w.cost(func() { w.Patch("Deployment/web", "spec: {replicas: 3}", "scale") }).On("deployments"))
		w.BundleWith("app", NoBudgets, Released(web, "c"))
		w.AwaitReady("app")
		assert.Equal(t, "3", w.Field("Deployment/web", ".spec.replicas"))
	})
}

func TestInABurstOfNewBundlesTheFirstAreReadyBeforeTheLastBegin(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const count = 40
		w := newWorld(t)
		w.start(oneWorker)
		w.delay(func(*http.Request) { time.Sleep(100 * time.Millisecond) })
		for i := range count {
			w.Bundle(fmt.Sprint("app", i), Workload("Deployment", fmt.Sprint("web", i)))
		}
		for i := range count {
			w.AwaitReady(fmt.Sprint("app", i))
		}

		begun := 0
		for _, r := range w.Requests() {
			if r.Resource == "events" {
				break // It says that a Bundle is Ready.
			} else if r.Resource == "deployments" && r.Verb == "patch" {
				begun++
			}
		}
		assert.Positive(t, begun)
		assert.Less(t, begun, count*3/4)
	})
}
