package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestAWorkloadRollsOnceWhenAConfigMapOrSecretThatItUsesChanges(t *testing.T) {
	t.Parallel()
	w := running(t)
	const fromBoth = `envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: token}}]`
	users := []struct {
		kind, name, annotations, container, volumes string
		rolls                                       bool
	}{
		{"Deployment", "env", "", `env: [{name: A, valueFrom: {configMapKeyRef: {name: settings, key: key}}}, {name: B, valueFrom: {secretKeyRef: {name: token, key: key}}}]`, "", true},
		{"Deployment", "env-from", "", fromBoth, "", true},
		{"StatefulSet", "volume", "", "", `{name: a, configMap: {name: settings}}, {name: b, secret: {secretName: token}}`, true},
		{"DaemonSet", "projection", "", "", `{name: a, projected: {sources: [{configMap: {name: settings}}, {secret: {name: token}}]}}`, true},
		{"Deployment", "opted-out", v1.AnnotationRollOnChange + `: "false"`, fromBoth, "", false},
		{"Deployment", "unrelated", "", `envFrom: [{secretRef: {name: settings}}]`, "", false},
	}
	declare := func(value, image string) {
		resources := []string{}
		for _, u := range users {
			// No pod is needed to count changes of a template.
			size := map[string]string{"Deployment": "replicas: 0,", "StatefulSet": "replicas: 0, serviceName: a,"}[u.kind]
			resources = append(resources, having(resource(u.name, fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s, annotations: {%s}},
				spec: {%s selector: {matchLabels: {app: %[2]s}}, template: {metadata: {labels: {app: %[2]s}},
				spec: {nodeSelector: {no-such: node}, volumes: [%[5]s], containers: [{name: main, image: %s, %s}]}}}}`,
				u.kind, u.name, u.annotations, size, u.volumes, image, u.container)), `readyWhen: "true"`))
		}
		w.bundleWith("app", noBudgets, append(resources, configMapOf("settings", value), outside("v1", "Secret", "token"))...)
		w.awaitReady("app")
	}
	expect := func(rolling, still int64, why string) {
		t.Helper()
		for _, u := range users {
			want := map[bool]int64{true: rolling, false: still}[u.rolls]
			assert.Equal(t, want, w.get(u.kind+"/"+u.name).GetGeneration(), "%s, %s", u.name, why)
		}
	}
	w.apply(`{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {key: first}}`)
	declare("first", "first")
	expect(1, 1, "at first")
	declare("second", "first")
	expect(2, 1, "after a change of the ConfigMap")
	declare("third", "second")
	expect(3, 2, "after a release that changes the ConfigMap too")

	w.patch("Secret/token", `stringData: {key: second}`)
	w.awaitField("Deployment/env", ".metadata.generation", "4")
	w.annotate("Secret/token", "note", "no data")
	w.patch("ConfigMap/settings", `data: {key: drift}`)
	w.awaitField("ConfigMap/settings", ".data.key", "third")
	w.remove("Secret/token")
	w.awaitUnready("app", v1.ReasonReferenceUnresolved)
	w.apply(`{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {key: second}}`)
	w.awaitReady("app")
	expect(4, 2, "after one change of the Secret's data, a repair and an absence")
}

func TestAConfigMapThatLeavesTheBundleRollsNothing(t *testing.T) {
	t.Parallel()
	w := running(t)
	web := strings.Replace(workload("Deployment", "web"), "name: main,", "name: main, envFrom: [{configMapRef: {name: settings}}],", 1)
	w.bundle("app", having(configMap("settings"), retain), web)
	w.awaitReady("app")
	w.bundle("app", web)
	w.awaitReady("app")
	assert.Equal(t, "1", w.field("Deployment/web", rolloutsPath))
}

func TestOnlyTheUsersOfAChangedKeyRoll(t *testing.T) {
	t.Parallel()
	w := running(t)
	declare := func(value string) {
		w.bundleWith("app", noBudgets,
			resource("creds", `{apiVersion: v1, kind: Secret, metadata: {name: creds}, stringData: {web: same, worker: `+value+`}}`),
			withContainer(workload("Deployment", "web"), "env: [{name: A, valueFrom: {secretKeyRef: {name: creds, key: web}}}]"),
			withPodSpec(workload("Deployment", "mounts"), "volumes: [{name: a, secret: {secretName: creds, items: [{key: web, path: a}]}}]"),
			withContainer(workload("Deployment", "worker"), "env: [{name: A, valueFrom: {secretKeyRef: {name: creds, key: worker}}}]"))
		w.awaitReady("app")
	}
	declare("first")
	declare("second")
	for name, rollouts := range map[string]string{"web": "1", "mounts": "1", "worker": "2"} {
		assert.Equal(t, rollouts, w.field("Deployment/"+name, rolloutsPath), name)
	}
}

func TestTheDigestOfASecretCannotBeComputedFromItsValue(t *testing.T) {
	t.Parallel()
	var digests []string
	for range 2 {
		w := running(t)
		w.bundle("app", resource("login", `{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: guessed}}`),
			withContainer(workload("Deployment", "web"), "envFrom: [{secretRef: {name: login}}]"))
		salt := w.awaitReady("app").Salt
		viewer := w.as("view")
		viewer.assertCannotRead("Bundle/app")
		assert.NotContains(t, inline(viewer.get("Deployment/web")), salt)
		digests = append(digests, viewer.field("Deployment/web", `.spec.template.metadata.annotations.sheaf\.dev/config-digest`))
	}
	assert.Contains(t, digests[0], "Secret/login")
	assert.NotEqual(t, digests[0], digests[1])
}
