package pack

import (
	"cmp"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"sheaf.dev/sheaf/internal/bundle/graph"
	"sheaf.dev/sheaf/internal/disruption/pdb"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/kube/podspec"
)

// id names an object as other manifests do, without its group.
type id struct{ kind, namespace, name string }

func (o *object) id() id { return id{o.kind.Kind, o.GetNamespace(), o.GetName()} }

// orderer finds the dependencies among objects. An object with an empty namespace is in home, unless it is cluster-scoped.
type orderer struct {
	objects []*object
	home    string
	graph   graph.Graph
}

// dependencies returns what each object needs: first what it names, then the order of
// hooks and waves, and then that of kinds. A later rule adds nothing that would make a cycle.
func dependencies(objects []*object, home string) graph.Graph {
	d := orderer{objects, home, make(graph.Graph, len(objects))}
	index := map[id]int{}
	for i, o := range objects {
		index[o.id()] = i
		if o.isCRD() {
			index[id{kind: o.defines().String()}] = i
		}
	}
	for i, o := range objects {
		for _, named := range d.namedBy(o) {
			if need, ok := index[named]; ok && need != i && !slices.Contains(d.graph[i], need) {
				d.graph[i] = append(d.graph[i], need)
			}
		}
	}
	// Helm does not wait for a load balancer's address, and no hook needs it.
	d.addAll(func(o, need *object) bool {
		return need.stage.compare(o.stage) < 0 && (!need.is("Service") || need.text("spec", "type") != "LoadBalancer")
	})
	d.addAll(func(o, need *object) bool { return need.stage == o.stage && d.comesAfter(o, need) })
	for _, needs := range d.graph {
		slices.Sort(needs)
	}
	return d.graph
}

// addAll adds each dependency for which needs is true, unless it follows from other dependencies or would make a cycle.
func (d orderer) addAll(needs func(o, need *object) bool) {
	order, size := make([]int, len(d.objects)), make([]int, len(d.objects))
	for i := range order {
		order[i], size[i] = i, len(slices.DeleteFunc(d.graph.Reach(i), func(reached bool) bool { return !reached }))
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Or(d.objects[a].stage.compare(d.objects[b].stage), cmp.Compare(size[a], size[b]))
	})
	for _, i := range order {
		var covered, dependents []bool
		for _, need := range slices.Backward(order) {
			if need == i || !needs(d.objects[i], d.objects[need]) {
				continue
			}
			if covered == nil {
				covered, dependents = d.graph.Reach(i), d.graph.Reverse().Reach(i)
			}
			if !covered[need] && !dependents[need] {
				d.graph[i] = append(d.graph[i], need)
				covered = d.graph.Reach(i)
			}
		}
	}
}

func (d orderer) namedBy(o *object) []id {
	namespace := o.GetNamespace()
	ids := []id{{kind: o.kind.String()}}
	if !o.clusterScoped {
		ids = append(ids, id{kind: "Namespace", name: cmp.Or(namespace, d.home)})
	}
	for _, use := range podspec.Uses(o.kind, o.Object) {
		if use.Kind == podspec.PullSecret {
			use.Kind = "Secret"
		}
		ids = append(ids, id{use.Kind, namespace, use.Name})
	}
	if o.isWorkload() {
		pod := slices.Clip(podspec.Path(o.kind))
		ids = append(ids, id{kind: "PriorityClass", name: o.text(append(pod, "priorityClassName")...)}, id{kind: "RuntimeClass", name: o.text(append(pod, "runtimeClassName")...)})
	}
	for _, claim := range append(mapsAt(o.Object, "spec", "volumeClaimTemplates"), o.Object) {
		ids = append(ids, id{kind: "StorageClass", name: stringAt(claim, "spec", "storageClassName")})
	}
	// Kubernetes deletes a token whose account does not exist.
	ids = append(ids, id{"ServiceAccount", namespace, o.text("metadata", "annotations", corev1.ServiceAccountNameKey)})
	// KEDA's target is a Deployment unless it says otherwise.
	ids = append(ids, id{cmp.Or(o.text("spec", "scaleTargetRef", "kind"), "Deployment"), namespace, o.text("spec", "scaleTargetRef", "name")})
	// The server refuses a binding to a missing role from all but an administrator.
	role := id{o.text("roleRef", "kind"), namespace, o.text("roleRef", "name")}
	if role.kind == "ClusterRole" {
		role.namespace = ""
	}
	return append(ids, role)
}

// comesAfter reports whether o must wait for need because of their kinds. It keeps only the necessary part of
// Helm's install order, because a dependency also waits for readiness, and Helm's order does not.
func (d orderer) comesAfter(o, need *object) bool {
	switch {
	case o.isWorkload() && need.is("NetworkPolicy.networking.k8s.io", "ResourceQuota", "LimitRange"):
		return o.GetNamespace() == need.GetNamespace()
	case o.isWorkload():
		return need.isCRD() || d.grants(need, o)
	case o.isWebhook():
		return (need.isWorkload() || need.is("Service")) && o.guards(func(_, resource string) bool { return backendResources.Has(resource) }) && d.serves(need, o)
	case kube.BuiltinGroup(o.kind.Group):
		return false
	}
	// A custom object waits for the webhooks that guard it, and for their backends.
	guardsIt := func(webhook *object) bool {
		return webhook.isWebhook() && webhook.guards(func(group, _ string) bool { return group == o.kind.Group })
	}
	return guardsIt(need) || need.isWorkload() && slices.ContainsFunc(d.objects, func(webhook *object) bool { return guardsIt(webhook) && d.serves(need, webhook) })
}

// grants reports whether an object is a binding of a workload's service account.
func (d orderer) grants(binding, workload *object) bool {
	account := id{"ServiceAccount", cmp.Or(workload.GetNamespace(), d.home), cmp.Or(workload.text(append(slices.Clip(podspec.Path(workload.kind)), "serviceAccountName")...), "default")}
	return slices.ContainsFunc(mapsAt(binding.Object, "subjects"), func(subject map[string]any) bool {
		namespace := cmp.Or(stringAt(subject, "namespace"), binding.GetNamespace(), d.home)
		return account == id{stringAt(subject, "kind"), namespace, stringAt(subject, "name")} || account.namespace == "" && account.name == stringAt(subject, "name")
	})
}

// backendResources are what the backend of a webhook needs in order to start.
var backendResources = sets.New("*", "*/*", "pods", "deployments", "replicasets", "statefulsets", "daemonsets", "services", "secrets", "configmaps", "serviceaccounts")

func (o *object) isWebhook() bool {
	return o.is("ValidatingWebhookConfiguration.admissionregistration.k8s.io", "MutatingWebhookConfiguration.admissionregistration.k8s.io")
}

// guards reports whether a webhook refuses some resource while its backend is down. Other webhooks
// need not wait, and must not: some backends do not start until their configuration exists.
func (o *object) guards(matches func(group, resource string) bool) bool {
	var config registrationv1.ValidatingWebhookConfiguration
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &config) // The API server reports a malformed object later.
	for _, webhook := range config.Webhooks {
		for _, rule := range webhook.Rules {
			for _, group := range rule.APIGroups {
				custom := group != "*" && !kube.BuiltinGroup(group)
				if ptr.Deref(webhook.FailurePolicy, "") != registrationv1.Ignore && slices.ContainsFunc(rule.Resources, func(resource string) bool {
					return custom && matches(group, "") || !custom && matches(group, resource)
				}) {
					return true
				}
			}
		}
	}
	return false
}

// serves reports whether a Service or a workload is the backend of a webhook. If no packed
// Service selects the backend's pods, every workload of the apps group counts.
func (d orderer) serves(backend, webhook *object) bool {
	known := false
	for _, hook := range mapsAt(webhook.Object, "webhooks") {
		for _, service := range d.objects {
			namespace := cmp.Or(service.GetNamespace(), d.home)
			if !service.is("Service") || service.GetName() != stringAt(hook, "clientConfig", "service", "name") ||
				namespace != "" && namespace != stringAt(hook, "clientConfig", "service", "namespace") {
				continue
			}
			selector, _, _ := unstructured.NestedStringMap(service.Object, "spec", "selector")
			known = known || len(selector) > 0
			if backend == service || len(selector) > 0 && backend.GetNamespace() == service.GetNamespace() && labels.SelectorFromSet(selector).Matches(labels.Set(pdb.PodLabels(&backend.Unstructured))) {
				return true
			}
		}
	}
	return !known && backend.kind.Group == appsv1.GroupName
}
