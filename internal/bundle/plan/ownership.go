package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/installer"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/redact"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// checkOwner finds out whether the live object is the Bundle's, or may become so.
func (r *Resource) checkOwner(f Facts) (Outcome, verdict.Verdict) {
	o := Outcome{Record: f.Record, Secrets: redact.In(f.Live)}
	if f.Live == nil || f.Live.GetUID() != f.Record.UID {
		o.Record.Tracking = v1.Tracking{}
	}
	if r.tracksChanges(f.Record) && inventory.ChangedUnrecorded(r.plan.Bundle, f.Record, f.Live) {
		o.Record.ChangedIn = r.plan.Bundle.Generation
	}
	if f.Live == nil {
		return o, verdict.Verdict{}
	}
	o.Record.UID = ""
	switch controller := metav1.GetControllerOfNoCopy(f.Live); {
	case inventory.Owns(r.plan.Bundle, f.Record, f.Live):
		o.Live, o.Record.UID = f.Live, f.Live.GetUID()
		o.Record.Released = r.retained() && !inventory.HasOwnerReference(r.plan.Bundle, f.Live)
	case controller != nil && (!r.adopts() || !r.plan.isEarlierSelf(*controller, f.Key)):
		return o, NotOwned(f.Live, inventory.DescribeOwner(f.Live), adviceFor(*controller))
	// A Secret that has lost a generated key may be restored by hand.
	case !r.adopts() && len(f.Record.Generated.Keys) == 0:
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

// noteKeepMark retains an object that is being adopted, if the tool that installed it was told to keep it.
func (r *Resource) noteKeepMark(f Facts, o *Outcome) {
	adopting := r.adopts() && o.Record.Tracking.Revision == "" && !inventory.HasOwnerReference(r.plan.Bundle, f.Live)
	if adopting && r.DeletionPolicy == "" && !r.recreates() && installer.Keeps(f.Live) {
		r.markedToKeep, o.Record.MarkedToKeep, o.Record.DeletionPolicy = true, true, v1.DeletionRetain
	}
}

// recallKeepMarks retains the objects that the status records as marked.
func (p *Plan) recallKeepMarks(s v1.BundleStatus, id inventory.Identity) {
	marked := sets.New[kube.Key]()
	for _, r := range s.Resources {
		if r.MarkedToKeep {
			marked.Insert(id.Key(r))
		}
	}
	for _, r := range p.Resources {
		r.markedToKeep = len(marked) > 0 && r.DeletionPolicy == "" && !r.External() && marked.Has(id.Key(r.Record()))
	}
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

// NeedsLiveRead reports that the server must be asked for the object, once, before any write.
// An object that is to be adopted and retained has no label yet, and may have owners to remove. A Secret that looks lost may only lack its label.
func (r *Resource) NeedsLiveRead(f Facts) bool {
	return f.Live == nil && (len(f.Record.Generated.Keys) > 0 || r.adopts() && r.retained() && f.Record.UID == "" && f.Record.Reason == "")
}

// owners returns the owner references that an object may keep, and whether it has others.
// Removing those cannot wait for dependencies: the garbage collector would follow them, and overrule Retain.
func (r *Resource) owners(f Facts, o Outcome) (owners []metav1.OwnerReference, fewer bool) {
	switch {
	case o.Live != nil && r.retained():
		owners = inventory.OtherOwners(r.plan.Bundle, o.Live)
	case o.Live == nil && f.Live != nil:
		// It is to be adopted, and smith gives an object an owner reference to each of its dependencies.
		owners = slices.DeleteFunc(f.Live.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
			return r.plan.declares(owner) || r.plan.isEarlierSelf(owner, f.Key)
		})
	default:
		return nil, false
	}
	return owners, len(owners) < len(f.Live.GetOwnerReferences())
}

func (p *Plan) declares(owner metav1.OwnerReference) bool {
	kind := ownerKind(owner)
	return slices.ContainsFunc(p.Resources, func(r *Resource) bool {
		return !r.External() && r.Kind.GroupKind() == kind && r.ObjectName == owner.Name
	})
}
