package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestAHistoryCostsAtMostTwoRequestsAReleaseAndKeepsItsLimit(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		var without, with Requests
		for _, value := range []string{"1", "2", "3"} {
			without = w.cost(func() { w.Bundle("plain", ConfigMapOf("plain", value)); w.AwaitReady("plain") })
			with = w.cost(func() {
				w.BundleWith("app", "history: {limit: 2}", ConfigMapOf("settings", value))
				w.AwaitReady("app")
			})
			assert.LessOrEqual(t, len(with), len(without)+2, "%s", with)
		}
		assert.Len(t, with.On("secrets"), 2)
		assert.Empty(t, without.On("secrets"))
		assert.False(t, w.Exists(w.revisionSecret(1)))

		w.Patch("Bundle/app", "spec: {history: {limit: 1}}")
		assert.Len(t, w.AwaitRevision("app", 3).History, 1, "a setting is not a release")
		last := w.revisionSecret(3)
		assert.Equal(t, w.UID("Bundle/app"), w.Get(last).GetOwnerReferences()[0].UID)
		w.Patch("Bundle/app", "spec: {history: null}")
		assert.Empty(t, w.AwaitReady("app").History)
		assert.False(t, w.Exists(last))
	})
}

func TestNoSecretValueAppearsInTheHistory(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		for revision, password := range []string{"first-password", "second-password"} {
			w.BundleWith("app", KeepHistory, ConfigMapOf("settings", fmt.Sprint("v", revision)), ConfigMapOf("careless", "db://"+password), fmt.Sprintf(`
- name: login
  references: [{name: token, resource: settings, path: data.absent, default: token-%d}]
  spec: {object: {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: %s, token: "!{token}"}}}`, revision, password))
			w.AwaitRevision("app", int64(revision+1))
		}
		changes := w.Sheaf(0, "history", "app", "1", "2").Stdout
		AssertSays(t, changes, "key: v0", "key: v1", "(secret, old)")
		assert.Equal(t, changes, w.Sheaf(0, "history", "app", "1").Stdout)
		preview := w.Sheaf(0, "rollback", "app", "--dry-run").Stdout
		AssertSays(t, preview, "(secret, new)")
		w.Sheaf(0, "rollback", "app")
		shown := changes + w.Sheaf(0, "history", "app", "-o", "yaml").Stdout + Inline(w.AwaitRolledBack("app", 1))
		for _, secret := range []string{"first-password", "second-password", "token-0", "token-1"} {
			assert.NotContains(t, shown, secret)
		}
	})
}

func TestABundleIsReadyWithAWarningWhenAQuotaForbidsItsHistory(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {secrets: "0"}}}`)
		w.AwaitField("ResourceQuota/none", ".status.hard.secrets", "0")
		w.AwaitOverQuota(`{apiVersion: v1, kind: Secret, metadata: {name: probe}}`)
		w.BundleWith("app", KeepHistory, ConfigMap("settings"))
		assert.Empty(t, w.AwaitReady("app").History)
		w.AwaitWarning(v1.ReasonHistoryNotStored, "quota")
		w.Remove("ResourceQuota/none")
		w.AwaitStatus("app", func(c *assert.CollectT, s Status) { assert.Len(c, s.History, 1) })
	})
}
