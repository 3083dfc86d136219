package integration

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

const (
	password    = "correct-horse-battery"
	credentials = `
- name: credentials
  spec: {object: {apiVersion: v1, kind: Secret, metadata: {name: credentials}, stringData: {password: ` + password + `}}}`
)

var encodedPassword = base64.StdEncoding.EncodeToString([]byte(password))

// assertSecretKept looks for the password in the Bundles' statuses and events, in the log and in the metrics.
func (w *world) assertSecretKept(bundles ...string) {
	w.T.Helper()
	families, err := metrics.Registry.Gather()
	require.NoError(w.T, err)
	places := map[string]string{"metrics": fmt.Sprint(families)}
	for _, bundle := range bundles {
		w.Eventually(func(t *assert.CollectT) { assert.NotEmpty(t, w.Events(t, bundle)) })
		places["status of "+bundle], places["events of "+bundle] = w.Field("Bundle/"+bundle, ".status"), Inline(w.Events(w.T, bundle))
	}
	places["log"] = cluster.Log()
	require.Contains(w.T, places["log"], bundles[0])
	for place, text := range places {
		assert.NotContains(w.T, text, password, place)
		assert.NotContains(w.T, text, encodedPassword, place)
	}
}

func TestASecretsContentGoesOnlyIntoASecret(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		w.start()
		w.Bundle("app", credentials, Consumer("leak", "credentials", "data.password"))
		w.AwaitStalled("app", v1.ReasonSecretExposure, `"leak"`)
		assert.Empty(t, w.Requests().On("secrets", "configmaps").Writes())

		w.Bundle("app", credentials, Consumer("name", "credentials", "metadata.name"), `
- name: copy
  references: [{name: password, resource: credentials, path: data.password}]
  spec: {object: {apiVersion: v1, kind: Secret, metadata: {name: copy}, data: {password: "!{password}"}}}`)
		w.AwaitReady("app")
		assert.Equal(t, encodedPassword, w.Field("Secret/copy", ".data.password"))
		assert.Equal(t, "credentials", w.Field("ConfigMap/name", ".data.key"))
		w.assertSecretKept("app")
	})
}

func TestAnErrorThatEchoesASecretIsRedacted(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		w.Webhook(func(*AdmissionRequest) AdmissionResponse {
			response := Refuse(http.StatusForbidden, metav1.StatusReasonForbidden, "too weak: "+password+", sent as "+encodedPassword)
			response.Warnings = []string{"saw " + password}
			return response
		})
		w.start()
		w.Bundle("app", credentials)
		w.AwaitStalled("app", v1.ReasonForbidden, `"credentials"`, "too weak")
		w.assertSecretKept("app")
	})
}
