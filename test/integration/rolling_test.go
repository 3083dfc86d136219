package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestAWorkloadRollsOnceWhenAConfigMapOrSecretThatItUsesChanges(t *testing.T) {
	inBubble(t, func(t *testing.T) {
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
				resources = append(resources, Having(Resource(u.name, fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s, annotations: {%s}},
				spec: {%s selector: {matchLabels: {app: %[2]s}}, template: {metadata: {labels: {app: %[2]s}},
				spec: {nodeSelector: {no-such: node}, volumes: [%[5]s], containers: [{name: main, image: %s, %s}]}}}}`,
					u.kind, u.name, u.annotations, size, u.volumes, image, u.container)), `readyWhen: "true"`))
			}
			w.BundleWith("app", NoBudgets, append(resources, ConfigMapOf("settings", value), Outside("v1", "Secret", "token"))...)
			w.AwaitReady("app")
		}
		expect := func(rolling, still int64, why string) {
			t.Helper()
			for _, u := range users {
				want := map[bool]int64{true: rolling, false: still}[u.rolls]
				assert.Equal(t, want, w.Get(u.kind+"/"+u.name).GetGeneration(), "%s, %s", u.name, why)
			}
		}
		w.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {key: first}}`)
		declare("first", "first")
		expect(1, 1, "at first")
		declare("second", "first")
		expect(2, 1, "after a change of the ConfigMap")
		declare("third", "second")
		expect(3, 2, "after a release that changes the ConfigMap too")

		w.Patch("Secret/token", `stringData: {key: second}`)
		w.AwaitField("Deployment/env", ".metadata.generation", "4")
		w.Annotate("Secret/token", "note", "no data")
		w.Patch("ConfigMap/settings", `data: {key: drift}`)
		w.AwaitField("ConfigMap/settings", ".data.key", "third")
		w.Remove("Secret/token")
		w.AwaitUnready("app", v1.ReasonReferenceUnresolved)
		w.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {key: second}}`)
		w.AwaitReady("app")
		expect(4, 2, "after one change of the Secret's data, a repair and an absence")
	})
}

func TestAConfigMapThatLeavesTheBundleRollsNothing(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		web := strings.Replace(Workload("Deployment", "web"), "name: main,", "name: main, envFrom: [{configMapRef: {name: settings}}],", 1)
		w.Bundle("app", Having(ConfigMap("settings"), Retain), web)
		w.AwaitReady("app")
		w.Bundle("app", web)
		w.AwaitReady("app")
		assert.Equal(t, "1", w.Field("Deployment/web", RolloutsPath))
	})
}

func TestOnlyTheUsersOfAChangedKeyRoll(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		declare := func(value string) {
			w.BundleWith("app", NoBudgets,
				Resource("creds", `{apiVersion: v1, kind: Secret, metadata: {name: creds}, stringData: {web: same, worker: `+value+`}}`),
				WithContainer(Workload("Deployment", "web"), "env: [{name: A, valueFrom: {secretKeyRef: {name: creds, key: web}}}]"),
				WithPodSpec(Workload("Deployment", "mounts"), "volumes: [{name: a, secret: {secretName: creds, items: [{key: web, path: a}]}}]"),
				WithContainer(Workload("Deployment", "worker"), "env: [{name: A, valueFrom: {secretKeyRef: {name: creds, key: worker}}}]"))
			w.AwaitReady("app")
		}
		declare("first")
		declare("second")
		for name, rollouts := range map[string]string{"web": "1", "mounts": "1", "worker": "2"} {
			assert.Equal(t, rollouts, w.Field("Deployment/"+name, RolloutsPath), name)
		}
	})
}

func TestTheDigestOfASecretCannotBeComputedFromItsValue(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		var digests []string
		for range 2 {
			w := running(t)
			w.Bundle("app", Resource("login", `{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: guessed}}`),
				WithContainer(Workload("Deployment", "web"), "envFrom: [{secretRef: {name: login}}]"))
			salt := w.AwaitReady("app").Salt
			viewer := w.As("view")
			viewer.AssertCannotRead("Bundle/app")
			assert.NotContains(t, Inline(viewer.Get("Deployment/web")), salt)
			digests = append(digests, viewer.Field("Deployment/web", `.spec.template.metadata.annotations.sheaf\.dev/config-digest`))
		}
		assert.Contains(t, digests[0], "Secret/login")
		assert.NotEqual(t, digests[0], digests[1])
	})
}
