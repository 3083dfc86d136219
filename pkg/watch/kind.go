package watch

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"sheaf.dev/sheaf/internal/kube"
)

// Errors of Resolve. Test for them with errors.Is.
var (
	// ErrKindNotFound means that the kind is unknown, or that its CRD is being deleted.
	// The answer comes from a cache, so it does not prove that the kind's objects are gone.
	ErrKindNotFound = errors.New("kind not found")
	// ErrKindNotServed means that the kind exists, but is not served at that version, or not yet.
	ErrKindNotServed = errors.New("kind not served")
	// ErrKindNotEnabled means that the kind's CRD is not opted in.
	ErrKindNotEnabled = errors.New("kind not enabled")
)

// kindError is one of those errors, with a message for the user.
type kindError struct {
	cause   error
	message string
}

func (e kindError) Error() string { return e.message }
func (e kindError) Unwrap() error { return e.cause }

func kindErrorf(cause error, format string, args ...any) error {
	return kindError{cause, fmt.Sprintf(format, args...)}
}

// Kind is a kind at one served version.
type Kind struct {
	schema.GroupVersionKind
	// Resource is the plural name in the kind's URLs.
	Resource   string
	Namespaced bool
	// Replicas is the path to the field that the scale subresource sets, if there is one. Do not change it.
	Replicas []string

	// CRD is the name of the kind's CustomResourceDefinition. It and the fields
	// below are empty for a built-in kind.
	CRD string
	// Generation is the CRD's, and so changes with its schema.
	Generation int64
	// Annotations are the CRD's. Do not change them.
	Annotations map[string]string
	// HasConditions says that the version's schema names status.conditions, or has a status subresource with room for them.
	HasConditions bool
	// HasState says that it names a phase or a state in the status that is a string, or a flag "ready".
	HasState bool
	// Deprecation is the server's warning about this version, if the CRD says that it is deprecated.
	Deprecation string
	// UID is the UID of the CRD.
	UID types.UID
}

// GroupVersionResource returns what a dynamic client needs to reach the kind.
func (k Kind) GroupVersionResource() schema.GroupVersionResource {
	return k.GroupVersion().WithResource(k.Resource)
}

// sameStorage reports whether an informer of k can also be used for other.
func (k Kind) sameStorage(other Kind) bool {
	return k.UID == other.UID && k.Namespaced == other.Namespaced && k.Resource == other.Resource
}

// Resolve looks a kind up, at the preferred version if gvk has none. With an
// error other than ErrKindNotFound, the result still has its Resource, scope and CRD.
//
// It answers from memory, except that a miss in a built-in group asks the
// server again, at most once a minute. After such a miss the Manager also asks
// whenever it reconnects, as it does after an upgrade of the server.
func (m *Manager) Resolve(gvk schema.GroupVersionKind) (Kind, error) {
	kind, err := m.lookup(gvk)
	if err != nil && kind.CRD == "" && kube.BuiltinGroup(gvk.Group) {
		m.catalog.builtins.missed.Store(true)
		m.catalog.builtins.refresh()
		return m.lookup(gvk)
	}
	return kind, err
}

func (m *Manager) lookup(gvk schema.GroupVersionKind) (Kind, error) {
	if kube.BuiltinGroup(gvk.Group) {
		// A CRD can name a built-in kind, but never replaces it.
		if kind, err := m.catalog.builtins.lookup(gvk); !errors.Is(err, ErrKindNotFound) || m.crdFor(gvk.GroupKind()) == nil {
			return kind, err
		}
	}
	crd := m.crdFor(gvk.GroupKind())
	if crd == nil {
		return Kind{}, kindErrorf(ErrKindNotFound, "no CustomResourceDefinition defines %s", gvk.GroupKind())
	}
	kind, err := customKind(crd, gvk)
	if err == nil && !m.options.Enabled(crd.Name, crd.Annotations) {
		err = kindErrorf(ErrKindNotEnabled, "CustomResourceDefinition %s is not opted in", crd.Name)
	}
	return kind, err
}
