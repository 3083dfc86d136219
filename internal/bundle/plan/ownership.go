package plan

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/label"
	"sheaf.dev/sheaf/internal/bundle/redact"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// checkOwner finds out whether the live object is the Bundle's, or may become so.
func (r *Resource) checkOwner(f Facts) (Outcome, verdict.Verdict) {
	o := Outcome{Record: f.Record, Secrets: redact.In(f.Live)}
	if f.Live == nil || f.Live.GetUID() != f.Record.UID {
		o.Record.Tracking, o.Record.DueSince = v1.Tracking{}, nil
	}
	if r.tracksChanges(f.Record) && inventory.ChangedUnrecorded(r.plan.Bundle, f.Record, f.Live) {
		o.Record.ChangedIn = r.plan.Bundle.Generation
	}
	if f.Live == nil {
		return o, verdict.Verdict{}
	}
	if r.isJob() && f.Live.GetUID() != f.Record.UID {
		o.Record.Job = v1.JobRun{Restored: f.Record.Job.Restored} // It was created just before a crash, so its run is not the recorded one.
	}
	// If another object has replaced one that held data, the record keeps the old UID, which shows that the data is lost.
	if !r.irreplaceable() {
		o.Record.UID = ""
	}
	switch controller := metav1.GetControllerOfNoCopy(f.Live); {
	case inventory.Owns(r.plan.Bundle, f.Record, f.Live):
		o.Live, o.Record.UID = f.Live, f.Live.GetUID()
		o.Record.Released = r.retained() && !inventory.HasOwnerReference(r.plan.Bundle, f.Live)
	case controller != nil && (!r.adopts() || !r.plan.isEarlierSelf(*controller, f.Key)):
		return o, NotOwned(f.Live, inventory.DescribeOwner(f.Live), adviceFor(*controller))
	// A lost object, or a Secret with generated keys, may be restored by hand. It is then taken over without adopt: true.
	case !r.adopts() && f.Record.Missing == nil && len(f.Record.Generated.Keys) == 0 && !inventory.LeftBy(r.plan.Bundle, f.Live) && !r.plan.restoredWith(f.Live):
		return o, NotOwned(f.Live, inventory.DescribeOwner(f.Live), "set adopt: true to take it over")
	}
	r.noteKeepMark(f, &o)
	return o, verdict.Verdict{}
}

func (r *Resource) adopts() bool { return r.Adopt || r.plan.Bundle.Spec.Adopt }

func ownerKind(owner metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
}

// isEarlierSelf reports whether an owner is a Bundle that had this one's name, as before a restore from a backup.
func (p *Plan) isEarlierSelf(owner metav1.OwnerReference, object kube.Key) bool {
	return ownerKind(owner) == v1.BundleKind.GroupKind() && owner.Name == p.Bundle.Name && object.Namespace == p.Bundle.Namespace
}

// restoredWith reports whether an object is one of the Bundle's, from the restore that brings the Bundle back.
func (p *Plan) restoredWith(live *unstructured.Unstructured) bool {
	if !p.restoring() {
		return false
	}
	labels := live.GetLabels()
	return labels[LabelRestore] != "" && labels[v1.LabelBundle] == label.Name(p.Bundle.Name)
}

// NotOwned is the verdict on an object that is not the Bundle's.
func NotOwned(live *unstructured.Unstructured, owner, advice string) verdict.Verdict {
	return verdict.Error(v1.ReasonNotOwned, "%s %s exists and %s; %s, or give the object another name", live.GetKind(), live.GetName(), owner, advice)
}

// adviceFor says how to get an object from its controller.
func adviceFor(controller metav1.OwnerReference) string {
	if ownerKind(controller) == v1.BundleKind.GroupKind() {
		return "to move it, give it deletionPolicy: Retain there, then drop it there and set adopt: true here"
	}
	return "remove it there"
}

// NeedsLiveRead reports whether an object that the cache lacks must be read from the server before any write. An object that is to be
// adopted and retained has no label yet, and may have owner references to remove. One that looks lost may only have lost its label.
func (r *Resource) NeedsLiveRead(f Facts) bool {
	record := f.Record
	return f.Live == nil && !r.External() && (len(record.Generated.Keys) > 0 || r.mayExpireUnseen(record.Job) || r.succeededBefore(record) || record.Missing != nil || r.plan.restoring() ||
		r.irreplaceable() && record.UID != "" || IsRollback(r.plan.Bundle) && (r.irreplaceable() || len(r.Generate) > 0) || r.adopts() && r.retained() && record.UID == "" && record.Reason == "")
}

// takeCustody returns the patch of an object's metadata that must not wait for its dependencies, or nil. The garbage collector deletes
// an object that has an owner reference in spite of Retain, and a person may delete an object that is labelled as left behind.
func (r *Resource) takeCustody(f Facts, o *Outcome) *kube.MetadataPatch {
	b := r.plan.Bundle
	switch {
	case f.Live == nil:
	case o.Live != nil && inventory.IsLeft(f.Live), inventory.LeftBy(b, f.Live) && metav1.GetControllerOfNoCopy(f.Live) == nil:
		// An object that a rollback takes back stays retained, and the rollback does not prune it.
		o.Record.UID, o.Record.Adopted = f.Live.GetUID(), true
		if IsRollback(b) {
			r.staysRetained, o.Record.DeletionPolicy = true, v1.DeletionRetain
		}
		return inventory.Reclaim(b)
	case o.Live != nil && r.retained() && inventory.HasOwnerReference(b, o.Live):
		return inventory.Release(b, o.Live)
	case o.Live != nil && o.Record.DueSince != nil && !b.Spec.Suspend:
		// A delete request may still be in flight. Its precondition is the resource version, so any write makes it fail.
		o.Record.DueSince = nil
		return &kube.MetadataPatch{Annotations: map[string]*string{v1.AnnotationDeclaredAgain: new(f.Now.UTC().Format(time.RFC3339Nano))}}
	case o.Live == nil:
		// It is to be adopted, and smith gives an object an owner reference to each of its dependencies.
		owners := slices.DeleteFunc(f.Live.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
			return r.plan.declares(owner) || r.plan.isEarlierSelf(owner, f.Key)
		})
		if len(owners) < len(f.Live.GetOwnerReferences()) {
			return &kube.MetadataPatch{OwnerReferences: &owners}
		}
	}
	return nil
}

func (p *Plan) declares(owner metav1.OwnerReference) bool {
	kind := ownerKind(owner)
	return slices.ContainsFunc(p.Resources, func(r *Resource) bool {
		return !r.External() && r.Kind.GroupKind() == kind && r.ObjectName == owner.Name
	})
}
