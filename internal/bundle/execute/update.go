package execute

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube/apierror"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// immutableError says that no update can make the change, so the object would have to be replaced.
type immutableError struct{ error }

// update writes an object that exists. It returns nil if it has deleted the object in order to replace it.
func (x *Executor) update(ctx context.Context, t Target, live *unstructured.Unstructured, w *plan.Write) (*unstructured.Unstructured, error) {
	reverted := w.Removes
	answer, err := x.checkAndApply(ctx, t, live, w)
	if len(apierror.InvalidFields(err)) > 0 {
		err = x.resolveInvalid(ctx, t, live, w, err)
		if err == nil {
			answer, err = x.checkAndApply(ctx, t, live, w)
		}
	}
	immutable, cannotUpdate := errors.AsType[immutableError](err)
	if cannotUpdate && w.Growth != nil {
		answer, err = x.expand(ctx, t, live, w, immutable)
		_, cannotUpdate = errors.AsType[immutableError](err)
	}
	switch {
	case cannotUpdate && w.Replacement != nil:
		return nil, x.deleteForReplacement(ctx, t, live, w)
	case cannotUpdate && len(reverted) > 0:
		return nil, Refusal{verdict.Error(v1.ReasonInvalid, "%v. The update also removes %s, because manualEdits is Revert; declare those fields, or %s", err, drift.DescribeExtras(reverted), w.Advice)}
	case cannotUpdate:
		return nil, Refusal{verdict.Error(v1.ReasonInvalid, "%v; %s", err, w.Advice)}
	case len(reverted) > 0 && len(apierror.InvalidFields(err)) > 0:
		return nil, fmt.Errorf("%w (the update also removes %s, because manualEdits is Revert)", err, drift.DescribeExtras(reverted))
	}
	return answer, err
}

// checkAndApply applies a write, after a dry run if the write removes fields. A refusal must be known before Sheaf takes
// over other clients' fields. And if the server keeps a dropped field, nothing on the object shows that after the write.
func (x *Executor) checkAndApply(ctx context.Context, t Target, live *unstructured.Unstructured, w *plan.Write) (*unstructured.Unstructured, error) {
	if vanishing := w.Vanishing(); len(vanishing)+len(w.Removes) > 0 {
		result, err := x.Cluster.Direct().TryUpdate(ctx, t, live, w.Merged())
		switch {
		case err == nil:
			err = x.checkKept(ctx, t, w, plan.Holding(result, vanishing))
		case x.Preview != nil, len(w.Removes) == 0 && apierror.Verdict(err).Stalls():
			err = nil // The apply will return the server's own error.
		}
		if err != nil {
			return nil, err
		}
	}
	return x.Cluster.Apply(ctx, t, live, w)
}

// checkKept checks the fields whose values the server would keep although the write removes them. It returns an
// immutableError unless a newly created object would get the same values.
func (x *Executor) checkKept(ctx context.Context, t Target, w *plan.Write, kept []*drift.Extra) error {
	if len(kept) == 0 {
		return nil
	}
	fresh := w.Fresh()
	fresh.SetName("sheaf-" + w.Annotations.Digest)
	created, err := x.Cluster.Direct().TryCreate(ctx, t, fresh)
	if err != nil && !apierror.Verdict(err).Stalls() {
		return err
	} else if err != nil {
		return nil // There is nothing to compare with, as when a quota is used up.
	}
	kept = slices.DeleteFunc(kept, sets.New(plan.Holding(created, kept)...).Has)
	if len(kept) == 0 {
		return nil
	}
	return immutableError{fmt.Errorf("the Bundle does not declare %s, but the server would keep the old value", drift.DescribeExtras(kept))}
}

// resolveInvalid finds out why the server rejects an update as invalid. If extras are the cause, it adds them to w.Removes and returns nil.
func (x *Executor) resolveInvalid(ctx context.Context, t Target, live *unstructured.Unstructured, w *plan.Write, refusal error) error {
	immutable, causes := immutableError{fmt.Errorf("the server refused it: %s", refusal.Error())}, apierror.InvalidFields(refusal)
	if apierror.Immutable(refusal) {
		return immutable
	}
	server := x.Cluster.Direct()
	_, createErr := server.TryCreate(ctx, t, w.Fresh())
	if apierror.SameCause(refusal, createErr) {
		return refusal // The manifest is wrong in itself.
	}
	others := slices.DeleteFunc(slices.Clone(w.Extras), sets.New(w.Removes...).Has)
	collision, err := drift.Collision(others, causes, func(removed []*drift.Extra) (bool, error) {
		_, err := server.TryUpdate(ctx, t, live, w.Merged(removed...))
		if err != nil && apierror.Verdict(err).Stalls() && !apierror.Stale(err) {
			return false, nil
		}
		return err == nil, err
	})
	switch {
	case errors.Is(err, drift.ErrSearchTooLong):
		return refusal
	case err != nil:
		return err
	case len(collision) > 0:
		if conflict := w.ResolveCollision(collision, refusal); !conflict.IsZero() {
			return Refusal{conflict}
		}
		return nil
	case apierrors.IsAlreadyExists(createErr) && !slices.Contains(causes, ""):
		return immutable // The manifest is valid, but not as a change of this object.
	}
	return refusal
}

// deleteForReplacement deletes an object that cannot be updated, but only if its replacement would be accepted.
func (x *Executor) deleteForReplacement(ctx context.Context, t Target, live *unstructured.Unstructured, w *plan.Write) error {
	if !w.Unsafe.IsZero() {
		return Refusal{w.Unsafe}
	}
	if err := x.Cluster.CheckReplacement(ctx, t, plan.WithoutHeld(w.Replacement, live)); err != nil {
		return err
	}
	if err := x.checkAddresses(ctx, t, live, plan.ClusterIPs(w.Replacement)); err != nil {
		return err
	}
	if w.Running && interruptsRun(ctx, x.Reader, live) {
		return Refusal{verdict.Progressing("waiting for the run of the earlier spec to finish; delete the Job to stop that run")}
	}
	return x.Cluster.Delete(ctx, t, live, ForReplacement)
}

// checkAddresses refuses a replacement whose cluster IP another Service has. A dry run does not notice that.
func (x *Executor) checkAddresses(ctx context.Context, t Target, live *unstructured.Unstructured, wanted sets.Set[string]) error {
	wanted = wanted.Difference(plan.ClusterIPs(live))
	if wanted.Len() == 0 {
		return nil
	}
	taken := sets.New[string]()
	note := func(other *unstructured.Unstructured) {
		taken = taken.Union(wanted.Intersection(plan.ClusterIPs(other)))
	}
	err := x.survey.each(ctx, t.Kind.GroupVersionKind, note)
	switch {
	case !apierrors.IsForbidden(err):
	case x.Preview != nil: // The user's own permissions say nothing about the controller's.
		err = x.survey.each(ctx, t.Kind.GroupVersionKind, note, client.InNamespace(t.Key.Namespace))
	default:
		return Refusal{verdict.Error(v1.ReasonForbidden, "it is kept, since the controller may not list the Services of all namespaces to check the new cluster IP; if that is free, delete the Service yourself")}
	}
	if taken.Len() > 0 {
		return Refusal{verdict.Error(v1.ReasonInvalid, "it is kept, since its replacement would fail: another Service has the cluster IP %s; choose a free one", sets.List(taken)[0])}
	}
	return err
}
