package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestAHistoryCostsAtMostTwoRequestsAReleaseAndKeepsItsLimit(t *testing.T) {
	t.Parallel()
	w := running(t)
	var without, with requests
	for _, value := range []string{"1", "2", "3"} {
		without = w.cost(func() { w.bundle("plain", configMapOf("plain", value)); w.awaitReady("plain") })
		with = w.cost(func() {
			w.bundleWith("app", "history: {limit: 2}", configMapOf("settings", value))
			w.awaitReady("app")
		})
		assert.LessOrEqual(t, len(with), len(without)+2, "%s", with)
	}
	assert.Len(t, with.on("secrets"), 2)
	assert.Empty(t, without.on("secrets"))
	assert.False(t, w.exists(w.revisionSecret(1)))

	w.patch("Bundle/app", "spec: {history: {limit: 1}}")
	assert.Len(t, w.awaitRevision("app", 3).History, 1, "a setting is not a release")
	last := w.revisionSecret(3)
	assert.Equal(t, w.uid("Bundle/app"), w.get(last).GetOwnerReferences()[0].UID)
	w.patch("Bundle/app", "spec: {history: null}")
	assert.Empty(t, w.awaitReady("app").History)
	assert.False(t, w.exists(last))
}

func TestNoSecretValueAppearsInTheHistory(t *testing.T) {
	t.Parallel()
	w := running(t)
	for revision, password := range []string{"first-password", "second-password"} {
		w.bundleWith("app", keepHistory, configMapOf("settings", fmt.Sprint("v", revision)), configMapOf("careless", "db://"+password), fmt.Sprintf(`
- name: login
  references: [{name: token, resource: settings, path: data.absent, default: token-%d}]
  spec: {object: {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: %s, token: "!{token}"}}}`, revision, password))
		w.awaitRevision("app", int64(revision+1))
	}
	changes := w.sheaf(0, "history", "app", "1", "2").stdout
	assertSays(t, changes, "key: v0", "key: v1", "(secret, old)")
	assert.Equal(t, changes, w.sheaf(0, "history", "app", "1").stdout)
	preview := w.sheaf(0, "rollback", "app", "--dry-run").stdout
	assertSays(t, preview, "(secret, new)")
	w.sheaf(0, "rollback", "app")
	shown := changes + w.sheaf(0, "history", "app", "-o", "yaml").stdout + inline(w.awaitRolledBack("app", 1))
	for _, secret := range []string{"first-password", "second-password", "token-0", "token-1"} {
		assert.NotContains(t, shown, secret)
	}
}

func TestABundleIsReadyWithAWarningWhenAQuotaForbidsItsHistory(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {secrets: "0"}}}`)
	w.awaitField("ResourceQuota/none", ".status.hard.secrets", "0")
	w.awaitOverQuota(`{apiVersion: v1, kind: Secret, metadata: {name: probe}}`)
	w.bundleWith("app", keepHistory, configMap("settings"))
	assert.Empty(t, w.awaitReady("app").History)
	w.awaitWarning(v1.ReasonHistoryNotStored, "quota")
	w.remove("ResourceQuota/none")
	w.awaitStatus("app", func(c *assert.CollectT, s status) { assert.Len(c, s.History, 1) })
}
