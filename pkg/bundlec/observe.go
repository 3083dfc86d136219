package bundlec

import (
	"context"
	"errors"

	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/disruption/pdb"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
)

func (l liveCluster) Observe(_ context.Context, t execute.Target, facts *plan.Facts) error {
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
	facts.Live = live
	l.saw(t, live)
	if live != nil && t.Key.Kind == deploymentKind {
		facts.Moving, err = l.movingPods(live)
	}
	return err
}

// bindsLate reports whether a storage class waits for the first consumer. If the
// controller may not read classes it says yes: a consumer that starts early only
// waits, but one that waits for such a claim never starts.
func (c *controller) bindsLate(name string) bool {
	class, err := c.store.Get(storageClasses, "", name)
	return apierrors.IsForbidden(err) ||
		class != nil && class.Object["volumeBindingMode"] == string(storagev1.VolumeBindingWaitForFirstConsumer)
}

func (l liveCluster) ObservePDBs(_ context.Context, t execute.Target, facts *plan.PDBFacts) error {
	all, err := l.store.List(l.whole(t), t.Key.Namespace)
	if err != nil {
		return watchFailure(t, err)
	}
	facts.SetPDBs(all)
	facts.Server = pdb.Server{Version: t.Kind.Version, HasEvictionPolicy: pdb.HasEvictionPolicy(l.serverVersion)}
	// A kind of workload that cannot be watched is skipped.
	for _, src := range l.workloadSources(t) {
		labels, err := l.podLabels.in(l.store, src, t.Key.Namespace)
		if errors.Is(err, store.ErrUnknown) {
			return err
		}
		facts.PodLabels = append(facts.PodLabels, labels...)
	}
	return nil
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

// workloadSources are the sources of the managed workloads beside a PodDisruptionBudget, which can select the pods of any of them.
func (c *controller) workloadSources(budget execute.Target) (sources []store.Source) {
	for _, kind := range pdb.Workloads {
		src := c.labelled(budget)
		src.Kind = kind
		sources = append(sources, src)
	}
	return sources
}
