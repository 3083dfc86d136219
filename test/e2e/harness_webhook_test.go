package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type (
	admissionRequest  = admissionv1.AdmissionRequest
	admissionResponse = admissionv1.AdmissionResponse
)

func allow() admissionResponse { return admissionResponse{Allowed: true} }

func refuse(code int32, reason metav1.StatusReason, message string) admissionResponse {
	return admissionResponse{Result: &metav1.Status{Code: code, Reason: reason, Message: message}}
}

func mutate(jsonPatch string) admissionResponse {
	return admissionResponse{Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte(jsonPatch)}
}

// serveAdmission answers admission reviews on loopback, and returns the clientConfig for a webhook.
func (w *world) serveAdmission(decide func(*admissionRequest) admissionResponse) string {
	server := httptest.NewTLSServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if !assert.NoError(w.t, json.NewDecoder(r.Body).Decode(&review)) {
			return
		}
		response := decide(review.Request)
		response.UID = review.Request.UID
		review.Request, review.Response = nil, &response
		out.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(out).Encode(review) // The server reports a broken answer.
	}))
	w.t.Cleanup(server.Close)
	return fmt.Sprintf("{url: %q, caBundle: %s}", server.URL, inline(authorityOf(server)))
}

// webhook has decide admit each write of the controller to a ConfigMap or Secret of the world.
func (w *world) webhook(decide func(*admissionRequest) admissionResponse) {
	w.t.Helper()
	var called atomic.Bool
	clientConfig := w.serveAdmission(func(r *admissionRequest) admissionResponse {
		if called.Store(true); r.UserInfo.Username != w.user {
			return allow()
		}
		return decide(r)
	})

	w.apply(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: $NS}
webhooks:
- name: $GROUP
  clientConfig: %s
  namespaceSelector: {matchLabels: {%s: $NS}}
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps, secrets], operations: ["*"]}]
  admissionReviewVersions: [v1]
  timeoutSeconds: 30
  sideEffects: None`, clientConfig, labelWorld))
	w.t.Cleanup(func() { w.remove("MutatingWebhookConfiguration/" + w.ns) })

	w.eventually(func(c *assert.CollectT) {
		probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}
		_, err := w.client.CoreV1().ConfigMaps(w.ns).Create(w.ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		assert.NoError(c, err)
		assert.True(c, called.Load(), "the server does not call the webhook")
	})
}
