package bundlec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"sheaf.dev/sheaf/internal/bundle/access"
	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
)

// account is a service account that a Bundle acts as. Without an Account it stands
// for the controller's own rights, within what a Bundle with no service account may reach.
type account struct{ *access.Account }

// accountsOf returns the accounts to try for each object, in order. The last is that of the spec.
// A deleted Bundle first tries the last one that worked, because its spec may hold a typo.
func (c *controller) accountsOf(b *v1.Bundle, status v1.BundleStatus) (accounts []account, names []string, err error) {
	candidates := []string{cmp.Or(b.Spec.ServiceAccountName, c.options.DefaultServiceAccount)}
	if last := status.ServiceAccountName; b.DeletionTimestamp != nil && last != "" && last != candidates[0] {
		candidates = []string{last, candidates[0]}
	}
	accounts = make([]account, len(candidates))
	for i, name := range candidates {
		if name != "" && err == nil {
			accounts[i].Account, err = c.accounts.As(types.NamespacedName{Namespace: b.Namespace, Name: name})
			names = append(names, name)
		}
	}
	return accounts, names, err
}

// workingAccount returns the account to record in a status as the last that worked.
func workingAccount(s v1.BundleStatus, tried []string) string {
	records := inventory.Entries(s)
	refused := slices.ContainsFunc(records, func(r v1.ResourceStatus) bool { return r.Reason == v1.ReasonForbidden })
	wrote := slices.ContainsFunc(records, func(r v1.ResourceStatus) bool { return r.UID != "" && r.Reason != v1.ReasonForbidden })
	// An undeclared object that waits for its turn has not been tried with this account.
	if s.ServiceAccountName != "" && (refused || len(s.Pruning) > 0) || !wrote {
		return s.ServiceAccountName
	}
	return strings.Join(tried, "")
}

// Authorize stands guard over the cache, which the controller fills with its own rights.
func (l liveCluster) Authorize(ctx context.Context, t execute.Target) (err error) {
	for _, a := range l.identities {
		err = l.authorizeAs(ctx, a, t)
		if err == nil {
			l.allow(t.Key, a)
			return nil
		}
		if refusal, refused := errors.AsType[execute.Refusal](err); !refused || refusal.Reason != v1.ReasonForbidden {
			return err
		}
	}
	l.deny(t.Key)
	return err
}

func (l liveCluster) authorizeAs(ctx context.Context, a account, t execute.Target) error {
	if a.Account == nil {
		if v := access.Confine(l.bundle.Namespace, t.Kind, t.Key.Namespace); !v.IsZero() {
			return execute.NoAccount{Refusal: execute.Refusal{Verdict: v}}
		}
		if needed, err := l.needsReview(t); !needed {
			return err
		}
		return l.requests.Do(ctx, t, "authorize", func(ctx context.Context) error { return l.checkOwnRead(ctx, t) })
	}
	if err := l.checkUsable(a, t); err != nil {
		return err
	}
	return l.requests.Do(ctx, t, "authorize "+a.Name, func(ctx context.Context) error { return a.checkRead(ctx, t) })
}

// needsReview reports whether a Bundle with no account must ask before it reads the target from the cache, which
// also holds kinds that the controller may only watch. What the Bundle creates with the controller's rights costs no request.
func (l liveCluster) needsReview(t execute.Target) (bool, error) {
	if t.Kind.CRD == "" || t.Key.Kind == v1.BundleKind.GroupKind() {
		return false, nil
	}
	live, err := l.store.Get(l.sourceOf(t), t.Key.Namespace, t.Key.Name)
	switch b := l.bundle; {
	case err != nil && t.External:
		return false, watchFailure(t, err)
	case err != nil:
		return false, nil // Observe reports it, and a removal asks the server instead.
	case t.External:
		return true, nil
	case live != nil:
		// If the status names an account, then that one wrote the object.
		return b.Status.ServiceAccountName != "" || !inventory.Owns(b, v1.ResourceStatus{}, live), nil
	}
	// The server guards the write. Its refusal does not name the cure, and that of a review does.
	return mayBeRefused(l.bundle, t.Resource), nil
}

// mayBeRefused reports whether a resource is to adopt its object, or was Forbidden in the last pass.
func mayBeRefused(b *v1.Bundle, resource string) bool {
	return b.Spec.Adopt || slices.ContainsFunc(b.Spec.Resources, func(r v1.Resource) bool { return r.Adopt && r.Name == resource }) ||
		slices.ContainsFunc(b.Status.Resources, func(r v1.ResourceStatus) bool { return r.Reason == v1.ReasonForbidden && r.Name == resource })
}

// checkOwnRead asks whether the controller may get the target.
func (c *controller) checkOwnRead(ctx context.Context, t execute.Target) error {
	self, err := c.accounts.Controller()
	if err != nil {
		return err
	}
	if allowed, err := self.MayRead(ctx, t.Kind.GroupVersionResource().GroupResource(), t.Key.Namespace, t.Key.Name); allowed || err != nil {
		return err
	}
	return execute.Refusal{Verdict: verdict.Error(v1.ReasonForbidden, "the controller may not get %s, so only a Bundle with a service account can use that kind; "+
		`set spec.serviceAccountName to an account that may, or ask an administrator to run "sheaf enable %[1]s --for-editors"`, t.Kind.CRD)}
}

// objectsAs returns the client of an account.
func (c *controller) objectsAs(a account) dynamic.Interface {
	if a.Account == nil {
		return c.objects
	}
	return a.Objects
}

func (a account) source() store.Source {
	return store.Source{Kind: corev1.SchemeGroupVersion.WithKind("ServiceAccount"), Namespace: a.Namespace, Name: a.Name}
}

// checkUsable checks that an account exists, because the server lets Sheaf impersonate a deleted one with the
// roles that it left behind. With a default account, any other must allow Bundles, also in order to delete their objects.
func (c *controller) checkUsable(a account, t execute.Target) error {
	usual := c.options.DefaultServiceAccount
	switch found, err := c.store.Get(a.source(), a.Namespace, a.Name); {
	case errors.Is(err, store.ErrUnknown):
		return err
	case err != nil:
		return execute.Refusal{Verdict: verdict.Blocked(v1.ReasonWatchFailed, "cannot watch service account %s: %v", a.Name, err)}
	case found == nil:
		return execute.NoAccount{Refusal: execute.Refusal{Verdict: verdict.Error(v1.ReasonForbidden,
			"service account %s does not exist; create it, or name another in spec.serviceAccountName", a.Name)}}
	case usual != "" && a.Name != usual && found.GetAnnotations()[v1.AnnotationAllowBundles] != "true":
		refusal := execute.Refusal{Verdict: verdict.Error(v1.ReasonForbidden,
			"service account %s does not allow Bundles; ask an administrator to annotate it %s=true, or remove spec.serviceAccountName to use %s", a.Name, v1.AnnotationAllowBundles, usual)}
		// A deleted Bundle waits for the annotation only where the garbage collector cannot clean up.
		if t.Key.Namespace != a.Namespace {
			return refusal
		}
		return execute.NoAccount{Refusal: refusal}
	}
	return nil
}

// checkRead asks whether the account may get the target or, if that has no name, list its kind.
func (a account) checkRead(ctx context.Context, t execute.Target) error {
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
