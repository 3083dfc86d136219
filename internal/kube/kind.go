// Package kube identifies kinds and objects, for code that imports no informer or client.
package kube

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Key identifies an object, whatever its API version. It converts to and from store.Key.
type Key struct {
	Kind      schema.GroupKind
	Namespace string
	Name      string
}

// Kind is a kind at one served version. It converts to and from watch.Kind, which describes the fields.
type Kind struct {
	schema.GroupVersionKind
	Resource      string
	Namespaced    bool
	Replicas      []string
	CRD           string
	Generation    int64
	Annotations   map[string]string
	HasConditions bool
	HasState      bool
	Deprecation   string
	UID           types.UID
}

// GroupVersionResource returns what a dynamic client needs to reach the kind.
func (k Kind) GroupVersionResource() schema.GroupVersionResource {
	return k.GroupVersion().WithResource(k.Resource)
}

// StateFields are the fields of a status that, by convention, give an object's state in one word.
var StateFields = []string{"phase", "state", "status"}

// IsSecret reports whether an object, which may be nil, is a Secret.
func IsSecret(obj *unstructured.Unstructured) bool {
	return obj != nil && obj.GetKind() == "Secret" && obj.GetAPIVersion() == "v1"
}

// Timestamp returns a time as a status stores it. It rounds up to a second, so that no wait is cut short.
func Timestamp(t time.Time) *metav1.Time {
	return new(metav1.NewTime(t.Add(time.Second - 1)).Rfc3339Copy())
}

// smithEnabled is the opt-in annotation of atlassian/smith.
const smithEnabled = "smith.atlassian.com/SupportEnabled"

// BuiltinGroup reports whether an API group is one of Kubernetes' own, whose kinds need no opt-in. It
// goes by the name, since discovery may list a custom kind before its CRD has been seen.
func BuiltinGroup(group string) bool { return builtinGroups[group] }

var builtinGroups = func() map[string]bool {
	groups := map[string]bool{"apiextensions.k8s.io": true, "apiregistration.k8s.io": true}
	for _, gv := range scheme.Scheme.PrioritizedVersionsAllGroups() {
		groups[gv.Group] = true
	}
	return groups
}()

// OptedIn reports whether a CRD is opted in. Sheaf's annotation, where present,
// overrules smith's. Bundles need no opt-in.
func OptedIn(crd string, annotations map[string]string) bool {
	value, set := annotations[v1.AnnotationEnabled]
	if !set {
		value = annotations[smithEnabled]
	}
	return value == "true" || crd == "bundles."+v1.GroupVersion.Group
}

// Permanent reports whether a kind is a stable part of Kubernetes. No upgrade removes
// such a kind, so its objects exist even while discovery omits it.
func Permanent(kind schema.GroupKind) bool {
	return scheme.Scheme.Recognizes(kind.WithVersion("v1")) || kind.Group == "apiextensions.k8s.io" || kind.Group == "apiregistration.k8s.io"
}
