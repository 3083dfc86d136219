package execute

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/kube/owners"
	"sheaf.dev/sheaf/internal/kube/paged"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// pageSize bounds how many objects of a list are in memory at once.
const pageSize = 100

var (
	podKind    = corev1.SchemeGroupVersion.WithKind("Pod")
	claimKind  = corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim")
	secretKind = corev1.SchemeGroupVersion.WithKind("Secret")
	crdKind    = apiextv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")
)

// survey finds out what a deletion would affect. It keeps its answers, so that one list serves many objects.
type survey struct {
	*Executor
	// These are copies, since the entries change while the survey is in use. staying are the records that no removal deletes.
	records, staying []v1.ResourceStatus
	declaredUIDs     sets.Set[types.UID]
	// referenced are the objects of the spec.references.
	referenced sets.Set[kube.Key]

	// mu guards the answers, each of which is nil until it is asked for.
	mu       sync.Mutex
	declared map[kube.Key]*plan.Resource
	// own are the Bundle's live objects as users. listed are the other users, by their kind and namespace.
	own    users
	listed map[kube.Key]users
	// dependents are the objects that have owners, by kind and namespace.
	dependents map[kube.Key][]dependent
	owners     *owners.Cache
	// created are the names of the objects with the Bundle's label, by kind and namespace.
	created map[kube.Key]sets.Set[string]
	// crds are the names of the server's CRDs by group, and kinds are the kinds of those that have been read.
	crds  map[string]sets.Set[string]
	kinds map[string]schema.GroupKind
}

func (x *Executor) newSurvey() *survey {
	s := &survey{
		Executor: x, created: map[kube.Key]sets.Set[string]{}, listed: map[kube.Key]users{}, dependents: map[kube.Key][]dependent{},
		crds: map[string]sets.Set[string]{}, kinds: map[string]schema.GroupKind{},
	}
	if x.Plan.Bundle.DeletionTimestamp == nil && len(x.Inventory.Pruning)+len(x.Inventory.PDBs) > 0 {
		s.records, s.declaredUIDs = x.Inventory.Records(), x.Inventory.DeclaredUIDs()
		s.staying, s.referenced = slices.Clip(s.records[:len(x.Inventory.Resources)]), sets.New[kube.Key]()
		for _, r := range s.staying {
			if r.External {
				s.referenced.Insert(x.Kinds.Key(r))
			}
		}
	}
	return s
}

// poll calls find, which looks for a user that no watch reports. Finding one counts as a failed request, so the search is repeated with a backoff.
func (s *survey) poll(ctx context.Context, t Target, find func(context.Context) (plan.Usage, error)) plan.Usage {
	err := s.Requests.Do(ctx, t, "users", func(ctx context.Context) error {
		switch usage, err := find(ctx); {
		case usage.Declared:
			return Refusal{verdict.Error(v1.ReasonInUse, "%s", usage.User)}
		case usage.User != "":
			return Refusal{verdict.Blocked(v1.ReasonInUse, "%s", usage.User)}
		default:
			return err
		}
	})
	if err == nil {
		return plan.Usage{}
	}
	v := verdictOf(err)
	if v.Reason != v1.ReasonInUse {
		return plan.Usage{Failure: v}
	}
	return plan.Usage{User: v.Message, Declared: v.State == v1.StateError}
}

// each visits the objects of a kind, a page at a time.
func (s *survey) each(ctx context.Context, kind schema.GroupVersionKind, visit func(*unstructured.Unstructured), options ...client.ListOption) error {
	empty := &unstructured.UnstructuredList{}
	empty.SetGroupVersionKind(kind)
	return paged.Each(ctx, s.Reader, empty, pageSize, visit, options...)
}

// eachMetadata is like each, but reads only metadata. If the controller may not list the kind, it visits nothing. That is
// an error only for claims, since a deletion could then destroy data that nobody has seen.
func (s *survey) eachMetadata(ctx context.Context, kind schema.GroupVersionKind, visit func(metav1.Object), options ...client.ListOption) error {
	empty := &metav1.PartialObjectMetadataList{}
	empty.SetGroupVersionKind(kind)
	err := paged.Each(ctx, s.Reader, empty, pageSize, func(obj client.Object) { visit(obj) }, options...)
	if kind == claimKind {
		return err
	}
	return unlessForbidden(err)
}

func unlessForbidden(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}
