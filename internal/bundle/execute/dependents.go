package execute

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/kube/owners"
)

// usedKinds are the kinds that a pod can name, and that an operator may create for its object.
var usedKinds = []schema.GroupVersionKind{secretKind, corev1.SchemeGroupVersion.WithKind("ConfigMap"), corev1.SchemeGroupVersion.WithKind("ServiceAccount"), claimKind}

// dependent is an object that the garbage collector deletes with its owners.
type dependent struct {
	key    kube.Key
	owners []metav1.OwnerReference
}

// ownedClaim names a claim that would be deleted with an object.
func (s *survey) ownedClaim(ctx context.Context, t Target, live *unstructured.Unstructured) (found plan.Usage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.Requests.Do(ctx, t, "claims", func(ctx context.Context) error {
		claims, err := s.ownedBy(ctx, claimKind, t.Key, live.GetUID())
		if len(claims) > 0 {
			found.User = claims[0].Name
		}
		return err
	})
	if err != nil {
		return plan.Usage{Failure: verdictOf(err)}
	}
	return found
}

// userOfDependents finds a user of something that would be deleted with an object. A user that would be deleted too does not count.
func (s *survey) userOfDependents(ctx context.Context, owner kube.Key, uid types.UID) (plan.Usage, error) {
	if owner.Namespace == "" {
		return plan.Usage{}, nil
	}
	stays := func(u user) (bool, error) {
		ancestors, err := s.ancestors(ctx, owner.Namespace, u.owners)
		return !ancestors.Include(uid, owner.Kind.Group), err
	}
	for _, kind := range usedKinds {
		keys, err := s.ownedBy(ctx, kind, owner, uid)
		if err != nil {
			return plan.Usage{}, err
		}
		for _, key := range keys {
			what := fmt.Sprintf("its %s %s", key.Kind.Kind, key.Name)
			if usage := s.ownUser(key, what, uid); usage.User != "" {
				return usage, nil
			}
			if usage, err := s.listedUser(ctx, key, what, stays); usage.User != "" || err != nil {
				return usage, err
			}
		}
	}
	return plan.Usage{}, nil
}

// ownedBy returns the objects of a kind that an object owns, directly or not.
func (s *survey) ownedBy(ctx context.Context, kind schema.GroupVersionKind, owner kube.Key, uid types.UID) (owned []kube.Key, _ error) {
	all := kube.Key{Kind: kind.GroupKind(), Namespace: owner.Namespace}
	if s.dependents[all] == nil {
		found := []dependent{}
		err := s.eachMetadata(ctx, kind, func(obj metav1.Object) {
			d := dependent{kube.Key{Kind: all.Kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}, obj.GetOwnerReferences()}
			if kind == claimKind {
				d.owners = owners.OfClaim(obj)
			}
			if len(d.owners) > 0 {
				found = append(found, d)
			}
		}, client.InNamespace(all.Namespace))
		if err != nil {
			return nil, err
		}
		s.dependents[all] = found
	}
	for _, d := range s.dependents[all] {
		ancestors, err := s.ancestors(ctx, d.key.Namespace, d.owners)
		if err != nil {
			return nil, err
		}
		if ancestors.Include(uid, owner.Kind.Group) {
			owned = append(owned, d.key)
		}
	}
	return owned, nil
}

func (s *survey) ancestors(ctx context.Context, namespace string, refs []metav1.OwnerReference) (owners.Ancestors, error) {
	if s.owners == nil {
		s.owners = new(owners.NewCache())
	}
	return s.owners.Ancestors(ctx, s.Reader, namespace, refs)
}
