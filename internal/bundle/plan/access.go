package plan

import (
	"cmp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Access returns the declared objects that the Bundle's service accounts may need in order
// to delete the others: the accounts, their bindings and roles, and the Namespaces of those.
func (p *Plan) Access(accounts []string, id inventory.Identity) sets.Set[kube.Key] {
	access, roles, bound := sets.New[kube.Key](), sets.New[kube.Key](), sets.New[kube.Key]()
	for _, r := range p.Resources {
		key := id.Key(r.Record())
		switch kind := key.Kind.String(); {
		case r.External() || len(accounts) == 0:
		case kind == "ServiceAccount" && r.Namespace == "" && slices.Contains(accounts, key.Name):
			access.Insert(key)
		case key.Kind.Group != rbacv1.GroupName:
		case strings.HasSuffix(key.Kind.Kind, "Role"):
			roles.Insert(key)
		default:
			var binding rbacv1.RoleBinding
			_ = runtime.DefaultUnstructuredConverter.FromUnstructured(r.template, &binding) // A malformed binding grants nothing.
			role := id.Key(v1.ResourceStatus{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: binding.RoleRef.Kind, Namespace: r.Namespace, ObjectName: binding.RoleRef.Name})
			bound.Insert(role)
			if slices.ContainsFunc(binding.Subjects, func(s rbacv1.Subject) bool { return p.includes(s, key.Namespace, accounts) }) {
				access.Insert(key, role)
			}
		}
	}
	// A role that the Bundle does not bind itself may be bound to its account by someone else.
	access = access.Union(roles.Difference(bound))
	for key := range access.Clone() {
		if key.Namespace != "" && key.Namespace != id.Namespace {
			access.Insert(inventory.NamespaceKey(key.Namespace))
		}
	}
	return access
}

// includes reports whether a subject of a binding in a namespace includes one of the accounts.
func (p *Plan) includes(s rbacv1.Subject, namespace string, accounts []string) bool {
	home := p.Bundle.Namespace
	switch s.Kind {
	case rbacv1.ServiceAccountKind:
		return cmp.Or(s.Namespace, namespace) == home && slices.Contains(accounts, s.Name) || strings.Contains(s.Name+s.Namespace, "!{")
	case rbacv1.UserKind:
		name, isAccount := strings.CutPrefix(s.Name, "system:serviceaccount:"+home+":")
		return isAccount && slices.Contains(accounts, name)
	}
	return slices.Contains([]string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + home}, s.Name)
}
