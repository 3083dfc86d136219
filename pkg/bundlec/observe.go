package bundlec

import (
	"context"
	"errors"

	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
)

func (l liveCluster) Observe(ctx context.Context, t execute.Target, facts *plan.Facts) error {
	if t.Key.Kind == claimKind {
		if _, err := l.store.Get(storageClasses, "", ""); errors.Is(err, store.ErrUnknown) {
			return err
		}
		facts.BindsLate = l.bindsLate
	}
	live, err := l.store.Get(l.sourceOf(t), t.Key.Namespace, t.Key.Name)
	if err != nil {
		return watchFailure(t, err)
	}
	if live != nil && live.GetKind() == store.PartialKind {
		if live, err = l.complete(ctx, t); err != nil {
			return err
		}
	}
	facts.Live = live
	l.saw(t, live)
	if live != nil && t.Key.Kind == deploymentKind {
		facts.Moving, err = l.movingPods(live)
	}
	return err
}

// complete reads an object of which the store knows only that it exists.
func (l liveCluster) complete(ctx context.Context, t execute.Target) (live *unstructured.Unstructured, err error) {
	err = l.requests.Do(ctx, t, "get", func(ctx context.Context) (err error) {
		live, err = l.Server.Get(ctx, t)
		return err
	})
	if live != nil {
		drift.Trim(live)
		l.store.Complete(l.sourceOf(t), live)
	}
	return live, err
}

// bindsLate reports whether a storage class waits for the first consumer. If the
// controller may not read classes it says yes: a consumer that starts early only
// waits, but one that waits for such a claim never starts.
func (c *controller) bindsLate(name string) bool {
	class, err := c.store.Get(storageClasses, "", name)
	return apierrors.IsForbidden(err) ||
		class != nil && class.Object["volumeBindingMode"] == string(storagev1.VolumeBindingWaitForFirstConsumer)
}

// watchFailure turns the store's error into a Refusal, unless it is store.ErrUnknown.
func watchFailure(t execute.Target, err error) error {
	resource := t.Kind.GroupVersionResource().GroupResource()
	switch {
	case errors.Is(err, store.ErrUnknown):
		return err
	case apierrors.IsForbidden(err) && t.Kind.CRD != "":
		return execute.Refusal{Verdict: verdict.Blocked(v1.ReasonWatchFailed,
			`cannot watch %s: %v; run "sheaf enable %s", which gives the controller a ClusterRole labelled %s=true`, resource, err, t.Kind.CRD, v1.LabelAggregate)}
	case apierrors.IsForbidden(err):
		return execute.Refusal{Verdict: verdict.Blocked(v1.ReasonWatchFailed,
			`cannot watch %s: %v; create a ClusterRole labelled %s=true with the rule {apiGroups: [%q], resources: [%q], verbs: [list, watch]}`,
			resource, err, v1.LabelAggregate, resource.Group, resource.Resource)}
	}
	return execute.Refusal{Verdict: verdict.Blocked(v1.ReasonWatchFailed, "cannot watch %s: %v; trying again", resource, err)}
}
