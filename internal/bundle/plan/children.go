package plan

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/data"
	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// checkLineage refuses a child that would nest too deep, or that is one of the Bundle's ancestors. Neither could ever be deleted in order.
func (r *Resource) checkLineage(f Facts) (v verdict.Verdict) {
	if r.class != data.Child {
		return v
	}
	switch lineage := inventory.Lineage(r.plan.Bundle); {
	case f.Live == nil && len(lineage) > inventory.MaxDepth:
		return verdict.Error(v1.ReasonLimitExceeded, "children nest at most %d deep, and this one would be deeper below Bundle %s", inventory.MaxDepth, lineage[0])
	case f.Live != nil && inventory.IsInLineage(r.plan.Bundle, f.Key) && !inventory.Owns(r.plan.Bundle, f.Record, f.Live):
		return verdict.Error(v1.ReasonInvalid, "%s %s is the owner of this Bundle or one above it, so it cannot be a child; give it another name", r.Kind.Kind, r.ObjectName)
	}
	return v
}

// passToChild gives a wanted child what it inherits.
func (r *Resource) passToChild(f Facts, wanted *unstructured.Unstructured) {
	b := r.plan.Bundle
	// The policy is an annotation and not a field of the child's spec, so that a patch can remove it even if the child cannot be rendered.
	unstructured.RemoveNestedField(wanted.Object, "metadata", "annotations", v1.AnnotationDeletionPolicy)
	if inventory.PassesDelete(b, r.retention()) {
		annotate(wanted, v1.AnnotationDeletionPolicy, string(v1.DeletionDelete))
	}
	// A child that was created under format revision 2 does not get the annotation, because an upgrade of Sheaf must not change the child.
	if f.Live == nil || f.Live.GetAnnotations()[v1.AnnotationAncestors] != "" || !inventory.Owns(b, f.Record, f.Live) {
		annotate(wanted, v1.AnnotationAncestors, strings.Join(inventory.Lineage(b), " "))
	}
	if IsRollback(b) {
		r.passRelease(wanted, f.Live)
	}
}

// passRelease tells a child that its spec is a rollback, as the Bundle's is. live may be nil.
func (r *Resource) passRelease(wanted, live *unstructured.Unstructured) {
	if r.Kind.GroupKind() != v1.BundleKind.GroupKind() || live != nil && live.GetAnnotations()[v1.AnnotationIsRollback] == "true" {
		annotate(wanted, v1.AnnotationIsRollback, "true")
		return
	}
	// A child that the rollback has to create has never been Ready, so it does not get wasReady, now or in a later pass.
	path, release := drift.Field("spec", "release"), map[string]any{"direction": string(v1.DirectionBack)}
	if live != nil && inventory.ReleaseOf(r.plan.Bundle).WasReady && (path.Get(live.Object) == nil || drift.Field("spec", "release", "wasReady").Get(live.Object) == true) {
		release["wasReady"] = true
	}
	_ = unstructured.SetNestedField(wanted.Object, release, "spec", "release") // The server reports a spec that is not a map.
}
