//go:build upgrade

package upgrade

import (
	"fmt"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// app is the name of each story's Bundle.
const app = "app"

// declare applies the Bundle. Settings are fields of its spec, and like the resources in YAML's flow style.
func (w *world) declare(settings string, resources ...string) {
	w.t.Helper()
	w.apply(fmt.Sprintf(`{apiVersion: sheaf.dev/v1, kind: Bundle, metadata: {name: %s}, spec: {resources: [%s], %s}}`,
		app, strings.Join(resources, ", "), settings))
}

// awaitStatus waits for a status that is about the Bundle's present generation and passes check.
func (w *world) awaitStatus(check func(*assert.CollectT, v1.BundleStatus)) (s v1.BundleStatus) {
	w.t.Helper()
	eventually(w.t, func(c *assert.CollectT) {
		obj, err := w.read(bundleKind, app)
		require.NoError(c, err)
		s = statusOf[v1.BundleStatus](c, obj)
		require.Equal(c, obj.GetGeneration(), s.ObservedGeneration, "the observed generation")
		check(c, s)
	})
	return s
}

// awaitCondition waits until a condition is true, and Ready has the reason.
func (w *world) awaitCondition(condition string, reason v1.Reason) v1.BundleStatus {
	w.t.Helper()
	return w.awaitStatus(func(c *assert.CollectT, s v1.BundleStatus) {
		require.True(c, meta.IsStatusConditionTrue(s.Conditions, condition), "%s is not true: %v", condition, s.Conditions)
		assert.EqualValues(c, reason, meta.FindStatusCondition(s.Conditions, v1.ConditionReady).Reason, "%v", s.Conditions)
	})
}

func (w *world) awaitReady() v1.BundleStatus {
	w.t.Helper()
	return w.awaitCondition(v1.ConditionReady, v1.ReasonReady)
}

// awaitResource waits until the resource of that name has the reason.
func (w *world) awaitResource(name string, reason v1.Reason) {
	w.t.Helper()
	w.awaitStatus(func(c *assert.CollectT, s v1.BundleStatus) {
		reasons := map[string]v1.Reason{}
		for _, r := range s.Resources {
			reasons[r.Name] = r.Reason
		}
		assert.Equal(c, reason, reasons[name], "%v", s.Resources)
	})
}

func (w *world) deleteBundle() {
	w.t.Helper()
	w.delete(bundleKind, app)
	w.awaitGone(bundleKind, app)
}

// resource returns an entry of spec.resources. Fields are further fields of the entry.
func resource(name, manifest string, fields ...string) string {
	return fmt.Sprintf(`{name: %s, spec: {object: %s}, %s}`, name, manifest, strings.Join(fields, ", "))
}

func dependsOn(name string) string { return `references: [{resource: ` + name + `}]` }

// configMap returns a resource, and a ConfigMap of the same name with the value at data.key.
func configMap(name, value string, fields ...string) string {
	return resource(name, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {key: %q}}`, name, value), fields...)
}

// workload describes a Deployment or a StatefulSet. Its pods have the label app: name.
type workload struct {
	kind, name string
	replicas   int
	// container and pod are further fields of the container and of the pod's spec.
	container, pod string
}

func (l workload) manifest() string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %[1]s, metadata: {name: %[2]s}, spec: {replicas: %[3]d, selector: {matchLabels: {app: %[2]s}},
		template: {metadata: {labels: {app: %[2]s}}, spec: {nodeSelector: {story: $NS}, containers: [{name: main, image: example.invalid/app, %[4]s}], %[5]s}}}}`,
		l.kind, l.name, l.replicas, l.container, l.pod)
}

func (l workload) resource(fields ...string) string { return resource(l.name, l.manifest(), fields...) }

// web returns the Deployment "web".
func web(replicas int) workload { return workload{kind: "Deployment", name: "web", replicas: replicas} }

// job describes the Job "migrate". Its pod has the label app: migrate.
type job struct {
	// tag is the tag of its image.
	tag int
	// spec and labels are further fields of its spec, and further labels of its pod.
	spec, labels string
}

func (j job) resource() string {
	return resource("migrate", fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {backoffLimit: 0,
		template: {metadata: {labels: {app: migrate, %s}}, spec: {nodeSelector: {story: $NS}, restartPolicy: Never,
		containers: [{name: main, image: "example.invalid/migrate:%d"}]}}, %s}}`, j.labels, j.tag, j.spec))
}
