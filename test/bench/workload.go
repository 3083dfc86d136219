package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/dynamic"
)

const (
	group = "bench.example.com"
	// uid is where an object holds the UID of the one before it.
	uid = "!{uid}"
)

func parse(format string, args ...any) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	utilruntime.Must(obj.UnmarshalJSON(fmt.Appendf(nil, format, args...)))
	return obj
}

func configMap(name, value string) *unstructured.Unstructured {
	return parse(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": %q}, "data": {"key": %q}}`, name, value)
}

func widget(kind, name, value string) *unstructured.Unstructured {
	return parse(`{"apiVersion": "%s/v1", "kind": %q, "metadata": {"name": %q}, "spec": {"key": %q}}`, group, kind, name, value)
}

// builder makes one object of a Bundle, given the UID of the object before it.
type builder func(bundle, uid string) *unstructured.Unstructured

// fiveObjects are the workload of one Bundle. Each of the first four takes the UID of the one before.
var fiveObjects = []builder{
	func(b, _ string) *unstructured.Unstructured { return configMap(b+"-first", "declared") },
	func(b, uid string) *unstructured.Unstructured { return configMap(b+"-second", uid) },
	func(b, uid string) *unstructured.Unstructured {
		return parse(`{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": %q}, "stringData": {"key": %q}}`, b, uid)
	},
	func(b, uid string) *unstructured.Unstructured { return widget("Widget", b, uid) },
	func(b, _ string) *unstructured.Unstructured {
		return parse(`{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": %q}}`, b)
	},
}

// bundleOf declares objects. needs says whose UID each takes, or is negative.
func bundleOf(name string, needs func(i int) int, objects ...*unstructured.Unstructured) *unstructured.Unstructured {
	resources := make([]any, len(objects))
	for i, obj := range objects {
		resource := map[string]any{"name": fmt.Sprint("r", i), "spec": map[string]any{"object": obj.Object}}
		if need := needs(i); need >= 0 {
			resource["references"] = []any{map[string]any{"name": "uid", "resource": fmt.Sprint("r", need), "path": "metadata.uid"}}
		}
		resources[i] = resource
	}
	b := parse(`{"apiVersion": "sheaf.dev/v1", "kind": "Bundle", "metadata": {"name": %q}}`, name)
	b.Object["spec"] = map[string]any{"resources": resources}
	return b
}

func bundleName(i int) string { return fmt.Sprint("b", i) }

func usualBundle(name string) *unstructured.Unstructured {
	var objects []*unstructured.Unstructured
	for _, build := range fiveObjects {
		objects = append(objects, build(name, uid))
	}
	return bundleOf(name, func(i int) int { return i%4 - 1 }, objects...)
}

func isReady(b *unstructured.Unstructured) bool {
	field, _, _ := unstructured.NestedFieldNoCopy(b.Object, "status", "conditions")
	conditions, _ := field.([]any)
	for _, c := range conditions {
		if fields, _ := c.(map[string]any); fields["type"] == "Ready" {
			return fields["status"] == "True"
		}
	}
	return false
}

// crd has a schema of some 20 KB, as an operator's might.
func crd(kind string, enabled bool) *unstructured.Unstructured {
	var fields strings.Builder
	for i := range 100 {
		fmt.Fprintf(&fields, `"field%d": {"type": "string", "description": %q},`, i, strings.Repeat("words ", 25))
	}
	return parse(`{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
		"metadata": {"name": "%[2]ss.%[3]s", "annotations": {"sheaf.dev/enabled": "%[4]t"}},
		"spec": {"group": %[3]q, "scope": "Namespaced", "names": {"kind": %[1]q, "plural": "%[2]ss"},
		"versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object",
		"properties": {"spec": {"type": "object", "properties": {%[5]s "key": {"type": "string"}}}}}}}]}}`,
		kind, strings.ToLower(kind), group, enabled, fields.String())
}

func resourceOf(client dynamic.Interface, obj *unstructured.Unstructured) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(obj.GroupVersionKind())
	if obj.GetKind() == "CustomResourceDefinition" || obj.GetKind() == "BundleTemplate" {
		return client.Resource(resource)
	}
	return client.Resource(resource).Namespace(cmp.Or(obj.GetNamespace(), metav1.NamespaceDefault))
}

// create leaves the server's answer in obj.
func create(ctx context.Context, client dynamic.Interface, obj *unstructured.Unstructured) error {
	created, err := resourceOf(client, obj).Create(ctx, obj, metav1.CreateOptions{})
	if err == nil {
		*obj = *created
	}
	return err
}
