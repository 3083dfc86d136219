package bundlec

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/bundle/history"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube/apierror"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// historyMemory is what a Bundle's memory holds of its history.
type historyMemory struct {
	// specs maps the digest of the newest revision to the plan.SpecDigest of its spec.
	specs map[string]string
	// packed maps the digest of the revision that was read last to its content.
	packed map[string]history.Packed
	// refusedSince is when the generation was first seen to be refused.
	refusedSince time.Time
	generation   int64
	// warned is the last generation that could not be stored.
	warned int64
}

// archive reads and writes the revisions of one Bundle, with the controller's own rights.
type archive struct {
	*controller
	bundle   *v1.Bundle
	memory   *historyMemory
	requests *execute.Requests
}

// do sends a request for the Secret of a revision, with the backoff of any other.
func (a archive) do(ctx context.Context, revision int64, what string, send func(context.Context) error) verdict.Verdict {
	err := a.requests.Do(ctx, execute.OwnSecret(a.bundle, history.SecretName(a.bundle, revision)), what, send)
	if refusal, refused := errors.AsType[execute.Refusal](err); refused {
		return refusal.Verdict
	} else if err != nil {
		a.requests.WakeAt(a.clock.Now().Add(time.Second))
		return apierror.Verdict(err)
	}
	return verdict.Verdict{}
}

// read returns the spec of a revision. A Secret that is gone or altered is an execute.Refusal.
func (a archive) read(ctx context.Context, r v1.Revision) (v1.BundleSpec, error) {
	if a.memory.packed[r.Digest] == nil {
		packed, err := history.Read(ctx, a.server, a.bundle, r)
		if errors.Is(err, history.ErrUnusable) {
			return v1.BundleSpec{}, refuse("%v", err)
		} else if err != nil {
			return v1.BundleSpec{}, err
		}
		a.memory.packed = map[string]history.Packed{r.Digest: packed}
	}
	return a.memory.packed[r.Digest].Spec()
}

// keep returns the status with the spec stored as a revision, if it is ready, and without the revisions beyond the limit.
func (a archive) keep(ctx context.Context, s v1.BundleStatus, ready bool) v1.BundleStatus {
	b := a.bundle
	if ready && b.Spec.History != nil {
		s.Rollback.ReadyGeneration = b.Generation
	}
	if b.Spec.Suspend {
		return a.noteSameSpec(ctx, s)
	}
	if b.Spec.History != nil && s.Rollback.ReadyGeneration == b.Generation {
		s = a.store(ctx, s)
	}
	// A Secret goes before its entry, so that a crash leaves none behind.
	for _, r := range history.Expired(b, s) {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: b.Namespace, Name: history.SecretName(b, r.Revision)}}
		if a.do(ctx, r.Revision, "delete", func(ctx context.Context) error { return client.IgnoreNotFound(a.direct.Delete(ctx, secret)) }).IsZero() {
			s.History = slices.DeleteFunc(slices.Clone(s.History), func(other v1.Revision) bool { return other.Revision == r.Revision })
		}
	}
	return s
}

// noteSameSpec records that a suspended spec is the newest revision, so that a rollback chooses the one before.
func (a archive) noteSameSpec(ctx context.Context, s v1.BundleStatus) v1.BundleStatus {
	b, latest := a.bundle, history.Latest(s)
	if latest.Revision == 0 || history.IsSpecOf(b, latest) {
		return s
	}
	a.do(ctx, latest.Revision, "compare", func(ctx context.Context) error {
		same, err := a.holds(ctx, latest, plan.SpecDigest(b.Spec))
		if same {
			latest.SameAt = b.Generation
			s.History = append(slices.Clone(s.History[:len(s.History)-1]), latest)
		}
		return err
	})
	return s
}

// store adds the spec to the history, unless it is the newest revision already.
func (a archive) store(ctx context.Context, s v1.BundleStatus) v1.BundleStatus {
	b, latest := a.bundle, history.Latest(s)
	if latest.Generation == b.Generation {
		if a.memory.specs[latest.Digest] == "" {
			a.memory.specs = map[string]string{latest.Digest: plan.SpecDigest(b.Spec)}
		}
		return s
	}
	digest := plan.SpecDigest(b.Spec)
	why := a.do(ctx, latest.Revision+1, "store", func(ctx context.Context) error {
		same, err := a.holds(ctx, latest, digest)
		if err != nil {
			return err
		}
		r, secret := history.NewRevision(b, s, a.clock.Now())
		kept := s.History
		if same {
			r, kept = latest, kept[:len(kept)-1]
			r.Generation, r.RolledBack = b.Generation, false
		} else if err := a.direct.Apply(ctx, secret, client.FieldOwner(v1.FieldManager), client.ForceOwnership); err != nil {
			return err
		}
		s.History = append(slices.Clip(kept), r)
		a.memory.specs, a.memory.packed = map[string]string{r.Digest: digest}, nil
		return nil
	})
	if !why.IsZero() && a.memory.warned != b.Generation {
		a.memory.warned = b.Generation
		a.recorder.Eventf(b, corev1.EventTypeWarning, string(v1.ReasonHistoryNotStored),
			"generation %d is not stored as a revision, so no rollback can return to it: %s", b.Generation, why.Brief())
	}
	return s
}

// holds reports whether a revision, which may be the zero value, is the spec of that digest.
func (a archive) holds(ctx context.Context, r v1.Revision, digest string) (bool, error) {
	if known := a.memory.specs[r.Digest]; known != "" || r.Revision == 0 {
		return known == digest, nil
	}
	spec, err := a.read(ctx, r)
	if errors.As(err, new(execute.Refusal)) {
		return false, nil
	}
	return err == nil && plan.SpecDigest(spec) == digest, err
}
