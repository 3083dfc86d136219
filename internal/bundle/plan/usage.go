package plan

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/kube/podspec"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Usage says what still needs an object. Its zero value means that nothing does.
type Usage struct {
	// User completes the sentence "it is kept, because", as in "Deployment web uses it".
	User string
	// Declared says that the user is in the spec, so that waiting cannot help.
	Declared bool
	// Failure is set if the users could not be found out.
	Failure verdict.Verdict
}

// unlessInUse deletes an object that nothing needs. A deleted Bundle waits for no user: it leaves a
// Namespace or CRD that is in use, and deletes any other object.
func (f RemovalFacts) unlessInUse(live *unstructured.Unstructured, why string) Removal {
	const override = "annotate the object " + v1.AnnotationPruneInUse + "=true"
	deleting := f.Bundle.DeletionTimestamp != nil
	protected := inventory.DeletesContents(f.Key.Kind) || !deleting && (podspec.CanBeNamed(f.Key.Kind) || !kube.BuiltinGroup(f.Key.Kind.Group))
	switch {
	case !protected, live.GetAnnotations()[v1.AnnotationPruneInUse] == "true":
		return f.act(Delete, why)
	case f.Usage == nil:
		return f.need(FactUsage)
	case !f.Usage.Failure.IsZero():
		unknown := f.Usage.Failure
		unknown.Message = "it is kept until its users are known: " + unknown.Message
		return f.wait(unknown)
	case f.Usage.User == "":
		return f.act(Delete, why)
	case deleting:
		return f.leave(live, f.Usage.User)
	case f.Usage.Declared:
		return f.wait(verdict.Error(v1.ReasonInUse, "it is no longer declared, but %s; declare it again, or change that user. To delete it anyway, %s", f.Usage.User, override))
	}
	kept := verdict.Deleting("it is kept, because %s; to delete it anyway, %s", f.Usage.User, override)
	kept.Reason = v1.ReasonInUse
	return f.wait(kept)
}

// beingDeleted says what a terminating object waits for. A pod blocks the deletion of its claim even after the pod has finished.
func (f RemovalFacts) beingDeleted(live *unstructured.Unstructured) Removal {
	text := inventory.DescribeDeletion(live)
	switch {
	case f.Key.Kind != claimKind:
	case f.Usage == nil:
		return f.need(FactUsage)
	case f.Usage.User != "":
		text += ", because " + f.Usage.User + "; delete that pod"
	}
	return f.wait(verdict.Deleting("%s", text))
}

// DeclaredUsers returns, for each object that a declared pod template needs, the first resource with such a template.
func (p *Plan) DeclaredUsers() map[kube.Key]*Resource {
	users := map[kube.Key]*Resource{}
	for _, r := range slices.Backward(p.Resources) {
		for use := range podspec.Needs(r.Kind.GroupKind(), r.template) {
			users[UseKey(cmp.Or(r.Namespace, p.Bundle.Namespace), use)] = r
		}
	}
	return users
}

// UseKey identifies what an object in a namespace uses.
func UseKey(namespace string, use podspec.Use) kube.Key {
	if use.Kind == "PersistentVolume" {
		namespace = ""
	}
	return kube.Key{Kind: schema.GroupKind{Kind: use.Kind}, Namespace: namespace, Name: use.Name}
}

// BundleIn describes how deleting an object would harm another Bundle, or returns "". The other Bundle may refer
// to the object or, if that is a Namespace or CRD, have something in it. id must know the CRD's kind.
func BundleIn(object kube.Key, other *v1.Bundle, id inventory.Identity) string {
	id.Namespace = other.Namespace
	if object == inventory.NamespaceKey(other.Namespace) {
		return fmt.Sprintf("it holds Bundle %s/%s", other.Namespace, other.Name)
	}
	for r := range inventory.Objects(other.Status) {
		switch {
		case r.External && id.Key(r) == object:
			return fmt.Sprintf("Bundle %s/%s refers to it", other.Namespace, other.Name)
		// An object that is being created has no UID in the status yet.
		case r.UID == "" && (r.External || r.State != v1.StateInProgress):
		case id.Contains(object, r):
			return fmt.Sprintf("it holds %s %s of Bundle %s/%s", r.Kind, r.ObjectName, other.Namespace, other.Name)
		}
	}
	return ""
}
