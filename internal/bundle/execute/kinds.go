package execute

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"

	"sheaf.dev/sheaf/internal/bundle/access"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/bundle/suggest"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/watch"
)

// Target is where a record's object is served.
type Target struct {
	// Resource is the name of the Bundle's resource.
	Resource string
	Key      kube.Key
	Kind     kube.Kind
	// Unreachable says why Sheaf may not touch the object, if it may not.
	Unreachable verdict.Verdict
	// KindMissing says that the kind is unknown, or that its CRD is being deleted.
	KindMissing bool
	// External says that the object is only read.
	External bool
	// Marker says that the object is Sheaf's own, so the Bundle's service account is not used for it.
	Marker bool
}

// Kinds holds the result of resolving each kind once, so that a kind cannot change in the middle of a pass.
type Kinds struct {
	inventory.Identity
	bundle *v1.Bundle
	// confined says that the Bundle has no service account.
	confined bool
	kinds    map[schema.GroupVersionKind]kube.Kind
	errs     map[schema.GroupVersionKind]error
}

// ResolveKinds looks up each of the kinds. resolve answers as watch.Manager.Resolve does.
func ResolveKinds(b *v1.Bundle, confined bool, kinds sets.Set[schema.GroupVersionKind], resolve func(schema.GroupVersionKind) (watch.Kind, error)) *Kinds {
	k := &Kinds{inventory.NewIdentity(b.Namespace), b, confined, map[schema.GroupVersionKind]kube.Kind{}, map[schema.GroupVersionKind]error{}}
	for declared := range kinds {
		for _, gvk := range []schema.GroupVersionKind{declared, declared.GroupKind().WithVersion("")} {
			if _, known := k.kinds[gvk]; !known {
				kind, err := resolve(gvk)
				k.kinds[gvk], k.errs[gvk] = kube.Kind(kind), err
				k.Learn(kube.Kind(kind))
			}
		}
	}
	return k
}

// Locate finds a record's object at the record's API version.
func (k *Kinds) Locate(r v1.ResourceStatus) Target { return k.locate(r, inventory.KindOf(r)) }

// LocateAnyVersion is Locate for a removal, which can use any served version.
func (k *Kinds) LocateAnyVersion(r v1.ResourceStatus) Target {
	gvk := inventory.KindOf(r)
	if errors.Is(k.errs[gvk], watch.ErrKindNotServed) {
		gvk.Version = ""
	}
	return k.locate(r, gvk)
}

func (k *Kinds) locate(r v1.ResourceStatus, gvk schema.GroupVersionKind) Target {
	err := k.errs[gvk]
	t := Target{Resource: r.Name, Key: k.Key(r), Kind: k.kinds[gvk], External: r.External, KindMissing: errors.Is(err, watch.ErrKindNotFound)}
	switch {
	case gvk.GroupKind() == v1.PodMoveKind.GroupKind():
		t.Unreachable = verdict.Error(v1.ReasonForbidden, "only Sheaf makes PodMoves, so a Bundle cannot have one")
	case errors.Is(err, watch.ErrKindNotEnabled):
		t.Unreachable = verdict.Blocked(v1.ReasonKindNotEnabled, "%v; run \"sheaf enable %s\", which annotates it %s=true and grants the rights", err, t.Kind.CRD, v1.AnnotationEnabled)
	case errors.Is(err, watch.ErrKindNotServed):
		t.Unreachable = verdict.Blocked(v1.ReasonKindNotFound, "%v; declare an apiVersion that is served", err)
		if plan.IsRollback(k.bundle) {
			t.Unreachable.Message += ", in a new spec, since a revision cannot change"
		}
	case err != nil && kube.BuiltinGroup(gvk.Group):
		t.Unreachable = verdict.Blocked(v1.ReasonKindNotFound, "%v; %s", err, adviceOnBuiltin(gvk))
	case err != nil:
		t.Unreachable = verdict.Blocked(v1.ReasonKindNotFound, "%v; install it, or correct the apiVersion and kind", err)
	case k.confined:
		t.Unreachable = access.Confine(k.Namespace, t.Kind, t.Key.Namespace)
	}
	return t
}

// Marker locates the Bundle's marker, and reports whether a Bundle with this inventory needs it.
//
// An object outside the Bundle's namespace cannot have an owner reference, so it
// cannot show that the Bundle was deleted with --cascade=orphan. The marker, an
// empty ConfigMap that the Bundle owns, shows it for all such objects.
func (k *Kinds) Marker(s v1.BundleStatus) (t Target, needed bool) {
	return ownObject(k.Namespace, "ConfigMap", "configmaps", inventory.MarkerName(k.bundle)), !k.confined && inventory.HasObject(s, func(r v1.ResourceStatus) bool {
		return !r.External && k.Key(r).Namespace != k.Namespace
	})
}

// ownObject locates an object of the core group that Sheaf keeps for itself in the Bundle's namespace.
func ownObject(namespace, kindName, resource, name string) Target {
	kind := kube.Kind{GroupVersionKind: corev1.SchemeGroupVersion.WithKind(kindName), Resource: resource, Namespaced: true}
	return Target{Key: kube.Key{Kind: kind.GroupKind(), Namespace: namespace, Name: name}, Kind: kind, Marker: true}
}

// OwnSecret locates a Secret that Sheaf keeps for itself in the Bundle's namespace.
func OwnSecret(b *v1.Bundle, name string) Target {
	return ownObject(b.Namespace, "Secret", "secrets", name)
}

// adviceOnBuiltin explains a missing kind of a built-in group, which nobody can install.
func adviceOnBuiltin(gvk schema.GroupVersionKind) string {
	for _, version := range scheme.Scheme.PrioritizedVersionsAllGroups() {
		if version.Version == "v1" && version.Group != gvk.Group && scheme.Scheme.Recognizes(version.WithKind(gvk.Kind)) {
			return fmt.Sprintf("Kubernetes has this kind in %s, so declare that apiVersion", version)
		}
	}
	types := scheme.Scheme.KnownTypes(gvk.GroupVersion())
	if hint := suggest.Near(gvk.Kind, maps.Keys(types)); hint != "" && types[gvk.Kind] == nil {
		return "correct the kind" + hint
	}
	return "correct the apiVersion and kind, since this version of Kubernetes has removed it or does not have it yet"
}

// FromExtensionServer reports whether an extension API server, available or not, serves a kind that no CRD defines.
func FromExtensionServer(server discovery.ServerResourcesInterface, gvk schema.GroupVersionKind) bool {
	list, err := server.ServerResourcesForGroupVersion(gvk.GroupVersion().String())
	return apierrors.IsServiceUnavailable(err) ||
		err == nil && slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Kind == gvk.Kind })
}
