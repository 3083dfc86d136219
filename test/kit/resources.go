package kit

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	Retain    = "deletionPolicy: Retain"
	Discard   = "deletionPolicy: Delete"
	Adopt     = "adopt: true"
	NoBudgets = "disruptionBudget: {disabled: true}"

	FirstImage = ".spec.template.spec.containers[0].image"
)

// Resource is an item of spec.resources. The object is in flow style, and needs set only the order.
func Resource(name, object string, needs ...string) string {
	references := make([]v1.Reference, len(needs))
	for i, need := range needs {
		references[i].Resource = need
	}
	return fmt.Sprintf("- {name: %s, references: %s, spec: {object: %s}}", name, Inline(references), strings.ReplaceAll(object, "\n", " "))
}

// ConfigMap is a resource, and a ConfigMap of the same name that holds key: declared.
func ConfigMap(name string, needs ...string) string {
	return ConfigMapOf(name, "declared", needs...)
}

func ConfigMapOf(name, value string, needs ...string) string {
	return Resource(name, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {key: %q}}`, name, value), needs...)
}

// Consumer is a resource, and a ConfigMap of the same name whose key holds a value from source.
func Consumer(name, source, path string) string {
	return fmt.Sprintf(`
- name: %s
  references: [{name: value, resource: %s, path: %q}]
  spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: %[1]s}, data: {key: "!{value}"}}}`, name, source, path)
}

// Widget is a resource, and a Widget of the same name. See world.define.
func Widget(name string, needs ...string) string { return WidgetOf(name, "{size: 1}", needs...) }

func WidgetOf(name, spec string, needs ...string) string {
	return Resource(name, fmt.Sprintf(`{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: %s}, spec: %s}`, name, spec), needs...)
}

// PodSpec is in flow style, without its braces.
const PodSpec = `containers: [{name: main, image: example.invalid/app}]`

// Workload is a resource, and a Deployment, StatefulSet or DaemonSet of the same
// name, whose pods have the label app: name and any more.
func Workload(kind, name string, podLabels ...string) string {
	extra := map[string]string{"Deployment": "replicas: 2,", "StatefulSet": "replicas: 2, serviceName: " + name + ","}[kind]
	return Resource(name, fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {%s
		selector: {matchLabels: {app: %[2]s}}, template: {metadata: {labels: {app: %[2]s, %[4]s}}, spec: {%s}}}}`,
		kind, name, extra, strings.Join(podLabels, ", "), PodSpec))
}

func Fate(value string) string { return testcluster.PodLabel + ": " + value }

// Job is a resource, and a Job of the same name that is never retried.
func Job(name, podLabels string) string {
	return Resource(name, fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s},
		spec: {backoffLimit: 0, template: {metadata: {labels: {%s}}, spec: {restartPolicy: Never, %s}}}}`, name, podLabels, PodSpec))
}

func Claim(name, class string) string {
	return Resource(name, fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s},
		spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, name, class))
}

// Having adds fields, in flow style, to what resource returns.
func Having(item string, fields ...string) string {
	return strings.Replace(item, "- {", "- {"+strings.Join(fields, ", ")+", ", 1)
}

// Outside is a resource that reads the object of the same name.
func Outside(apiVersion, kind, name string) string {
	return fmt.Sprintf("- {name: %s, spec: {reference: {apiVersion: %s, kind: %s, name: %[1]s}}}", name, apiVersion, kind)
}

// Released gives the pods of a workload or a job another image.
func Released(item, tag string) string {
	return strings.Replace(item, "example.invalid/app", "example.invalid/app:"+tag, 1)
}

const Service = `
- name: service
  spec:
    object: {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80, protocol: TCP}]}}`

// WithPodSpec adds fields, in flow style, to the pods of a workload or a job.
func WithPodSpec(item, fields string) string {
	return strings.Replace(item, PodSpec, fields+", "+PodSpec, 1)
}

// NamespaceOf is a resource that adopts a Namespace.
func NamespaceOf(name string) string {
	return Having(Resource(name, `{apiVersion: v1, kind: Namespace, metadata: {name: `+name+`}}`), Adopt)
}

func ServiceAccount(name string) string {
	return Resource(name, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: `+name+`}}`)
}

// WithContainer adds fields, in flow style, to the container of a workload or a job.
func WithContainer(item, fields string) string {
	return strings.Replace(item, "name: main,", "name: main, "+fields+",", 1)
}

// WithSpec adds fields, in flow style, to the spec of a workload.
func WithSpec(item, fields string) string {
	return strings.Replace(item, "selector:", fields+", selector:", 1)
}

// ServiceOf is a resource, and a Service of the same name with these fields in its spec.
func ServiceOf(name, spec string) string {
	return Resource(name, `{apiVersion: v1, kind: Service, metadata: {name: `+name+`}, spec: {`+spec+`}}`)
}

const RolloutsPath = `.metadata.annotations.deployment\.kubernetes\.io/revision`

const (
	Revert        = "manualEdits: Revert"
	MainContainer = ".spec.template.spec.containers[0]"
)

func Generated(keys, fields string) string {
	return Having(Resource("login", `{apiVersion: v1, kind: Secret, metadata: {name: login}, `+fields+`}`), "generate: ["+keys+"]")
}

func (w *World) SecretValue(key string) string {
	return string(ReadInto[corev1.Secret](w.T, w, "Secret/login").Data[key])
}

func Chain() []string {
	return []string{ConfigMap("middle", "base"), ConfigMap("top", "middle"), ConfigMap("base")}
}
