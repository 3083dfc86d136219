package e2e

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestMoreHungBundlesThanWorkersHoldUpNoOther(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var arrived atomic.Int32
	hold := make(chan struct{})
	release := sync.OnceFunc(func() { close(hold) })
	w.webhook(func(r *admissionRequest) admissionResponse {
		if strings.HasPrefix(r.Name, "hung") {
			arrived.Add(1)
			<-hold
		}
		return allow()
	})
	t.Cleanup(release)
	w.start("--workers", "1")

	const hung = 3 // as many as one worker has room for
	for i := range hung {
		w.bundle(fmt.Sprint("hung", i), configMap(fmt.Sprint("hung", i)))
	}
	w.eventually(func(c *assert.CollectT) { assert.GreaterOrEqual(c, int(arrived.Load()), hung) })
	w.bundle("other", configMap("other"))
	w.awaitReady("other")

	// The server has not yet given up on any of them.
	for _, r := range w.requests() {
		assert.False(t, r.Resource == "configmaps" && strings.HasPrefix(r.Name, "hung"), "%v has ended", r)
	}
	release()
	for i := range hung {
		w.awaitReady(fmt.Sprint("hung", i))
	}
}

func TestADeadConversionWebhookHoldsBackOnlyItsKind(t *testing.T) {
	t.Parallel()
	w := running(t)
	id := w.define("Widget")
	w.apply(`{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: old, labels: {` + v1.LabelBundleUID + `: none}}}`)
	// The garbage collector reads v1, which needs no conversion.
	broken := w.newCRD("Widget", withVersion("v1beta1", true))
	broken.Spec.Conversion = &apiextv1.CustomResourceConversion{Strategy: apiextv1.WebhookConverter, Webhook: &apiextv1.WebhookConversion{
		ClientConfig: &apiextv1.WebhookClientConfig{URL: new("https://" + freeAddress())}, ConversionReviewVersions: []string{"v1"}}}
	w.install(broken)

	w.bundle("mixed", resource("widget", `{apiVersion: $GROUP/v1beta1, kind: Widget, metadata: {name: new}}`), configMap("beside"))
	w.bundle("other", configMap("other"), widget("stored"))
	w.awaitReady("other")
	w.awaitState("mixed", "beside", v1.StateReady, "")
	w.awaitState("mixed", "widget", v1.StateBlocked, v1.ReasonWatchFailed, "conversion webhook")

	w.patch(id, `spec: {conversion: {strategy: None, webhook: null}}`)
	w.awaitReady("mixed")
}
