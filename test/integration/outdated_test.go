package integration

import (
	"errors"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"sheaf.dev/sheaf/internal/server"
	"sheaf.dev/sheaf/test/bubble"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestADeleteThatWasThrottledIsNotSentAgainOnceItsObjectIsDeclaredAgain(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		claim := Having(Claim("data", w.LateClass()), Discard)
		w.Bundle("app", ConfigMap("a"), claim)
		uid := w.AwaitReady("app").Of("data").UID
		var throttled atomic.Bool
		cluster.Intercept(w.ControllerUser, func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
			if r.Method != http.MethodDelete || throttled.Swap(true) {
				return send()
			}
			response := bubble.Respond(http.StatusTooManyRequests, []byte(`{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"TooManyRequests","code":429}`))
			response.Header.Set("Retry-After", "5")
			return response, nil
		})
		w.Bundle("app", ConfigMap("a"))
		cluster.Settle()
		require.True(t, throttled.Load())

		// The controller does not even hear of the change.
		cluster.Hold("bundles")
		w.Bundle("app", ConfigMap("a"), claim)
		cluster.Advance(20 * time.Second)
		cluster.Hold()
		assert.Equal(t, uid, w.AwaitReady("app").Of("data").UID)
		assert.Empty(t, w.Deletions())
	})
}

func TestADeleteThatIsStillOnItsWayFailsOnceItsObjectIsDeclaredAgain(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", ConfigMap("a"), ConfigMap("b"))
		w.AwaitReady("app")
		cluster.Intercept(w.ControllerUser, func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
			if r.Method == http.MethodDelete {
				return nil, errors.New("no answer")
			}
			return send()
		})
		w.Bundle("app", ConfigMap("a"))
		w.AwaitPruning("app", "b", v1.ReasonRequestFailed)
		seen := w.Get("ConfigMap/b").GetResourceVersion()

		w.Bundle("app", ConfigMap("a"), ConfigMap("b"))
		assert.Nil(t, w.AwaitReady("app").Of("b").DueSince)
		late := w.Client.CoreV1().ConfigMaps(w.NS).Delete(w.Ctx, "b", *metav1.NewRVDeletionPrecondition(seen))
		assert.True(t, apierrors.IsConflict(late), "%v", late)
		assert.Empty(t, w.cost(func() { w.Nudge("app") }))
	})
}

// holdWrite keeps the controllers' writes of one object from the server until release is called.
func (w *world) holdWrite(name string) (release func()) {
	released := make(chan struct{})
	w.delay(func(r *http.Request) {
		if r.Method == http.MethodPatch && path.Base(r.URL.Path) == name {
			<-released
		}
	})
	return func() { close(released) }
}

func TestAPassWritesNoMoreOnceItsBundleHasChanged(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		release := w.holdWrite("slow")
		w.Bundle("app", ConfigMap("slow"), ConfigMap("withdrawn", "slow"))
		cluster.Advance(time.Second)
		w.Bundle("app", ConfigMap("slow"))
		cluster.Settle()
		release()
		w.AwaitReady("app")
		w.settle()
		assert.Equal(t, []string{"slow"}, w.Requests().On("configmaps").Created().Names())
	})
}

func TestAMoveToAnotherShardLeavesNoObjectThatNoInventoryNames(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		for _, shard := range []string{"a", "b"} {
			w.start(func(o *server.Options) { o.BundleSelector = labels.SelectorFromSet(labels.Set{"shard": shard}) })
		}
		inShard := func(shard string, resources ...string) {
			w.Apply(strings.Replace(BundleManifest("app", "", resources...), "{name: app}", "{name: app, labels: {shard: "+shard+"}}", 1))
		}
		release := w.holdWrite("slow")
		inShard("a", ConfigMap("kept"), ConfigMap("slow", "kept"), ConfigMap("withdrawn", "slow"))
		w.AwaitObject("ConfigMap/kept")

		inShard("b", ConfigMap("kept"))
		w.AwaitStatus("app", func(c *assert.CollectT, s Status) {
			assert.True(c, s.Is(v1.ConditionReady))
			assert.Empty(c, s.Pruning)
		})
		release()
		w.settle()
		assert.Equal(t, []string{"kept", "slow"}, w.Requests().On("configmaps").Created().Names())
		assert.Equal(t, "kept", w.Names("ConfigMap", v1.LabelBundleUID))
		assert.Empty(t, w.AwaitReady("app").Pruning)
	})
}
