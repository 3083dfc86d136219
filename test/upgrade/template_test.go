//go:build upgrade

package upgrade

import (
	"fmt"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const instanceGroup = "apps.sheaf.dev"

// instanceKind is the kind that the story's template defines.
func (w *world) instanceKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: instanceGroup, Version: "v1", Kind: "App" + strings.ReplaceAll(w.ns, "-", "")}
}

// template describes the story's BundleTemplate, which has the name of its namespace. Its Bundles have the
// ConfigMap "settings", with the version and then the input "text" at data.key. The value "bad" fails.
type template struct {
	version string
	// rollout and settings are further fields of its rollout and of its Bundle's spec.
	rollout, settings string
	resources         []string
	// withoutText drops the input from the schema.
	withoutText bool
}

// publish applies the template, and waits until its Ready condition has the reason.
func (w *world) publish(t template, reason v1.Reason) v1.BundleTemplateStatus {
	w.t.Helper()
	inputs, value := "text: {type: string}", t.version+"!{inputs.?text.orValue('')}"
	if t.withoutText {
		inputs, value = "other: {type: string}", t.version
	}
	if !strings.Contains(t.rollout, "soak:") {
		t.rollout = "soak: 100ms, " + t.rollout
	}
	resources := strings.Join(append(t.resources, configMap("settings", value, failsIfBad)), ", ")
	w.apply(fmt.Sprintf(`{apiVersion: sheaf.dev/v1, kind: BundleTemplate, metadata: {name: $NS},
		spec: {api: {kind: %s}, inputs: {properties: {%s}}, rollout: {%s}, bundle: {resources: [%s], %s}}}`,
		w.instanceKind().Kind, inputs, t.rollout, resources, t.settings))
	return statusOf[v1.BundleTemplateStatus](w.t, w.awaitReason(v1.BundleTemplateKind, w.ns, reason))
}

// instantiate applies an instance of a kind, with fields of its spec, and waits until it is Ready. Its Bundle is the world's.
func (w *world) instantiate(kind schema.GroupVersionKind, spec string) {
	w.t.Helper()
	w.awaitServed(kind)
	w.apply(fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: {%s}}`, kind.GroupVersion(), kind.Kind, app, spec))
	w.awaitReason(kind, app, v1.ReasonReady)
}

// awaitInstance waits until the world's instance is Ready at a revision, with the value in its ConfigMap.
func (w *world) awaitInstance(kind schema.GroupVersionKind, revision int, value string) {
	w.t.Helper()
	w.awaitField(kind, app, "status.templateRevision", fmt.Sprint(revision))
	w.awaitField(configMapKind, "settings", "data.key", value)
	w.awaitReady()
	w.awaitReason(kind, app, v1.ReasonReady)
}

// awaitRollout waits until the rollout of the story's template passes check.
func (w *world) awaitRollout(check func(*assert.CollectT, v1.RolloutStatus)) {
	w.t.Helper()
	eventually(w.t, func(c *assert.CollectT) {
		obj, err := w.read(v1.BundleTemplateKind, w.ns)
		require.NoError(c, err)
		check(c, statusOf[v1.BundleTemplateStatus](c, obj).Rollout)
	})
}
