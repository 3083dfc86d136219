package pack

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"sheaf.dev/sheaf/internal/bundle/access"
	"sheaf.dev/sheaf/internal/kube"
)

// bundleNamespace returns the namespace of the Bundle and its account.
func (p *packer) bundleNamespace() string { return cmp.Or(p.BundleNamespace, p.Namespace) }

// beyondEdit says why the edit role of the objects' namespace is not enough for an object, or returns "".
func (o *object) beyondEdit() string {
	switch {
	case o.clusterScoped:
		return "is cluster-scoped"
	case o.GetNamespace() != "":
		return "is in another namespace, " + o.GetNamespace()
	case o.kind.Group == rbacv1.GroupName:
		return "gives out permissions"
	case kube.BuiltinGroup(o.kind.Group) && !access.Allowed.Has(o.groupResource()):
		return "is not among the built-in kinds that any Bundle may manage"
	}
	return ""
}

// checkAccount refuses to put a privileged service account in a namespace whose editors would gain
// its permissions. They can change the Bundle, or run a pod as the account.
func (p *packer) checkAccount() error {
	beyond := slices.IndexFunc(p.objects, func(o *object) bool { return o.beyondEdit() != "" })
	switch {
	case p.ServiceAccount == "":
	case p.BundleNamespace == "" && beyond >= 0:
		o := p.objects[beyond]
		return fmt.Errorf("%s: %s %s %s, so the account needs more permissions than the edit role has, and every editor of the Bundle's namespace could use them "+
			"by changing the Bundle or by running a pod as the account; set --bundle-namespace to a namespace that only administrators edit, "+
			"which then holds the Bundle and its account while the objects stay in theirs", o.At(""), o.GetKind(), o.GetName(), o.beyondEdit())
	case p.BundleNamespace != "" && p.Namespace == "" && slices.ContainsFunc(p.objects, func(o *object) bool { return !o.clusterScoped }):
		return errors.New("the manifests name no namespace for their objects; name it with -n")
	}
	return nil
}

// namespaceInBundle returns an object's namespace as the Bundle declares it, which is "" for the Bundle's own.
func (p *packer) namespaceInBundle(o *object) string {
	if namespace := cmp.Or(o.GetNamespace(), p.Namespace); !o.clusterScoped && namespace != p.bundleNamespace() {
		return namespace
	}
	return ""
}

// isAccount reports whether a packed object is the Bundle's own service account.
func (p *packer) isAccount(o *object) bool {
	return o.is("ServiceAccount") && o.GetName() == p.ServiceAccount && p.namespaceInBundle(o) == ""
}
