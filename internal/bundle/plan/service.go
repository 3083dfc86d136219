package plan

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/drift"
)

var serviceKind = schema.GroupKind{Kind: "Service"}

// allocated are the fields of a Service that the server fills with a value of its choice, and then keeps.
var allocated = []string{"clusterIP", "clusterIPs", "ipFamilies", "nodePort", "healthCheckNodePort"}

// WithoutHeld returns a Service's replacement without the cluster IPs and node ports that the live Service
// holds. They are free only once the live Service is deleted, so a dry run could fail on them.
func WithoutHeld(replacement, live *unstructured.Unstructured) *unstructured.Unstructured {
	if live.GroupVersionKind().GroupKind() != serviceKind {
		return replacement
	}
	replacement, held := replacement.DeepCopy(), sets.New[string]()
	eachAllocated(live, func(fields map[string]any, key string) { held.Insert(fmt.Sprint(fields[key])) })
	eachAllocated(replacement, func(fields map[string]any, key string) {
		if held.Has(fmt.Sprint(fields[key])) && fields["clusterIP"] != corev1.ClusterIPNone && key != "ipFamilies" {
			delete(fields, key)
		}
	})
	return replacement
}

func eachAllocated(service *unstructured.Unstructured, visit func(fields map[string]any, key string)) {
	ports, _ := drift.Field("spec", "ports").Get(service.Object).([]any)
	for _, parent := range append([]any{service.Object["spec"]}, ports...) {
		fields, _ := parent.(map[string]any)
		for _, key := range allocated {
			if fields[key] != nil {
				visit(fields, key)
			}
		}
	}
}

// ClusterIPs returns the addresses that an object names, if it is a Service.
func ClusterIPs(obj *unstructured.Unstructured) sets.Set[string] {
	if obj.GroupVersionKind().GroupKind() != serviceKind {
		return nil
	}
	first, _, _ := unstructured.NestedString(obj.Object, "spec", "clusterIP")
	all, _, _ := unstructured.NestedStringSlice(obj.Object, "spec", "clusterIPs")
	return sets.New(all...).Insert(first).Delete("", corev1.ClusterIPNone)
}
