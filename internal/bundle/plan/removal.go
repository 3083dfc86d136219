package plan

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/data"
	"sheaf.dev/sheaf/internal/bundle/installer"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/disruption/pdb"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// smithDelay is the deletion delay annotation of atlassian/smith.
const smithDelay = "smith.atlassian.com/deletionDelay"

// UnwatchedRecheck is how often the server is asked about something that no watch reports.
const UnwatchedRecheck = 10 * time.Second

// RemovalAction is what to do about an entry that is leaving the inventory. The zero value is not an action.
type RemovalAction string

// Actions of a removal.
const (
	// Wait keeps the entry and the object.
	Wait RemovalAction = "wait"
	// Delete deletes the object. The entry stays until the server says that the object is gone.
	Delete RemovalAction = "delete"
	// Release sends the Removal's Patch, which removes the Bundle's owner reference or labels the object as retained.
	Release RemovalAction = "release"
	// Amend sends the Removal's Patch, which must be on the object before anything else is done.
	Amend RemovalAction = "amend"
	// Leave drops the entry of an object that is retained. The user must be told.
	Leave RemovalAction = "leave"
	// Forget drops the entry, because nothing is left to do for it.
	Forget RemovalAction = "forget"
	// Abandon drops the entry of an object that Sheaf may not delete. The user must be told.
	Abandon RemovalAction = "abandon"
)

// Fact names a field of RemovalFacts that costs a request, and so is gathered only when it matters.
type Fact string

// Facts that a removal may wait for.
const (
	FactObject    Fact = "the object"
	FactNamespace Fact = "its namespace"
	FactKind      Fact = "its kind"
	FactLabelled  Fact = "the objects with the Bundle's label"
	FactUsage     Fact = "its users"
	FactClaims    Fact = "the claims that it owns"
)

// Lookup is the result of reading an object. With neither field set, the server has said that it is absent.
type Lookup struct {
	Live    *unstructured.Unstructured
	Failure verdict.Verdict
}

// RemovalFacts are all that the removal of one entry depends on.
type RemovalFacts struct {
	Bundle *v1.Bundle
	Record v1.ResourceStatus
	Key    kube.Key
	Class  data.Class
	// Workload is set if the entry is that of a workload's generated PodDisruptionBudget.
	Workload kube.Key
	// Due says that the Bundle is being deleted, or that it is ready to prune the entry.
	Due bool
	// Dependent names a resource that must be gone first, if there is one.
	Dependent string
	// Read says that the spec has a spec.reference to the object, which is therefore not left behind.
	Read bool
	// Declared are the UIDs of the objects that stay. One object can be served in two API groups, as an Ingress once was.
	Declared sets.Set[types.UID]
	// KindMissing says that the kind is not served. That is no proof that its objects are gone.
	KindMissing bool
	// Unreachable says why Sheaf may not touch the object, if it may not.
	Unreachable verdict.Verdict
	// Confined says that the Bundle has no service account, so it may read only its own namespace.
	Confined bool
	// DeclaresAccess says that the Bundle declares its own service account, or the roles and bindings of that account.
	DeclaresAccess bool
	// MarkerMissing says that the Bundle's marker is gone. For an object outside its namespace, nothing then shows
	// whether the Bundle was deleted with --cascade=orphan.
	MarkerMissing bool
	// Marked says that the server has answered a Release. A webhook may still have kept the label off the object.
	Marked bool

	// The pointers below are nil until they are known. KindGone and NamespaceGone come from the server, not from a cache.
	Usage *Usage
	// Claims names, as its User, a claim that would be deleted with the object.
	Claims *Usage
	// Labelled says that an object of this name may carry the Bundle's label. It is looked up with the controller's own permissions.
	Labelled      *bool
	KindGone      *bool
	Object        *Lookup
	NamespaceGone *bool
	Now           time.Time
}

// Removal is the next action for an entry, with its reason.
type Removal struct {
	Action RemovalAction
	Why    verdict.Verdict
	// Record is the entry, with what has been learned.
	Record v1.ResourceStatus
	// Patch is what a Release or an Amend sends.
	Patch *kube.MetadataPatch
	// Needs is the fact that a Wait is waiting for, if there is one.
	Needs Fact
	// Recheck is when a Wait ends without any event, if it does.
	Recheck time.Time
}

// NextRemoval decides what to do about an entry. While a fact is unknown, it waits.
func NextRemoval(f RemovalFacts) Removal {
	// A rollback keeps these records. Only its record keeps an expired Job from running again, or shows that retained data has been lost.
	if r, spared := f.spare(nil); spared && (f.Record.Job.Outcome != "" || f.Record.Released) {
		return r
	}
	// A retained object is released at once, because another Bundle may be waiting for it.
	switch {
	case !f.retained() && !f.Due:
		return f.wait(verdict.Of(f.Record))
	case !f.retained() && f.Dependent != "":
		why := verdict.Deleting("waiting until %s, which depends on it, is gone", f.Dependent)
		why.Reason = v1.ReasonDependenciesNotReady
		return f.wait(why)
	case f.Record.ObjectName == "", f.Record.External:
		return f.act(Forget, "the Bundle never owned an object for it")
	case f.Record.Released && !f.Unreachable.IsZero():
		return f.act(Leave, "it has no owner reference. It could not be labelled: "+f.Unreachable.Message)
	case f.Record.Released && f.Object != nil && f.Object.Failure.Stalls():
		return f.act(Leave, "it has no owner reference. It could not be labelled: "+f.Object.Failure.Message)
	case f.KindMissing:
		return f.missingKind()
	case !f.Unreachable.IsZero():
		return f.unreachable()
	case f.Object == nil:
		return f.need(FactObject)
	case !f.Object.Failure.IsZero():
		return f.unreadable()
	case f.Object.Live == nil:
		return f.act(Forget, "it is gone")
	}
	return f.existing(f.Object.Live)
}

// missingKind forgets an entry only when the server says that the kind or the object is gone.
func (f RemovalFacts) missingKind() Removal {
	switch {
	case f.Record.UID == "" && f.Confined && !f.inBundleNamespace():
		return f.act(Forget, "it was never created")
	case f.KindGone == nil:
		return f.need(FactKind)
	case *f.KindGone:
		return f.act(Forget, "its kind no longer exists")
	case f.Object == nil:
		return f.need(FactObject)
	case f.Object.Live == nil && f.Object.Failure.IsZero():
		return f.act(Forget, "it is gone")
	}
	r := f.wait(verdict.Blocked(v1.ReasonKindNotFound, "it may still exist, but its kind is not served: %s", f.Unreachable.Message))
	r.Recheck = f.Now.Add(UnwatchedRecheck)
	return r
}

// unreachable decides on an object that Sheaf may not touch. One that may exist keeps its entry until the Bundle is deleted.
// It is then abandoned, unless it is to be retained and the garbage collector could still delete it.
func (f RemovalFacts) unreachable() Removal {
	// Sheaf may have created the object before its kind was opted out, and never stored the UID.
	mayExist := f.Unreachable.Reason == v1.ReasonKindNotEnabled && (!f.Confined || f.inBundleNamespace())
	if f.Object != nil && f.Object.Live != nil && inventory.Owns(f.Bundle, f.Record, f.Object.Live) {
		f.Record.UID = f.Object.Live.GetUID()
	}
	switch why := f.Unreachable; {
	case f.Record.UID == "" && mayExist && f.Object == nil:
		return f.need(FactObject)
	case f.Record.UID == "" && mayExist && !f.Object.Failure.IsZero():
		return f.unreadable()
	case f.Record.UID == "" && f.Confined && why.Reason == v1.ReasonForbidden:
		return f.act(Forget, "the Bundle could never reach it")
	case f.Record.UID == "" && !mayExist && f.Labelled == nil:
		return f.need(FactLabelled)
	case f.Record.UID == "" && (mayExist || !*f.Labelled):
		return f.act(Forget, "it was never created")
	case f.Bundle.DeletionTimestamp == nil:
		return f.wait(why)
	case f.retained() && f.inBundleNamespace() && f.NamespaceGone == nil:
		return f.need(FactNamespace)
	case f.retained() && f.inBundleNamespace() && !*f.NamespaceGone:
		why.Message = "it is to be retained, but may still carry the Bundle's owner reference: " + why.Message
		return f.wait(why)
	}
	return Removal{Action: Abandon, Why: f.Unreachable, Record: f.Record}
}

func (f RemovalFacts) unreadable() Removal {
	switch {
	case f.Object.Failure.Reason != v1.ReasonForbidden:
	case f.Record.UID == "" && f.Labelled == nil:
		return f.need(FactLabelled)
	case f.Record.UID == "" && !*f.Labelled:
		return f.act(Forget, "it could never be read, so it was never created")
	case f.DeclaresAccess && f.Bundle.DeletionTimestamp != nil:
		// The permissions were deleted with the Bundle's own objects, and nothing will bring them back.
		f.Unreachable = f.Object.Failure
		return f.unreachable()
	case f.inBundleNamespace():
	case f.NamespaceGone == nil:
		return f.need(FactNamespace)
	case *f.NamespaceGone:
		return f.act(Forget, "its namespace is deleted, together with the service account's rights there")
	}
	return f.wait(f.Object.Failure)
}

func (f RemovalFacts) existing(live *unstructured.Unstructured) Removal {
	deleting, referenced := f.Bundle.DeletionTimestamp != nil, inventory.HasOwnerReference(f.Bundle, live)
	generated := f.Workload.Name != "" && pdb.GeneratedFor(live, f.Workload.Kind.Kind, f.Workload.Name)
	switch {
	case !generated && f.Declared.Has(live.GetUID()):
		return f.act(Forget, "another resource declares the same object")
	case !generated && f.Workload.Name != "" && live.GetUID() != f.Record.UID:
		return f.act(Forget, "it is not the workload's PodDisruptionBudget")
	case !inventory.Owns(f.Bundle, f.Record, live) && (!f.retained() || !referenced):
		return f.act(Forget, "it does not belong to the Bundle")
	}
	f.Record.MarkedToKeep = f.Record.MarkedToKeep || f.Record.DeletionPolicy == "" && !inventory.IsJob(f.Record) && installer.Keeps(live)
	if f.Class == data.Unknown && !f.retained() && live.GetDeletionTimestamp() == nil {
		if f.Claims == nil {
			return f.need(FactClaims)
		} else if unknown := f.Claims.Failure; !unknown.IsZero() {
			unknown.Message = "it is kept until it is known whether it owns a claim: " + unknown.Message
			return f.wait(unknown)
		} else if f.Claims.User != "" {
			f.Class = data.Data
		}
	}
	f.Record = settle(f.Bundle, f.Record, f.Class)
	if patch := inventory.WithdrawDelete(f.Bundle, f.Record, live); patch != nil {
		return Removal{Action: Amend, Why: verdict.Deleting("its data is no longer to be deleted"), Record: f.Record, Patch: patch}
	}

	// With --cascade=orphan, the garbage collector may be done before Sheaf sees the deletion.
	orphaned := deleting && !referenced && f.inBundleNamespace()
	switch {
	case f.retained():
		return f.leave(live, "")
	case f.Record.HoldsData && orphaned:
		return f.leave(live, "it had no owner reference when the Bundle was deleted")
	case f.Record.HoldsData && f.MarkerMissing && !f.inBundleNamespace() && live.GetDeletionTimestamp() == nil:
		return f.leave(live, "the Bundle's marker was gone, so the deletion may have been an orphaning one")
	case orphaned:
		return f.act(Forget, "it has been orphaned")
	case live.GetDeletionTimestamp() != nil && f.Key == inventory.NamespaceKey(f.Bundle.Namespace):
		return f.act(Forget, "it is being deleted, and waits for this Bundle")
	case live.GetDeletionTimestamp() != nil:
		return f.beingDeleted(live)
	case deleting:
		return f.unlessInUse(live, "its Bundle is deleted")
	}
	if r, spared := f.spare(live); spared {
		return r
	}
	return f.afterDelay(live)
}

// leave removes the Bundle's owner reference from an object that stays, and labels it. why is empty if its policy is
// the cause. In a rollback the object keeps its entry and gets no label, since the Bundle's own spec still declares it.
func (f RemovalFacts) leave(live *unstructured.Unstructured, why string) Removal {
	referenced := inventory.HasOwnerReference(f.Bundle, live)
	f.Record.DeletionPolicy, f.Record.Released = v1.DeletionRetain, !referenced
	release := f.act(Release, "it is retained")
	spared, inRollback := f.spare(live)
	switch {
	case (inRollback || f.Read) && referenced:
		release.Patch = inventory.Release(f.Bundle, live)
	case inRollback:
		return spared
	case f.Read:
		return f.act(Forget, "the Bundle now only reads it")
	case !referenced && (inventory.BundleUID(live) != string(f.Bundle.UID) || live.GetDeletionTimestamp() != nil):
		return f.act(Forget, "it has been ejected or deleted")
	case referenced || !inventory.IsLeft(live) && !f.Marked:
		release.Patch = inventory.Leave(f.Bundle, live)
	default:
		return Removal{Action: Leave, Why: verdict.Deleting("%s", why), Record: f.Record}
	}
	return release
}

// afterDelay deletes an undeclared object once its deletion delay, if it has one, is over.
func (f RemovalFacts) afterDelay(live *unstructured.Unstructured) Removal {
	f.Record.DeleteAfter = nil
	if text := cmp.Or(live.GetAnnotations()[v1.AnnotationDeletionDelay], live.GetAnnotations()[smithDelay]); text != "" && f.Record.DueSince != nil {
		delay, err := time.ParseDuration(text)
		if err != nil {
			return f.wait(verdict.Error(v1.ReasonInvalid, "its deletion delay %q is not a duration such as 24h, so it is kept; fix the annotation on the object", text))
		}
		f.Record.DeleteAfter = kube.Timestamp(f.Record.DueSince.Add(delay))
	}
	if end := f.Record.DeleteAfter; end != nil && f.Now.Before(end.Time) {
		why := verdict.Deleting("kept until %s by its deletion delay; declare it again to keep it", end.UTC().Format(time.RFC3339))
		why.Reason = v1.ReasonDeletionDelayed
		return Removal{Action: Wait, Why: why, Record: f.Record, Recheck: end.Time}
	}
	return f.unlessInUse(live, "it is no longer declared")
}

func (f RemovalFacts) retained() bool          { return f.Record.DeletionPolicy == v1.DeletionRetain }
func (f RemovalFacts) inBundleNamespace() bool { return f.Key.Namespace == f.Bundle.Namespace }

func (f RemovalFacts) act(action RemovalAction, why string) Removal {
	return Removal{Action: action, Why: verdict.Deleting("%s", why), Record: f.Record}
}

func (f RemovalFacts) wait(why verdict.Verdict) Removal {
	return Removal{Action: Wait, Why: why, Record: f.Record}
}

func (f RemovalFacts) need(fact Fact) Removal {
	return Removal{Action: Wait, Why: verdict.Deleting("waiting to read %s", fact), Record: f.Record, Needs: fact}
}
