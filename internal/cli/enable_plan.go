package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	rbacconfig "k8s.io/client-go/applyconfigurations/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/cli/roles"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// enabled is what opts one kind in.
type enabled struct {
	// roles are in the order in which they are applied, so that the controller never has more than the editors.
	roles  []*rbacv1.ClusterRole
	optIn  *metav1.PartialObjectMetadata
	access roles.Access
	// staysOpen says that the kind was to be watch-only, but a role that exists gives it to every Bundle.
	staysOpen bool
	// restored are the annotations that the CRD had lost.
	restored []string
}

// planEnabling fails unless every kind can be enabled. The choice is "" if the user has made none.
func planEnabling(existing roles.Cluster, crds []*apiextv1.CustomResourceDefinition, choice roles.Access, annotations map[string]string) (all []enabled, _ error) {
	var undecided []string
	for _, crd := range crds {
		kind, e := resourceOf(crd), enabled{optIn: annotated(crd.Name, maps.Clone(annotations)), access: cmp.Or(choice, roles.ForEditors)}
		switch {
		case crd.Spec.Scope == apiextv1.ClusterScoped:
			e.access = roles.WatchOnly // A Bundle with no account cannot reach it in any case.
		case choice == roles.ForEditors:
			e.roles = append(e.roles, roles.Editors(kind))
		case choice == roles.WatchOnly:
			e.staysOpen = existing.AccessTo(kind) == roles.ForEditors || len(existing.Loans(kind)) > 0
		case len(existing.EditLacks(kind)) > 0:
			undecided = append(undecided, crd.Name)
		}
		role := existing.Controller(kind, e.access)
		e.keepSettings(crd, role, existing[role.Name].Annotations)
		e.roles = append(e.roles, role)
		all = append(all, e)
	}
	if len(undecided) > 0 {
		return nil, fmt.Errorf("the edit role cannot manage %s, but every editor could through a Bundle; "+
			"choose --for-editors to add that to the edit role, or --watch-only to leave it to Bundles with a service account", strings.Join(undecided, ", "))
	}
	return all, nil
}

// keepSettings copies the kind's rules and class to its role, which outlives the CRD.
// A CRD that has been replaced, and so has lost its opt-in, gets those of the earlier copy back.
func (e *enabled) keepSettings(crd *apiextv1.CustomResourceDefinition, role *rbacv1.ClusterRole, copied map[string]string) {
	for _, key := range []string{v1.AnnotationReadyWhen, v1.AnnotationFailedWhen, v1.AnnotationHoldsData} {
		value := cmp.Or(e.optIn.Annotations[key], crd.Annotations[key])
		if value == "" && copied[key] != "" && crd.Annotations[v1.AnnotationEnabled] == "" {
			value, e.optIn.Annotations[key], e.restored = copied[key], copied[key], append(e.restored, key)
		}
		if value != "" {
			metav1.SetMetaDataAnnotation(&role.ObjectMeta, key, value)
		}
	}
}

func resourceOf(crd *apiextv1.CustomResourceDefinition) schema.GroupResource {
	return schema.GroupResource{Group: crd.Spec.Group, Resource: crd.Spec.Names.Plural}
}

// apply grants the rights first, so that the watch does not start by failing.
func (e enabled) apply(ctx context.Context, cluster client.Client) error {
	for _, wanted := range e.roles {
		var role rbacconfig.ClusterRoleApplyConfiguration
		_ = json.Unmarshal(raw(wanted).Raw, &role) // The two types have the same fields.
		if err := cluster.Apply(ctx, &role, client.ForceOwnership); err != nil {
			return err
		}
	}
	return annotate(ctx, cluster, e.optIn)
}

func annotated(crd string, annotations map[string]string) *metav1.PartialObjectMetadata {
	optIn := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: crd, Annotations: annotations}}
	optIn.SetGroupVersionKind(crdKind)
	return optIn
}

// annotate merges, so that a rule set earlier stays.
func annotate(ctx context.Context, cluster client.Client, optIn *metav1.PartialObjectMetadata) error {
	return cluster.Patch(ctx, optIn.DeepCopy(), client.RawPatch(types.MergePatchType, raw(optIn).Raw))
}
