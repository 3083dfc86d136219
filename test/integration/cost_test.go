package integration

import (
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"sheaf.dev/sheaf/internal/server"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func deployments(prefix string, count int) (resources []string) {
	for i := range count {
		resources = append(resources, Workload("Deployment", fmt.Sprint(prefix, "-", i)))
	}
	return resources
}

// idlePass returns the allocations of a pass that changes nothing. Unlike its time, they do not depend on the machine's load.
func (w *world) idlePass(bundle string) float64 {
	w.AwaitReady(bundle)
	w.settle()
	var before, after runtime.MemStats
	cluster.Hold("bundles")
	w.Nudge(bundle)
	cluster.Settle()
	runtime.ReadMemStats(&before)
	cluster.Hold()
	cluster.Settle()
	runtime.ReadMemStats(&after)
	return float64(after.Mallocs - before.Mallocs)
}

func TestTheWorkOfAPassOverManyDeploymentsIsInProportion(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w, few := running(t), Size(10, 50)
		cluster.MostChanges = 10_000
		w.Bundle("few", deployments("few", few)...)
		small := w.idlePass("few")
		w.CreateRaw("Bundle", string(w.JSON(BundleManifest("many", "", deployments("many", 10*few)...))))
		assert.InDelta(t, 10, w.idlePass("many")/small, 2)
	})
}

func TestOneMoreOfManyApplicationsCausesNoPassOfAnother(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		add := func(from, to int) int {
			w.settle()
			before := passes(t)
			for i := from; i < to; i++ {
				w.Bundle(fmt.Sprint("app-", i), deployments(fmt.Sprint("app-", i), 1)...)
			}
			w.settle()
			return passes(t) - before
		}
		count := Size(30, 300)
		add(0, count)
		assert.Less(t, add(count, count+1), 15)
	})
}

func TestLargeBudgetsOfOthersAddLittleToAPass(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", deployments("web", 8)...)
		alone := w.idlePass("app")
		var requirements strings.Builder
		for i := range 4400 {
			fmt.Fprintf(&requirements, "{key: key-%d, operator: DoesNotExist}, ", i)
		}
		for i := range Size(2, 10) {
			w.ForeignBudget(fmt.Sprint("large-", i), "maxUnavailable: 1, selector: {matchExpressions: ["+requirements.String()+"{key: zone, operator: Exists}]}")
		}
		assert.Less(t, w.idlePass("app"), 2*alone)
	})
}

func TestANamespaceOfSlowBundlesGivesWayToAnother(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w, other := newWorld(t), newWorld(t)
		var running atomic.Int32
		w.delay(func(r *http.Request) {
			if strings.Contains(r.URL.Path, "/configmaps/slow") {
				running.Add(1)
				defer running.Add(-1)
				time.Sleep(900 * time.Millisecond)
			}
		})
		w.start(func(o *server.Options) { o.Namespace = "" })
		for i := range 80 {
			w.Bundle(fmt.Sprint("app-", i), ConfigMap(fmt.Sprint("slow-", i)))
		}
		cluster.Advance(time.Second)
		assert.Greater(t, int(running.Load()), 8, "alone")
		other.Bundle("app", ConfigMap("quick"))
		cluster.Advance(2 * time.Second)
		assert.True(t, other.Exists("ConfigMap/quick"))
		assert.LessOrEqual(t, int(running.Load()), max(runtime.GOMAXPROCS(0)/2, 1), "beside another namespace")
		w.AwaitReady("app-79")
	})
}

func TestOfManyFailingRequestsFewAreRetriedUntilOneSucceeds(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const objects = 100
		w := running(t)
		var healed atomic.Bool
		w.Webhook(func(*AdmissionRequest) AdmissionResponse {
			if healed.Load() {
				return Allow()
			}
			return Refuse(http.StatusInternalServerError, "", "down")
		})
		var resources []string
		for i := range objects {
			resources = append(resources, ConfigMap(fmt.Sprint("c", i)))
		}
		w.Bundle("app", resources...)
		cluster.Advance(5 * time.Second)
		before := len(w.Requests().On("configmaps"))
		cluster.Advance(40 * time.Second)
		retried := w.Requests().On("configmaps")[before:].Names()
		assert.LessOrEqual(t, len(retried), 4*32, "a round in ten seconds")
		assert.Subset(t, retried, []string{"c0", "c50", "c99"}, "each has its turn")

		healed.Store(true)
		cluster.Advance(12 * time.Second)
		assert.Len(t, w.Requests().On("configmaps").Created(), objects)
	})
}

func TestInstancesThatAreTooCostlyFailAloneAndOnlyOnce(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := platform(t)
		quadratic := Own("main", "!{string(inputs.?items.orValue([]).all(a, inputs.items.exists_one(b, a == b)))}")
		w.Publish(TemplateManifest("App", AppInputs, QuickRollout, "", quadratic), v1.ReasonReady)
		var items []string
		for i := range 3000 {
			items = append(items, fmt.Sprint("item-", i))
		}
		w.Apply(InstanceManifest("App/costly", "", "items: "+Inline(items)))
		w.Instance("App/usual", "items: [a, b]")
		w.AwaitReason("App/costly", v1.ReasonLimitExceeded)

		w.settle()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		w.Annotate("App/costly", v1.AnnotationRetry, "again")
		w.settle()
		runtime.ReadMemStats(&after)
		assert.Less(t, after.Mallocs-before.Mallocs, uint64(300_000), "the expression does not run again")

		w.Publish(TemplateManifest("App", AppInputs, QuickRollout, "", quadratic, Own("more", "new")), v1.ReasonReady, "1 cannot take it")
		assert.True(t, w.Exists("ConfigMap/usual-more"))
		w.RemoveAndAwait("App/costly")
	})
}

func TestATemplateThatIsHeldUpHoldsUpNoOther(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := platform(t)
		w.Publish(TemplateManifest("Slow", AppInputs, QuickRollout, "", Own("main", "first")), v1.ReasonReady)
		hold := make(chan struct{})
		defer close(hold)
		w.delay(func(r *http.Request) {
			if strings.Contains(r.URL.Path, "/slows.apps.sheaf.dev") {
				<-hold
			}
		})
		w.Apply(TemplateManifest("Slow", AppInputs, QuickRollout, "", Own("main", "second")))
		cluster.Settle()
		w.Publish(TemplateManifest("App", AppInputs, QuickRollout, "", Own("main", "first")), v1.ReasonReady)
		w.Instance("App/shop", "")
		assert.Len(t, w.Requests().On("customresourcedefinitions").Only("watch"), 1, "all controllers share one watch on CRDs")
	})
}
