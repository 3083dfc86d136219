package plan

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/kube/podspec"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var (
	claimKind       = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	statefulSetKind = schema.GroupKind{Group: appsv1.GroupName, Kind: "StatefulSet"}
	requestedSize   = []string{"spec", "resources", "requests", "storage"}
)

// quantity returns the size at a path, or zero.
func quantity(obj map[string]any, path ...string) resource.Quantity {
	value, _, _ := unstructured.NestedFieldNoCopy(obj, path...)
	text, _ := reference.Text(value)
	size, _ := resource.ParseQuantity(text) // The server reports an invalid size.
	return size
}

// RequestedSize returns the size that a claim, or a template of claims, asks for.
func RequestedSize(claim map[string]any) *resource.Quantity {
	return new(quantity(claim, requestedSize...))
}

// keepGrownSize gives the wanted claim the live one's size, if that is larger. The Bundle may still lower a
// request that only Sheaf manages, as long as the new size is above the volume's capacity.
func keepGrownSize(wanted, live *unstructured.Unstructured) {
	if live == nil {
		return
	}
	declared, path := RequestedSize(wanted.Object), drift.Field(requestedSize...)
	grown := !declared.IsZero() && declared.Cmp(*RequestedSize(live.Object)) < 0
	if grown && (drift.Shared(live, path) || declared.Cmp(quantity(live.Object, "status", "capacity", "storage")) <= 0) {
		path.Set(wanted.Object, path.Get(live.Object))
	}
}

// Growth is a change to larger sizes in a StatefulSet's volumeClaimTemplates, which no update can make.
type Growth struct {
	// Rest is the wanted object with the live sizes.
	Rest *unstructured.Unstructured
	// Copy is the live object with the wanted sizes, and with its field managers.
	Copy *unstructured.Unstructured
	// Record goes into the inventory, once the executor has set its CopyVersion.
	Record v1.Expansion

	// sizes are the new sizes, by the name of their claims without the ordinal.
	sizes map[string]resource.Quantity
}

func claimTemplates(statefulSet map[string]any) (templates []map[string]any) {
	field, _, _ := unstructured.NestedFieldNoCopy(statefulSet, "spec", "volumeClaimTemplates")
	items, _ := field.([]any)
	for _, item := range items {
		template, _ := item.(map[string]any)
		templates = append(templates, template)
	}
	return templates
}

// TemplatedClaims identifies the claims that a StatefulSet gets from its templates, with * for the ordinal.
func (r *Resource) TemplatedClaims() (claims []kube.Key) {
	if r.Kind.GroupKind() != statefulSetKind {
		return nil
	}
	for _, template := range claimTemplates(r.template) {
		name, _, _ := unstructured.NestedString(template, "metadata", "name")
		claims = append(claims, kube.Key{Kind: claimKind, Namespace: cmp.Or(r.Namespace, r.plan.Bundle.Namespace), Name: name + "-" + r.ObjectName + "-*"})
	}
	return claims
}

// keepTemplateSizes gives a StatefulSet's claim templates the live sizes, where those are larger.
func keepTemplateSizes(wanted, live *unstructured.Unstructured) {
	grown, path := claimTemplates(live.Object), drift.Field(requestedSize...)
	for i, template := range claimTemplates(wanted.Object) {
		if i < len(grown) && template != nil && RequestedSize(template).Cmp(*RequestedSize(grown[i])) < 0 {
			path.Set(template, path.Get(grown[i]))
		}
	}
}

// growth returns nil unless a size grows and none shrinks.
func growth(wanted, live *unstructured.Unstructured) *Growth {
	if wanted.GroupVersionKind().GroupKind() != statefulSetKind || len(claimTemplates(wanted.Object)) != len(claimTemplates(live.Object)) {
		return nil
	}
	g := &Growth{Rest: wanted.DeepCopy(), Copy: live.DeepCopy(), Record: v1.Expansion{UID: live.GetUID()}, sizes: map[string]resource.Quantity{}}
	copied := claimTemplates(g.Copy.Object)
	for i, template := range claimTemplates(g.Rest.Object) {
		before, after := RequestedSize(copied[i]), RequestedSize(template)
		switch after.Cmp(*before) {
		case -1:
			return nil
		case 1:
			name, _, _ := unstructured.NestedString(copied[i], "metadata", "name")
			g.sizes[name+"-"+live.GetName()+"-*"] = *after
			// Both have this path, since a size was read there.
			_ = unstructured.SetNestedField(template, before.String(), requestedSize...)
			_ = unstructured.SetNestedField(copied[i], after.String(), requestedSize...)
		}
	}
	if len(g.sizes) == 0 {
		return nil
	}
	g.Record.Replicas, _, _ = unstructured.NestedInt64(live.Object, "spec", "replicas")
	delete(g.Copy.Object, "status")
	for _, key := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "selfLink"} {
		unstructured.RemoveNestedField(g.Copy.Object, "metadata", key)
	}
	g.Copy.SetManagedFields(slices.DeleteFunc(live.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Subresource == "status" }))
	return g
}

// With returns a copy of a StatefulSet that has the grown templates.
func (g *Growth) With(statefulSet *unstructured.Unstructured) *unstructured.Unstructured {
	grown, path := statefulSet.DeepCopy(), drift.Field("spec", "volumeClaimTemplates")
	path.Set(grown.Object, path.Get(g.Copy.Object))
	return grown
}

// SizeFor returns the size to which a claim must grow, if it is one of the StatefulSet's and is smaller.
func (g *Growth) SizeFor(claim *unstructured.Unstructured) (size resource.Quantity, grows bool) {
	for _, use := range podspec.Aliases(claimKind.Kind, claim.GetName()) {
		if size, ours := g.sizes[use.Name]; ours {
			return size, RequestedSize(claim.Object).Cmp(size) < 0 && claim.GetDeletionTimestamp() == nil
		}
	}
	return size, false
}

// DeletesClaims reports whether a StatefulSet's claims are deleted with it.
func DeletesClaims(statefulSet *unstructured.Unstructured) bool {
	return deletesClaims(statefulSet, "whenDeleted")
}

// ScalingDeletesClaims reports whether a change of a StatefulSet removes pods whose claims are then deleted.
func ScalingDeletesClaims(before, after *unstructured.Unstructured) bool {
	count, _, _ := unstructured.NestedInt64(before.Object, "spec", "replicas")
	next, declared, _ := unstructured.NestedInt64(after.Object, "spec", "replicas")
	return declared && next < count && deletesClaims(after, "whenScaled")
}

func deletesClaims(statefulSet *unstructured.Unstructured, when string) bool {
	policy, _, _ := unstructured.NestedString(statefulSet.Object, "spec", "persistentVolumeClaimRetentionPolicy", when)
	return policy == string(appsv1.DeletePersistentVolumeClaimRetentionPolicyType)
}
