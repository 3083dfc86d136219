package bundlec

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"sheaf.dev/sheaf/internal/bundle/access"
	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
)

// account is the service account that a Bundle acts as.
type account struct{ *access.Account }

// accountOf returns nil if the Bundle has none.
func (c *controller) accountOf(b *v1.Bundle) (*account, error) {
	name := cmp.Or(b.Spec.ServiceAccountName, c.options.DefaultServiceAccount)
	if name == "" {
		return nil, nil
	}
	a, err := c.accounts.As(types.NamespacedName{Namespace: b.Namespace, Name: name})
	return &account{a}, err
}

func (a *account) source() store.Source {
	return store.Source{Kind: corev1.SchemeGroupVersion.WithKind("ServiceAccount"), Namespace: a.Namespace, Name: a.Name}
}

// checkExists is needed because the server lets Sheaf impersonate a deleted account, with the roles that it left behind.
func (a *account) checkExists(s *store.Store) error {
	switch found, err := s.Get(a.source(), a.Namespace, a.Name); {
	case errors.Is(err, store.ErrUnknown):
		return err
	case err != nil:
		return execute.Refusal{Verdict: verdict.Blocked(v1.ReasonWatchFailed, "cannot watch service account %s: %v", a.Name, err)}
	case found == nil:
		return execute.NoAccount{Refusal: execute.Refusal{Verdict: verdict.Error(v1.ReasonForbidden,
			"service account %s does not exist; create it, or name another in spec.serviceAccountName", a.Name)}}
	}
	return nil
}

// checkRead asks whether the account may get the target or, if that has no name, list its kind.
func (a *account) checkRead(ctx context.Context, t execute.Target) error {
	resource := t.Kind.GroupVersionResource().GroupResource()
	allowed, err := a.MayRead(ctx, resource, t.Key.Namespace, t.Key.Name)
	if err != nil || allowed {
		return err
	}
	verb, where := "get", "in namespace "+t.Key.Namespace
	if t.Key.Name == "" {
		verb = "list"
	}
	if t.Key.Namespace == "" {
		where = "at the cluster scope"
	}
	return apierrors.NewForbidden(resource, t.Key.Name, fmt.Errorf("service account %s may not %s it %s; bind it to a role that allows that", a.Name, verb, where))
}
