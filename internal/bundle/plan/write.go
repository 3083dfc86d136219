package plan

import (
	"cmp"
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/installer"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Action says why an object is written.
type Action string

// Actions.
const (
	// Create makes an object that is absent.
	Create Action = "create"
	// Update brings a change of the Bundle, or of a referenced value, to the object.
	Update Action = "update"
	// Repair undoes someone else's change.
	Repair Action = "repair"
)

// absent is a resource version that no object has. An apply that carries it
// creates an object, and conflicts with one that exists.
const absent = "1"

var revisionPath = drift.Field("metadata", "annotations", v1.AnnotationRevision)

// Write is one server-side apply.
type Write struct {
	Action Action
	// Object carries preconditions: the apply conflicts unless the cluster still
	// holds exactly what the plan saw. So it never takes over an unmanaged
	// object, nor restores an owner reference that was just removed.
	Object      *unstructured.Unstructured
	Annotations drift.Annotations
	// Patch, if set, is a merge patch to send in place of applying Object.
	Patch []byte
	// Adopts says that the object is being adopted.
	Adopts bool
	// Empty says that the object is created in place of one that held data.
	Empty bool
	// Replacement, if set, is to be created in place of an object whose immutable fields change.
	Replacement *unstructured.Unstructured
	// Unsafe, if set, says why the object must not be deleted for its replacement.
	Unsafe verdict.Verdict
	// Running says that the object is a Job that must finish before it is replaced.
	Running bool
	// Advice says what to do if an immutable field changes, and there is no Replacement.
	Advice string
	// Growth is set if the object is a StatefulSet whose claims are to grow.
	Growth *Growth
	// Extras are the fields that the live object has and Object lacks. Removes are those that Sheaf does not manage and that the write removes.
	Extras, Removes []*drift.Extra

	// declared is Object as its digest covers it.
	declared map[string]any
	masked   []drift.Path
}

// write returns the write that the resource's policies call for, or nil.
func (r *Resource) write(f Facts, o *Outcome, want rendered, edits []*drift.Extra) *Write {
	wanted, t := want.object, o.Record.Tracking
	if r.UpdatePolicy == v1.UpdateCreateOnly && f.Live != nil {
		return cmp.Or(r.patchOwnership(f, *o, wanted), r.patchTTL(f, wanted))
	}
	p := r.preserve(f, *o, wanted)
	missing := r.preserveGenerated(f, wanted, &p)
	p.edited = p.edited || r.reverts() && len(edits) > 0
	w := decide(wanted, f.Live, t, p, f.Now)
	if w == nil {
		return nil
	}
	w.fillGenerated(missing, &o.Secrets)
	switch {
	case f.Live == nil:
		if e := f.Record.Expansion; e.UID != "" {
			_ = unstructured.SetNestedField(wanted.Object, e.Replicas, "spec", "replicas") // The server reports a spec that is not a map.
		}
		w.Empty = (f.Record.UID != "" || IsRollback(r.plan.Bundle)) && r.storesData()
		// Someone has deleted it, unless Sheaf did to replace it.
		if f.Record.UID != "" && (f.Record.State == v1.StateReady || f.Record.Reason == v1.ReasonFieldConflict) && !r.recreates() && !w.Empty {
			w.Action = Repair
		}
		return w
	case o.Live == nil:
		w.Adopts = true // What is not the Bundle's yet is never replaced.
	default:
		// With no record of the last apply, a crash may have interrupted an adoption.
		w.Adopts = r.adopts() && t.Revision == ""
		r.setBothAccountFields(w, f.Live)
		w.Growth = growth(wanted, f.Live)
		w.Replacement, w.Unsafe, w.Running = want.replacement, unsafeToReplace(f.Live), r.isJob() && !Finished(f.Live) && !f.AssumeFinished
	}
	w.Advice, w.Extras = r.adviceOnImmutable(f, *o), drift.Extras(f.Live, wanted)
	if r.reverts() {
		w.Removes = r.manualEdits(f, w.Extras)
	}
	return w
}

// patchOwnership returns the write that makes an existing CreateOnly object the Bundle's,
// or nil if it is. It is a patch: an apply of the metadata alone would remove
// every other field that Sheaf once set, for this Bundle or another.
func (r *Resource) patchOwnership(f Facts, o Outcome, wanted *unstructured.Unstructured) *Write {
	b := r.plan.Bundle
	if o.Live != nil && inventory.HasOwnerReference(b, o.Live) == inventory.HasOwnerReference(b, wanted) {
		return nil
	}
	owned := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: f.Live.GetResourceVersion(), Labels: wanted.GetLabels()}}
	if inventory.HasOwnerReference(b, wanted) {
		owned.OwnerReferences = append(f.Live.GetOwnerReferences(), *metav1.GetControllerOf(wanted))
	} else {
		owned.Annotations = map[string]string{v1.AnnotationOwner: wanted.GetAnnotations()[v1.AnnotationOwner]}
	}
	patch, _ := json.Marshal(owned) // API types marshal.
	return &Write{Action: Update, Object: wanted, Patch: patch, Annotations: drift.NewAnnotations("", f.Now), Adopts: o.Live == nil}
}

// decide returns the write that makes live what is wanted, or nil if it is.
func decide(wanted, live *unstructured.Unstructured, t v1.Tracking, p preserved, now time.Time) *Write {
	declared := p.strip(wanted)
	w := &Write{Action: Create, Object: wanted, Annotations: drift.NewAnnotations(drift.Digest(declared), now), masked: p.masked()}
	if live == nil {
		w.declared = runtime.DeepCopyJSON(declared)
		wanted.SetResourceVersion(absent)
		w.Annotations.SetOn(wanted)
		return w
	}

	w.Action = Update
	if last := drift.AnnotationsOf(live, t); last.Digest == w.Annotations.Digest && last.Revision != "" {
		w.Annotations = last
		if last.Revision == t.Revision {
			if !p.edited && drift.Unchanged(live, t, declared, w.masked...) && !drift.SecretOverwritten(live, declared) {
				return nil
			}
			w.Action = Repair
		}
	} else if t.Revision != "" && (last.Revision == "" || last.Revision != t.Revision && drift.Shared(live, revisionPath)) {
		w.Action = Repair // Someone has replaced the object's content or rolled it back, including the tracking annotations.
	}
	w.declared = runtime.DeepCopyJSON(declared)
	p.keep(wanted, live)
	wanted.SetUID(live.GetUID())
	wanted.SetResourceVersion(live.GetResourceVersion())
	w.Annotations.SetOn(wanted)
	return w
}

// Track returns what to remember once the write has turned before, which may be nil, into after.
func (w *Write) Track(before, after *unstructured.Unstructured, prior v1.Tracking) v1.Tracking {
	t := w.Annotations.Track(after, w.declared, w.masked...)
	if before == nil {
		return t
	}
	known := drift.AnnotationsOf(before, prior).Revision == prior.Revision
	// A change of labels alone does not change the generation, so what is known about the spec's readiness still holds.
	sameSpec := t.Revision == prior.Revision || after.GetGeneration() != 0 && after.GetGeneration() == before.GetGeneration()
	switch status := after.Object["status"]; {
	case known && sameSpec:
		t.WasReady, t.StaleStatus = prior.WasReady, prior.StaleStatus
	case status != nil && after.GetGeneration() > 1:
		t.StaleStatus = drift.Digest(status)
	}
	return t
}

// Unshare returns the patch that completes a write which has turned before into after, or nil. See
// drift.Unshare. After an adoption, the patch also keeps the tool that installed the object from pruning it.
func (w *Write) Unshare(before, after *unstructured.Unstructured) *kube.MetadataPatch {
	var patch kube.MetadataPatch
	if w.Adopts {
		patch.Labels, patch.Annotations = installer.Release(before, w.Object)
		before = nil
	}
	patch.ManagedFields = drift.Unshare(before, after, w.masked...)
	if len(patch.ManagedFields)+len(patch.Labels)+len(patch.Annotations) == 0 {
		return nil
	}
	return &patch
}
