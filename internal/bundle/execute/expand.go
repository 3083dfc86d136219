package execute

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/kube/apierror"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// copyKey is the key of a StatefulSet's copy in its Secret.
const copyKey = "statefulset.json"

// expand resizes a StatefulSet's claims, and deletes the StatefulSet with its pods left running; restore then creates it again. It
// takes two passes, because the stored status must name a copy of the StatefulSet before the deletion. Each step can be repeated.
func (x *Executor) expand(ctx context.Context, t Target, live *unstructured.Unstructured, w *plan.Write, refusal immutableError) (*unstructured.Unstructured, error) {
	server, g := x.Cluster.Direct(), w.Growth
	rest, err := server.Dry().Apply(ctx, t, live, &plan.Write{Object: g.Rest})
	switch {
	case apierror.Immutable(err):
		return nil, refusal // More than the sizes has changed.
	case err != nil && len(apierror.InvalidFields(err)) == 0:
		return nil, err
	}
	claims, err := x.claimsToExpand(ctx, t, g)
	if err == nil {
		err = rehearseExpansion(ctx, server.Dry(), t, w, claims)
	}
	if err == nil && x.Preview == nil {
		err = server.Dry().Delete(ctx, t, live, ForExpansion)
	}
	if err != nil {
		return nil, fmt.Errorf("the claims cannot be expanded, so nothing is deleted: %w; fix that, or undo the change of size", err)
	}
	if x.Preview != nil {
		return x.Preview(t, g.With(cmp.Or(rest, live)), fmt.Sprintf("its claims are expanded (%d), and it is created again; its pods keep running", len(claims))), nil
	}

	if err := expandClaims(ctx, server, claims); err != nil {
		return nil, err
	}
	if err := keepClaims(ctx, server, t, live); err != nil {
		return nil, err
	}
	if err := x.storeCopy(ctx, g); err != nil {
		return nil, fmt.Errorf("its copy cannot be stored, so nothing is deleted: %w", err)
	}
	if !slices.ContainsFunc(x.Plan.Bundle.Status.Resources, func(r v1.ResourceStatus) bool { return r.Expansion == g.Record }) {
		return nil, Refusal{verdict.Progressing("its claims are expanded; it is created again next, and its pods keep running")}
	}
	return nil, x.Cluster.Delete(ctx, t, live, ForExpansion)
}

// claimExpansion is a claim, and the merge patch that expands it.
type claimExpansion struct {
	Target
	patch []byte
}

func (x *Executor) claimsToExpand(ctx context.Context, owner Target, g *plan.Growth) (claims []claimExpansion, err error) {
	kind := kube.Kind{GroupVersionKind: claimKind, Resource: "persistentvolumeclaims", Namespaced: true}
	err = x.survey.each(ctx, claimKind, func(claim *unstructured.Unstructured) {
		if size, grows := g.SizeFor(claim); grows {
			t := Target{Resource: owner.Resource, Key: kube.Key{Kind: kind.GroupKind(), Namespace: claim.GetNamespace(), Name: claim.GetName()}, Kind: kind}
			claims = append(claims, claimExpansion{t, fmt.Appendf(nil, `{"spec":{"resources":{"requests":{"storage":%q}}}}`, size.String())})
		}
	}, client.InNamespace(owner.Key.Namespace))
	return claims, err
}

func expandClaims(ctx context.Context, server Server, claims []claimExpansion) error {
	for _, claim := range claims {
		if _, err := server.merge(ctx, claim.Target, claim.patch); err != nil {
			return err
		}
	}
	return nil
}

// rehearseExpansion tries the steps as dry runs, since a claim that has grown cannot shrink again.
func rehearseExpansion(ctx context.Context, dry Server, t Target, w *plan.Write, claims []claimExpansion) error {
	for _, replacement := range []*unstructured.Unstructured{w.Fresh(), w.Growth.Copy} {
		if err := dry.CheckReplacement(ctx, t, replacement); err != nil {
			return err
		}
	}
	return expandClaims(ctx, dry, claims)
}

// keepClaims sets whenDeleted to Retain until the next apply, and waits until the StatefulSet's controller has seen that.
// Otherwise that controller could add a claim's owner reference again, just after the orphaning deletion has removed it.
func keepClaims(ctx context.Context, server Server, t Target, live *unstructured.Unstructured) error {
	waiting := Refusal{verdict.Progressing("its claims are expanded; waiting for its controller before it is created again")}
	if plan.DeletesClaims(live) {
		_, err := server.merge(ctx, t, []byte(`{"spec":{"persistentVolumeClaimRetentionPolicy":{"whenDeleted":"Retain"}}}`))
		return cmp.Or[error](err, waiting)
	}
	if observed, _, _ := unstructured.NestedInt64(live.Object, "status", "observedGeneration"); observed < live.GetGeneration() {
		return waiting
	}
	return nil
}

// copyTarget locates the copy of a StatefulSet. It is a Secret, because the object may hold secret values.
func (x *Executor) copyTarget(e v1.Expansion) Target {
	return OwnSecret(x.Plan.Bundle, "sheaf-"+string(e.UID))
}

func (x *Executor) storeCopy(ctx context.Context, g *plan.Growth) error {
	data, err := g.Copy.MarshalJSON()
	if err != nil {
		return err
	}
	t, b := x.copyTarget(g.Record), x.Plan.Bundle
	secret := &unstructured.Unstructured{Object: map[string]any{"data": map[string]any{copyKey: base64.StdEncoding.EncodeToString(data)}}}
	secret.SetGroupVersionKind(t.Kind.GroupVersionKind)
	secret.SetName(t.Key.Name)
	secret.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: v1.GroupVersion.String(), Kind: v1.BundleKind.Kind, Name: b.Name, UID: b.UID}})
	stored, err := x.Cluster.Direct().apply(ctx, t, secret, true)
	if err == nil {
		g.Record.CopyVersion = stored.GetResourceVersion()
	}
	return err
}

// restore recreates a StatefulSet that expand has deleted, with its managedFields, so that other clients still own the fields that
// they had set. It returns the resulting object. If the copy is missing or has been changed, it leaves the creation to the plan.
func (x *Executor) restore(ctx context.Context, t Target, record *v1.ResourceStatus, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	e := record.Expansion
	if e.UID == "" || x.Preview != nil || live != nil && (live.GetUID() == e.UID || drift.Fields(live) != "") {
		return live, nil
	}
	server := x.Cluster.Direct()
	err := x.Requests.Do(ctx, t, "restore", func(ctx context.Context) error {
		secret, err := server.Get(ctx, x.copyTarget(e))
		if err != nil || secret == nil || secret.GetResourceVersion() != e.CopyVersion {
			return err
		}
		var stored corev1.Secret
		var saved unstructured.Unstructured
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(secret.Object, &stored); err != nil {
			return err
		}
		if err := saved.UnmarshalJSON(stored.Data[copyKey]); err != nil {
			return err
		}
		if live == nil {
			created, err := server.create(ctx, t, &saved)
			if err != nil {
				return err
			}
			live = created
		}
		if inventory.BundleUID(live) != string(x.Plan.Bundle.UID) {
			return nil // Someone else has taken the name.
		}
		restored, err := x.Cluster.PatchMetadata(ctx, t, live, kube.MetadataPatch{ManagedFields: saved.GetManagedFields()})
		if err == nil {
			live, record.UID, record.Tracking = restored, restored.GetUID(), v1.Tracking{}
		}
		return err
	})
	return live, err
}

// endExpansion deletes the copy, and forgets it.
func (x *Executor) endExpansion(ctx context.Context, record *v1.ResourceStatus) error {
	if record.Expansion.UID == "" || x.Preview != nil {
		return nil
	}
	t, server := x.copyTarget(record.Expansion), x.Cluster.Direct()
	err := x.Requests.Do(ctx, t, "delete", func(ctx context.Context) error {
		return client.IgnoreNotFound(server.resource(t).Delete(ctx, t.Key.Name, metav1.DeleteOptions{}))
	})
	if err == nil {
		record.Expansion = v1.Expansion{}
	}
	return err
}

// restoreForRemoval finishes an expansion before its StatefulSet is removed. Otherwise the pods would have no owner, and never be deleted.
func (x *Executor) restoreForRemoval(ctx context.Context, t Target, record *v1.ResourceStatus) error {
	if record.Expansion.UID == "" {
		return nil
	}
	live, err := x.get(ctx, t)
	if err == nil && live != nil && live.GetUID() == record.Expansion.UID && live.GetDeletionTimestamp() != nil {
		err = Refusal{verdict.Deleting("waiting until its replacement can own its pods")}
	}
	if err == nil {
		_, err = x.restore(ctx, t, record, live)
	}
	if err != nil && verdictOf(err).Reason != v1.ReasonForbidden {
		x.Requests.WakeAt(x.Requests.Now().Add(time.Second))
		return err
	}
	return x.endExpansion(ctx, record)
}
