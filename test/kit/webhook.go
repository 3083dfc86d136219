package kit

import (
	"encoding/json"
	"encoding/pem"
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
	AdmissionRequest  = admissionv1.AdmissionRequest
	AdmissionResponse = admissionv1.AdmissionResponse
)

func Allow() AdmissionResponse { return AdmissionResponse{Allowed: true} }

func Refuse(code int32, reason metav1.StatusReason, message string) AdmissionResponse {
	return AdmissionResponse{Result: &metav1.Status{Code: code, Reason: reason, Message: message}}
}

func Mutate(jsonPatch string) AdmissionResponse {
	return AdmissionResponse{Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte(jsonPatch)}
}

// Webhook has decide admit each write of the controller to a ConfigMap or Secret of the world.
func (w *World) Webhook(decide func(*AdmissionRequest) AdmissionResponse) {
	w.T.Helper()
	var called atomic.Bool
	clientConfig := w.ServeAdmission(func(r *AdmissionRequest) AdmissionResponse {
		if called.Store(true); r.UserInfo.Username != w.ControllerUser {
			return Allow()
		}
		return decide(r)
	})

	w.Apply(fmt.Sprintf(`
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
  sideEffects: None`, clientConfig, LabelWorld))
	w.T.Cleanup(func() { w.Remove("MutatingWebhookConfiguration/" + w.NS) })

	w.EventuallyOnServer(func(c *assert.CollectT) {
		probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}
		_, err := w.Client.CoreV1().ConfigMaps(w.NS).Create(w.Ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		assert.NoError(c, err)
		assert.True(c, called.Load(), "the server does not call the webhook")
	})
}

// ServeAdmission answers admission reviews on loopback, and returns the clientConfig for a webhook.
func (w *World) ServeAdmission(decide func(*AdmissionRequest) AdmissionResponse) string {
	server := w.Serve(w.T, http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if !assert.NoError(w.T, json.NewDecoder(r.Body).Decode(&review)) {
			return
		}
		response := decide(review.Request)
		response.UID = review.Request.UID
		review.Request, review.Response = nil, &response
		out.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(out).Encode(review) // The server reports a broken answer.
	}))
	return fmt.Sprintf("{url: %q, caBundle: %s}", server.URL, Inline(AuthorityOf(server)))
}

func AuthorityOf(server *httptest.Server) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}
