package e2e

import (
	"encoding/base64"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	password    = "correct-horse-battery"
	credentials = `
- name: credentials
  spec: {object: {apiVersion: v1, kind: Secret, metadata: {name: credentials}, stringData: {password: ` + password + `}}}`
)

var encodedPassword = base64.StdEncoding.EncodeToString([]byte(password))

// assertSecretKept looks for the password in a Bundle's status, its events and the log.
func (c *controller) assertSecretKept(bundle string) {
	w := c.w
	w.t.Helper()
	w.eventually(func(t *assert.CollectT) { assert.NotEmpty(t, w.events(t, bundle)) })
	for place, text := range map[string]string{
		"status": w.field("Bundle/"+bundle, ".status"),
		"events": inline(w.events(w.t, bundle)),
		"log":    c.log(),
	} {
		assert.NotContains(w.t, text, password, place)
		assert.NotContains(w.t, text, encodedPassword, place)
	}
}

func TestASecretsContentGoesOnlyIntoASecret(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.start()
	w.bundle("app", credentials, consumer("leak", "credentials", "data.password"))
	w.awaitStalled("app", v1.ReasonSecretExposure, `"leak"`)
	assert.Empty(t, w.requests().on("secrets", "configmaps").writes())

	w.bundle("app", credentials, consumer("name", "credentials", "metadata.name"), `
- name: copy
  references: [{name: password, resource: credentials, path: data.password}]
  spec: {object: {apiVersion: v1, kind: Secret, metadata: {name: copy}, data: {password: "!{password}"}}}`)
	w.awaitReady("app")
	assert.Equal(t, encodedPassword, w.field("Secret/copy", ".data.password"))
	assert.Equal(t, "credentials", w.field("ConfigMap/name", ".data.key"))
	c.assertSecretKept("app")
}

func TestAnErrorThatEchoesASecretIsRedacted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.webhook(func(*admissionRequest) admissionResponse {
		response := refuse(http.StatusForbidden, metav1.StatusReasonForbidden, "too weak: "+password+", sent as "+encodedPassword)
		response.Warnings = []string{"saw " + password}
		return response
	})
	c := w.start()
	w.bundle("app", credentials)
	w.awaitStalled("app", v1.ReasonForbidden, `"credentials"`, "too weak")
	c.assertSecretKept("app")
}
