package e2e

import (
	"fmt"
	"strings"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	retain    = "deletionPolicy: Retain"
	discard   = "deletionPolicy: Delete"
	adopt     = "adopt: true"
	noBudgets = "disruptionBudget: {disabled: true}"

	firstImage = ".spec.template.spec.containers[0].image"
)

// resource is an item of spec.resources. The object is in flow style, and needs set only the order.
func resource(name, object string, needs ...string) string {
	references := make([]v1.Reference, len(needs))
	for i, need := range needs {
		references[i].Resource = need
	}
	return fmt.Sprintf("- {name: %s, references: %s, spec: {object: %s}}", name, inline(references), strings.ReplaceAll(object, "\n", " "))
}

// configMap is a resource, and a ConfigMap of the same name that holds key: declared.
func configMap(name string, needs ...string) string {
	return configMapOf(name, "declared", needs...)
}

func configMapOf(name, value string, needs ...string) string {
	return resource(name, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {key: %q}}`, name, value), needs...)
}

// consumer is a resource, and a ConfigMap of the same name whose key holds a value from source.
func consumer(name, source, path string) string {
	return fmt.Sprintf(`
- name: %s
  references: [{name: value, resource: %s, path: %q}]
  spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: %[1]s}, data: {key: "!{value}"}}}`, name, source, path)
}

// widget is a resource, and a Widget of the same name. See world.define.
func widget(name string, needs ...string) string { return widgetOf(name, "{size: 1}", needs...) }

func widgetOf(name, spec string, needs ...string) string {
	return resource(name, fmt.Sprintf(`{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: %s}, spec: %s}`, name, spec), needs...)
}

// podSpec is in flow style, without its braces.
const podSpec = `containers: [{name: main, image: example.invalid/app}]`

// workload is a resource, and a Deployment, StatefulSet or DaemonSet of the same
// name, whose pods have the label app: name and any more.
func workload(kind, name string, podLabels ...string) string {
	extra := map[string]string{"Deployment": "replicas: 2,", "StatefulSet": "replicas: 2, serviceName: " + name + ","}[kind]
	return resource(name, fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {%s
		selector: {matchLabels: {app: %[2]s}}, template: {metadata: {labels: {app: %[2]s, %[4]s}}, spec: {%s}}}}`,
		kind, name, extra, strings.Join(podLabels, ", "), podSpec))
}

func fate(value string) string { return testcluster.PodLabel + ": " + value }

// job is a resource, and a Job of the same name that is never retried.
func job(name, podLabels string) string {
	return resource(name, fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s},
		spec: {backoffLimit: 0, template: {metadata: {labels: {%s}}, spec: {restartPolicy: Never, %s}}}}`, name, podLabels, podSpec))
}

func claim(name, class string) string {
	return resource(name, fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s},
		spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, name, class))
}

// having adds fields, in flow style, to what resource returns.
func having(item string, fields ...string) string {
	return strings.Replace(item, "- {", "- {"+strings.Join(fields, ", ")+", ", 1)
}

// outside is a resource that reads the object of the same name.
func outside(apiVersion, kind, name string) string {
	return fmt.Sprintf("- {name: %s, spec: {reference: {apiVersion: %s, kind: %s, name: %[1]s}}}", name, apiVersion, kind)
}

// released gives the pods of a workload or a job another image.
func released(item, tag string) string {
	return strings.Replace(item, "example.invalid/app", "example.invalid/app:"+tag, 1)
}

const service = `
- name: service
  spec:
    object: {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80, protocol: TCP}]}}`

// withPodSpec adds fields, in flow style, to the pods of a workload or a job.
func withPodSpec(item, fields string) string {
	return strings.Replace(item, podSpec, fields+", "+podSpec, 1)
}

// namespaceOf is a resource that adopts a Namespace.
func namespaceOf(name string) string {
	return having(resource(name, `{apiVersion: v1, kind: Namespace, metadata: {name: `+name+`}}`), adopt)
}

func serviceAccount(name string) string {
	return resource(name, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: `+name+`}}`)
}

// withContainer adds fields, in flow style, to the container of a workload or a job.
func withContainer(item, fields string) string {
	return strings.Replace(item, "name: main,", "name: main, "+fields+",", 1)
}

// withSpec adds fields, in flow style, to the spec of a workload.
func withSpec(item, fields string) string {
	return strings.Replace(item, "selector:", fields+", selector:", 1)
}

// serviceOf is a resource, and a Service of the same name with these fields in its spec.
func serviceOf(name, spec string) string {
	return resource(name, `{apiVersion: v1, kind: Service, metadata: {name: `+name+`}, spec: {`+spec+`}}`)
}
