// Package access decides which objects a Bundle may read and write.
package access

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Allowed are the built-in resources that any Bundle may manage in its own
// namespace. The edit role may write each of them, so a Bundle gives its author no new permissions.
var Allowed = sets.New(
	schema.GroupResource{Resource: "configmaps"},
	schema.GroupResource{Resource: "persistentvolumeclaims"},
	schema.GroupResource{Resource: "pods"},
	schema.GroupResource{Resource: "replicationcontrollers"},
	schema.GroupResource{Resource: "secrets"},
	schema.GroupResource{Resource: "serviceaccounts"},
	schema.GroupResource{Resource: "services"},
	schema.GroupResource{Group: "apps", Resource: "daemonsets"},
	schema.GroupResource{Group: "apps", Resource: "deployments"},
	schema.GroupResource{Group: "apps", Resource: "replicasets"},
	schema.GroupResource{Group: "apps", Resource: "statefulsets"},
	schema.GroupResource{Group: "autoscaling", Resource: "horizontalpodautoscalers"},
	schema.GroupResource{Group: "batch", Resource: "cronjobs"},
	schema.GroupResource{Group: "batch", Resource: "jobs"},
	schema.GroupResource{Group: "networking.k8s.io", Resource: "ingresses"},
	schema.GroupResource{Group: "networking.k8s.io", Resource: "networkpolicies"},
	schema.GroupResource{Group: "policy", Resource: "poddisruptionbudgets"},
)

// Confine returns an error verdict for an object that a Bundle in namespace home
// may not manage without a service account, and the zero verdict for any other.
func Confine(home string, kind kube.Kind, namespace string) verdict.Verdict {
	const fix = "set spec.serviceAccountName to an account that may manage it"
	switch {
	case !kind.Namespaced:
		return verdict.Error(v1.ReasonForbidden, "%s is cluster-scoped, and a Bundle reaches only its own namespace; %s", kind.Kind, fix)
	case namespace != home:
		return verdict.Error(v1.ReasonForbidden, "it is in namespace %s, and a Bundle reaches only its own; %s", namespace, fix)
	case kind.CRD == "" && !Allowed.Has(kind.GroupVersionResource().GroupResource()):
		return verdict.Error(v1.ReasonForbidden, "%s is not among the built-in kinds that any Bundle may manage; %s", kind.Kind, fix)
	}
	return verdict.Verdict{}
}
