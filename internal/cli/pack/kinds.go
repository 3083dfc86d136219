package pack

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sheaf.dev/sheaf/internal/cli/roles"
)

// uses reports whether an object of a CRD's kind is packed.
func (p *packer) uses(crd *object) bool {
	return slices.ContainsFunc(p.objects, func(o *object) bool { return o.kind == crd.defines() })
}

// optsIn reports whether an object is a CRD that is to be enabled.
func (p *packer) optsIn(o *object) bool {
	return o.isCRD() && (p.CRDs == Separate || (p.ServiceAccount != "" || p.ForEditors) && p.uses(o))
}

func (o *object) definesNamespaced() bool { return o.isCRD() && o.text("spec", "scope") != "Cluster" }

// checkKinds refuses to give the controller a packed kind unless the editors, who could use it through any Bundle, get it too.
func (p *packer) checkKinds() error {
	at := slices.IndexFunc(p.objects, func(o *object) bool { return o.definesNamespaced() && p.uses(o) })
	if at < 0 || p.ServiceAccount != "" || p.ForEditors {
		return nil
	}
	crd := p.objects[at]
	return fmt.Errorf("%s: the Bundle uses the packed kind %s, and a Bundle with no service account can do that only if every editor can; "+
		"choose --for-editors, which adds the packed kinds to the edit role, or --service-account, which leaves them to Bundles with an account", crd.At(""), crd.defines())
}

// kindRoles returns the roles that enable the kind of a CRD.
func (p *packer) kindRoles(crd *object) []runtime.Object {
	kind := schema.GroupResource{Group: crd.defines().Group, Resource: crd.text("spec", "names", "plural")}
	if p.ForEditors && crd.definesNamespaced() {
		return []runtime.Object{roles.Editors(kind), roles.Packed(kind, roles.ForEditors)}
	}
	return []runtime.Object{roles.Packed(kind, roles.WatchOnly)}
}
