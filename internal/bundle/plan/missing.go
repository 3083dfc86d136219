package plan

import (
	"slices"

	"sheaf.dev/sheaf/internal/bundle/data"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// LabelRestore names the restore on each object that Velero brings back from a backup.
const LabelRestore = "velero.io/restore-name"

// restoring reports whether the Bundle comes from a backup and has not been Ready since, so that its objects may still arrive.
func (p *Plan) restoring() bool {
	restore := p.Bundle.Labels[LabelRestore]
	return restore != "" && restore != p.Bundle.Status.Restored
}

// stored returns the resource's record in the status on the server. Only that record can have been seen by a user.
func (r *Resource) stored() (record v1.ResourceStatus) {
	records := r.plan.Bundle.Status.Resources
	if at := slices.IndexFunc(records, func(s v1.ResourceStatus) bool {
		return s.ObjectName == r.ObjectName && inventory.KindOf(s).GroupKind() == r.Kind.GroupKind() && s.Namespace == r.Namespace && !s.External
	}); at >= 0 {
		record = records[at]
	}
	return record
}

// storesData reports whether a new object of the same manifest would be empty. A custom
// object of an unknown kind counts if it is retained, since a person has then called it data.
func (r *Resource) storesData() bool {
	kind := r.Kind.GroupKind()
	return kind == claimKind || !kube.BuiltinGroup(kind.Group) && !r.runs() && (r.class == data.Data || r.class == data.Unknown && r.retained())
}

// irreplaceable reports whether the resource's object, once it has existed, may be created again only on request.
func (r *Resource) irreplaceable() bool { return r.storesData() && r.retained() && !r.recreates() }

// missingData returns an error verdict if data or a generated value is lost, or has not been restored yet. Otherwise it returns the zero verdict.
func (r *Resource) missingData(f Facts) (v verdict.Verdict) {
	absent, awaited := f.Live == nil, r.plan.restoring() && f.Record.UID == ""
	back := IsRollback(r.plan.Bundle)
	for _, g := range r.Generate {
		switch {
		case hasValue(f.Live, g.Key):
		case slices.Contains(f.Record.Generated.Keys, g.Key):
			return verdict.Error(v1.ReasonSecretLost, "the generated key %s of Secret %s has lost its value, which something may still expect; restore it", g.Key, r.ObjectName)
		case absent && awaited:
			return verdict.Error(v1.ReasonSecretLost, "the Bundle comes from a backup, and Secret %s with its generated keys has not been restored; wait for the restore", r.ObjectName)
		case back:
			return verdict.Error(v1.ReasonSecretLost, "going back needs the generated key %s of Secret %s, which is gone; restore it", g.Key, r.ObjectName)
		}
	}
	switch {
	case absent && awaited && !r.runs() && (r.class == data.Data || r.class == data.Child || r.storesData() || len(r.TemplatedClaims()) > 0):
		return verdict.Error(v1.ReasonDataLost, "the Bundle comes from a backup, and %s %s has not been restored; wait for the restore", r.Kind.Kind, r.ObjectName)
	case absent && back && r.irreplaceable():
		return verdict.Error(v1.ReasonDataLost, "going back needs %s %s, which holds data and is gone; restore it", r.Kind.Kind, r.ObjectName)
	case !r.irreplaceable() || f.Record.UID == "":
	case absent:
		return verdict.Error(v1.ReasonDataLost, "%s %s held data, and is gone; restore it", r.Kind.Kind, r.ObjectName)
	case f.Live.GetDeletionTimestamp() != nil:
		return verdict.Error(v1.ReasonDataLost, "%s %s holds data, and someone has deleted it; save the data now, and restore the object when it is gone", r.Kind.Kind, r.ObjectName)
	}
	return v
}

// missingRun says why an absent Job may have run already, or returns the zero verdict.
func (r *Resource) missingRun(f Facts, run string) (v verdict.Verdict) {
	same := f.Record.Job.Run == run
	switch {
	case !r.runs() || f.Live != nil || same && f.Record.Job.Outcome != "":
	case r.plan.restoring() && (same || f.Record.UID == ""):
		return verdict.Error(v1.ReasonRunUnknown, "the Bundle comes from a backup, which does not show whether %s %s has run; remove its resource", r.Kind.Kind, r.ObjectName)
	case same && r.mayExpireUnseen(f.Record.Job):
		return verdict.Error(v1.ReasonRunUnknown, "Job %s was removed before Sheaf saw its result, and may have run; remove its resource", r.ObjectName)
	}
	return v
}

// holdFor blocks a resource and reports a loss, until a user accepts the loss with a new value of the Bundle's retry
// annotation. The value counts only if it is set after the stored status has reported this loss. A zero verdict blocks nothing.
func (r *Resource) holdFor(loss verdict.Verdict, o *Outcome) (held bool) {
	if loss.IsZero() || accepted(o.Record) {
		return false
	}
	stored := r.stored()
	held = o.Record.Missing == nil || stored.Missing == nil || stored.Reason != loss.Reason || !r.retried(stored.Missing.Retry)
	o.Record.Missing = &v1.Missing{Retry: r.plan.retry(), Accepted: !held}
	if held {
		how := "give the annotation " + v1.AnnotationRetry + " of Bundle " + r.plan.Bundle.Name + " a new value"
		if r.plan.Bundle.Spec.Release.Revision != 0 {
			how = "apply that revision as a new spec" // A retry would end the rollback.
		}
		loss.Message += ", or " + how + " to " + map[v1.Reason]string{
			v1.ReasonSecretLost: "generate another", v1.ReasonDataLost: "start with an empty one", v1.ReasonRunUnknown: "run it", v1.ReasonRollbackBlocked: "run it",
		}[loss.Reason]
		*o = o.With(loss)
	}
	return held
}

func accepted(r v1.ResourceStatus) bool { return r.Missing != nil && r.Missing.Accepted }
