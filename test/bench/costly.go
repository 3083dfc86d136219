package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
)

// costlyKinds are the hostile Bundles that exceed no limit. Each returns the spec of one Bundle, as JSON.
var costlyKinds = []struct {
	name  string
	count int
	spec  func(name string) string
}{
	{"workloads", 40, func(name string) string {
		return resources(generate(8, func(i int) string {
			object, _ := deployment(fmt.Sprint(name, "-", i)).MarshalJSON() // It was decoded from JSON.
			return fmt.Sprintf(`{"name": "d%d", "spec": {"object": %s}}`, i, object)
		})...)
	}},
	// Each has just under 8 KiB of expressions that no other has.
	{"expressions", 256, func(name string) string {
		return resources(declared(name+"-a", "", ""), declared(name+"-b", "", strings.Join(generate(100, func(i int) string {
			expression := fmt.Sprintf("self.data.exists(k, k + '%s' == '%d') ? self.data.key.size() : %[2]d", name, i)
			return fmt.Sprintf(`{"name": "v%d", "resource": %q, "expression": %q}`, i, name+"-a", expression)
		}), ",")))
	}},
	{"watching", 10, func(name string) string {
		var items []string
		for k, kind := range readableKinds {
			items = append(items, generate(32, func(i int) string {
				return fmt.Sprintf(`{"name": "r%d-%d", "spec": {"reference": {"apiVersion": %q, "kind": %q, "name": "%s-%[2]d"}}}`, k, i, kind[0], kind[1], name)
			})...)
		}
		return resources(items...)
	}},
}

var readableKinds = [17][2]string{
	{"v1", "ConfigMap"}, {"v1", "Secret"}, {"v1", "Service"}, {"v1", "ServiceAccount"}, {"v1", "PersistentVolumeClaim"}, {"v1", "Pod"}, {"sheaf.dev/v1", "Bundle"},
	{"apps/v1", "Deployment"}, {"apps/v1", "StatefulSet"}, {"apps/v1", "DaemonSet"}, {"apps/v1", "ReplicaSet"}, {"batch/v1", "Job"}, {"batch/v1", "CronJob"},
	{"networking.k8s.io/v1", "Ingress"}, {"networking.k8s.io/v1", "NetworkPolicy"}, {"autoscaling/v2", "HorizontalPodAutoscaler"}, {"policy/v1", "PodDisruptionBudget"},
}

// quadraticTemplate compares each of an instance's items with each other.
func quadraticTemplate() *unstructured.Unstructured {
	return parse(`{"apiVersion": "sheaf.dev/v1", "kind": "BundleTemplate", "metadata": {"name": "app"}, "spec": {"api": {"kind": "App"},
		"inputs": {"properties": {"items": {"type": "array", "items": {"type": "string"}, "default": []}}},
		"bundle": {%s}}}`, resources(declared("main", "!{string(inputs.items.all(a, inputs.items.exists_one(b, a == b)))}", "")))
}

// storeCostly fills a namespace with the costly Bundles, ten PodDisruptionBudgets of 200 KB, and 20 instances of 3,000 strings. It returns the number of Bundles.
func (r *rig) storeCostly(ctx context.Context, namespace string) (bundles int, err error) {
	clients := kubernetes.NewForConfigOrDie(r.Config)
	for _, kind := range costlyKinds {
		bundles += kind.count
		err = errors.Join(err, each(ctx, kind.count, func(ctx context.Context, i int) error {
			name := fmt.Sprint(kind.name, i)
			return postBundle(ctx, clients, namespace, name, kind.spec(name))
		}))
	}
	store := func(resource schema.GroupVersionResource, count int, build func(i int) *unstructured.Unstructured) error {
		return each(ctx, count, func(ctx context.Context, i int) error {
			_, err := r.admin.Resource(resource).Namespace(namespace).Create(ctx, build(i), metav1.CreateOptions{})
			return err
		})
	}
	// Every pod meets all requirements but the last.
	requirements := strings.Join(generate(4400, func(i int) string { return fmt.Sprintf(`{"key": "key-%d", "operator": "DoesNotExist"}`, i) }), ",")
	items := strings.Join(generate(3000, func(i int) string { return fmt.Sprintf(`"item-%d"`, i) }), ",")
	return bundles, errors.Join(err,
		store(schema.GroupVersionResource{Group: "policy", Version: "v1", Resource: "poddisruptionbudgets"}, 10, func(i int) *unstructured.Unstructured {
			return parse(`{"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "large-%d"},
				"spec": {"maxUnavailable": 1, "selector": {"matchExpressions": [%s, {"key": "zone", "operator": "Exists"}]}}}`, i, requirements)
		}),
		store(schema.GroupVersionResource{Group: "apps.sheaf.dev", Version: "v1", Resource: "apps"}, 20, func(i int) *unstructured.Unstructured {
			return parse(`{"apiVersion": "apps.sheaf.dev/v1", "kind": "App", "metadata": {"name": "quadratic-%d"}, "spec": {"items": [%s]}}`, i, items)
		}))
}
