// Package owners follows owner references upwards, to find out what the garbage collector would delete with an object.
package owners

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/kube/paged"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	// remembered is how many owners a Cache holds.
	remembered = 16384
	pageSize   = 500
)

// Cache remembers the owners of the objects that have been read. It is safe for concurrent use.
type Cache struct{ known *lru.Cache }

// NewCache returns an empty Cache.
func NewCache() Cache { return Cache{lru.New(remembered)} }

// node is what is known of one owner.
type node struct {
	owners     []metav1.OwnerReference
	unreadable bool
}

// Ancestors are the owners of an object, their owners, and so on.
type Ancestors struct {
	uids sets.Set[types.UID]
	// hidden has the domain of the API group of each ancestor whose own owners could not be read.
	hidden sets.Set[string]
}

// Include reports whether an object of an API group is among the ancestors. Operators put kinds of their own
// between an object and its pods or claims, and Sheaf may have no permission for those. An ancestor that
// cannot be read therefore counts as owned by every object whose group has the same domain.
func (a Ancestors) Include(uid types.UID, group string) bool {
	return a.uids.Has(uid) || a.hidden.Has(domain(group))
}

func domain(group string) string {
	parts := strings.Split(group, ".")
	return strings.Join(parts[max(len(parts)-2, 0):], ".")
}

// Ancestors reads the ancestors of an object that is in a namespace and has these owner references.
func (c Cache) Ancestors(ctx context.Context, reader client.Reader, namespace string, refs []metav1.OwnerReference) (Ancestors, error) {
	found := Ancestors{sets.New[types.UID](), sets.New[string]()}
	for queue := slices.Clone(refs); len(queue) > 0; queue = queue[1:] {
		ref := queue[0]
		if found.uids.Has(ref.UID) {
			continue
		}
		found.uids.Insert(ref.UID)
		n, err := c.read(ctx, reader, namespace, ref)
		if err != nil {
			return found, err
		}
		if n.unreadable {
			found.hidden.Insert(domain(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group))
		}
		queue = append(queue, n.owners...)
	}
	return found, nil
}

// key identifies an owner or, with no UID, all of its kind in a namespace.
type key struct {
	kind      schema.GroupVersionKind
	namespace string
	uid       types.UID
}

// read lists the owner's kind, so that one request serves the owners of many objects.
func (c Cache) read(ctx context.Context, reader client.Reader, namespace string, ref metav1.OwnerReference) (n node, _ error) {
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	for _, uid := range []types.UID{ref.UID, ""} {
		if known, ok := c.known.Get(key{kind, namespace, uid}); ok {
			return known.(node), nil
		}
	}
	empty := &metav1.PartialObjectMetadataList{}
	empty.SetGroupVersionKind(kind)
	err := paged.Each(ctx, reader, empty, pageSize, func(obj *metav1.PartialObjectMetadata) {
		c.known.Add(key{kind, namespace, obj.UID}, node{owners: obj.OwnerReferences})
		if obj.UID == ref.UID {
			n.owners = obj.OwnerReferences
		}
	}, client.InNamespace(namespace))
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err) || meta.IsNoMatchError(err) {
		n.unreadable, ref.UID = true, ""
	} else if err != nil {
		return n, err
	}
	c.known.Add(key{kind, namespace, ref.UID}, n)
	return n, nil
}

// OfClaim returns the owners whose deletion would also delete a PersistentVolumeClaim. Pods and Bundles do not count: an
// ephemeral volume's claim belongs to its pod, and a Bundle owns a claim only if its deletion policy is Delete.
func OfClaim(claim metav1.Object) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(claim.GetOwnerReferences()), func(ref metav1.OwnerReference) bool {
		return ref.APIVersion == "v1" && ref.Kind == "Pod" || ref.APIVersion == v1.GroupVersion.String() && ref.Kind == v1.BundleKind.Kind
	})
}
