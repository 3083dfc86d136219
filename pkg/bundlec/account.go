package bundlec

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
)

// assume makes the pass act as the Bundle's service account, if it has one.
func (p *pass) assume() (err error) {
	if name := cmp.Or(p.bundle.Spec.ServiceAccountName, p.options.DefaultServiceAccount); name != "" {
		p.account, err = p.accounts.As(types.NamespacedName{Namespace: p.bundle.Namespace, Name: name})
	}
	return err
}

func (p *pass) accountSource() store.Source {
	return store.Source{Kind: corev1.SchemeGroupVersion.WithKind("ServiceAccount"), Namespace: p.account.Namespace, Name: p.account.Name}
}

// checkAccount says why the account cannot be used, if it cannot. The server
// would let Sheaf impersonate one that is gone, with the roles it left behind.
// The error is store.ErrUnknown or nil.
func (p *pass) checkAccount() (v verdict.Verdict, gone bool, err error) {
	if p.account == nil {
		return v, false, nil
	}
	switch account, err := p.store.Get(p.accountSource(), p.account.Namespace, p.account.Name); {
	case errors.Is(err, store.ErrUnknown):
		return v, false, err
	case err != nil:
		return verdict.Blocked(v1.ReasonWatchFailed, "cannot watch service account %s: %v", p.account.Name, err), false, nil
	case account == nil:
		return verdict.Error(v1.ReasonForbidden, "service account %s does not exist; create it, or name another in spec.serviceAccountName", p.account.Name), true, nil
	}
	return v, false, nil
}

// authorize checks that the account may read what the pass is about to take
// from the cache: the target or, if list is set, all of its kind in its
// namespace. The error is store.ErrUnknown or nil.
func (p *pass) authorize(ctx context.Context, t target, list bool) (verdict.Verdict, error) {
	if v, _, err := p.checkAccount(); p.account == nil || !v.IsZero() || err != nil {
		return v, err
	}
	verb, name := "get", t.key.Name
	if list {
		verb, name = "list", ""
	}
	resource := t.kind.GroupVersionResource().GroupResource()
	v, _ := p.request(ctx, t, "authorize", func(ctx context.Context, _ dynamic.ResourceInterface) error {
		allowed, err := p.account.MayRead(ctx, resource, t.key.Namespace, name)
		if err == nil && !allowed {
			where := "at the cluster scope"
			if t.key.Namespace != "" {
				where = "in namespace " + t.key.Namespace
			}
			err = apierrors.NewForbidden(resource, name, fmt.Errorf("service account %s may not %s it %s; bind it to a role that allows that", p.account.Name, verb, where))
		}
		return err
	})
	return v, nil
}

// maySee reports whether the Bundle may read another object of the target's
// kind, one that it does not declare. A review that fails counts as no.
func (p *pass) maySee(ctx context.Context, t target, name types.NamespacedName) bool {
	if p.account == nil {
		return name.Namespace == p.bundle.Namespace
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	allowed, err := p.account.MayRead(ctx, t.kind.GroupVersionResource().GroupResource(), name.Namespace, name.Name)
	return allowed && err == nil
}

// clientFor never falls back to the controller's own rights.
func (p *pass) clientFor(t target) dynamic.ResourceInterface {
	objects := p.objects
	if p.account != nil && !t.bookkeeping {
		objects = p.account.Objects
	}
	return objects.Resource(t.kind.GroupVersionResource()).Namespace(t.key.Namespace)
}
