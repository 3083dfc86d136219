package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"sheaf.dev/sheaf/internal/server"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestMoreHungBundlesThanWorkersHoldUpNoOther(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		var arrived atomic.Int32
		hold := make(chan struct{})
		w.delay(func(r *http.Request) {
			if strings.Contains(r.URL.Path, "/configmaps/hung") {
				arrived.Add(1)
				<-hold
			}
		})
		release := sync.OnceFunc(func() { close(hold) })
		defer release()
		w.start(oneWorker)

		const hung = 3 // as many as one worker has room for
		for i := range hung {
			w.Bundle(fmt.Sprint("hung", i), ConfigMap(fmt.Sprint("hung", i)))
		}
		w.Eventually(func(c *assert.CollectT) { assert.GreaterOrEqual(c, int(arrived.Load()), hung) })
		w.Bundle("other", ConfigMap("other"))
		w.AwaitReady("other")

		// The server has not yet given up on any of them.
		for _, r := range w.Requests() {
			assert.False(t, r.Resource == "configmaps" && strings.HasPrefix(r.Name, "hung"), "%v has ended", r)
		}
		release()
		for i := range hung {
			w.AwaitReady(fmt.Sprint("hung", i))
		}
	})
}

func TestADeadConversionWebhookHoldsBackOnlyItsKind(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		id := w.Define("Widget")
		w.Apply(`{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: old, labels: {` + v1.LabelBundleUID + `: none}}}`)
		broken := w.NewCRD("Widget", WithVersion("v1beta1", true))
		broken.Spec.Conversion = &apiextv1.CustomResourceConversion{Strategy: apiextv1.WebhookConverter, Webhook: &apiextv1.WebhookConversion{
			ClientConfig: &apiextv1.WebhookClientConfig{URL: new("https://127.0.0.1:1")}, ConversionReviewVersions: []string{"v1"}}}
		w.Install(broken)

		w.Bundle("mixed", Resource("widget", `{apiVersion: $GROUP/v1beta1, kind: Widget, metadata: {name: new}}`), ConfigMap("beside"))
		w.Bundle("other", ConfigMap("other"), Widget("stored"))
		w.AwaitReady("other")
		w.AwaitState("mixed", "beside", v1.StateReady, "")
		w.AwaitState("mixed", "widget", v1.StateBlocked, v1.ReasonWatchFailed, "conversion webhook")

		w.Patch(id, `spec: {conversion: {strategy: None, webhook: null}}`)
		w.AwaitReady("mixed")
	})
}

func TestANamespaceWithMoreHangingBundlesThanWorkersHoldsBackNoOther(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const hanging = 40
		w, other := newWorld(t), newWorld(t)
		release := w.holdWrite("slow")
		w.start(oneWorker, func(o *server.Options) { o.Namespace = "" })
		for i := range hanging {
			w.Bundle(fmt.Sprint("app-", i), ConfigMap("slow"))
		}
		cluster.Advance(20 * time.Second)
		other.Bundle("app", ConfigMap("quick"))
		cluster.Advance(time.Second)
		assert.True(t, other.Exists("ConfigMap/quick"))

		release()
		for i := range hanging {
			w.AwaitStatus(fmt.Sprint("app-", i), func(c *assert.CollectT, s Status) { assert.False(c, s.Is(v1.ConditionReconciling)) })
		}
	})
}
