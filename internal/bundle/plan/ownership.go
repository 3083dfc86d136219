package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/redact"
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
	switch {
	case f.Live == nil:
	case inventory.Owns(r.plan.Bundle, f.Record, f.Live):
		o.Live, o.Record.UID = f.Live, f.Live.GetUID()
		o.Record.Released = r.retained() && !inventory.HasOwnerReference(r.plan.Bundle, f.Live)
	case metav1.GetControllerOfNoCopy(f.Live) != nil:
		o.Record.UID = ""
		return o, NotOwned(f.Live, inventory.DescribeOwner(f.Live), adviceFor(metav1.GetControllerOfNoCopy(f.Live)))
	case !r.Adopt:
		o.Record.UID = ""
		return o, NotOwned(f.Live, inventory.DescribeOwner(f.Live), "set adopt: true to take it over")
	default:
		o.Record.UID = ""
	}
	return o, verdict.Verdict{}
}

// NotOwned is the verdict on an object that is not the Bundle's.
func NotOwned(live *unstructured.Unstructured, owner, advice string) verdict.Verdict {
	return verdict.Error(v1.ReasonNotOwned, "%s %s exists and %s; %s, or give the object another name", live.GetKind(), live.GetName(), owner, advice)
}

// adviceFor says how to get an object from its controller.
func adviceFor(controller *metav1.OwnerReference) string {
	if schema.FromAPIVersionAndKind(controller.APIVersion, controller.Kind).GroupKind() == v1.BundleKind.GroupKind() {
		return "to move it, give it deletionPolicy: Retain there, then drop it there and set adopt: true here"
	}
	return "remove it there"
}

// NeedsLiveRead reports that the server must be asked for the object, once, before any write.
// An object that is to be adopted and retained has no label yet, and may have owners to remove.
func (r *Resource) NeedsLiveRead(f Facts) bool {
	return r.Adopt && r.retained() && f.Live == nil && f.Record.UID == "" && f.Record.Reason == ""
}

// owners returns the owner references that an object may keep, and whether
// it has more. That cannot wait for dependencies: through the others, the garbage
// collector would overrule Retain.
func (r *Resource) owners(f Facts, o Outcome) (owners []metav1.OwnerReference, fewer bool) {
	switch {
	case o.Live != nil && r.retained():
		owners = inventory.OtherOwners(r.plan.Bundle, o.Live)
	case o.Live == nil && f.Live != nil:
		// It is to be adopted, and smith gives an object an owner reference to each of its dependencies.
		owners = slices.DeleteFunc(f.Live.GetOwnerReferences(), r.plan.declares)
	default:
		return nil, false
	}
	return owners, len(owners) < len(f.Live.GetOwnerReferences())
}

func (p *Plan) declares(owner metav1.OwnerReference) bool {
	kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
	return slices.ContainsFunc(p.Resources, func(r *Resource) bool {
		return !r.External() && r.Kind.GroupKind() == kind && r.ObjectName == owner.Name
	})
}
