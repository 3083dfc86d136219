package diff

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/redact"
	"sheaf.dev/sheaf/internal/kube/apierror"
)

// Object returns what a forced server-side apply of a plain object would do, if the objects given to With were
// applied first. The Action is empty if it would change nothing.
func (c Cluster) Object(ctx context.Context, obj *unstructured.Unstructured) (Change, error) {
	change := Change{Action: Update, Kind: obj.GetKind(), Namespace: obj.GetNamespace(), Name: obj.GetName()}
	live, after := &unstructured.Unstructured{}, obj.DeepCopy()
	live.SetGroupVersionKind(obj.GroupVersionKind())
	err := c.reader.Get(ctx, client.ObjectKeyFromObject(obj), live)
	if meta.IsNoMatchError(err) && c.definition(obj.GroupVersionKind().GroupKind()) == nil {
		change.Action, change.Notes = Fail, []string{err.Error()}
		return change, nil
	} else if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		change.Action, live, err = Create, nil, nil
	}
	if err == nil {
		err = c.reader.Apply(ctx, client.ApplyConfigurationFromUnstructured(after), client.ForceOwnership, client.DryRunAll)
	}
	secrets := redact.In(obj)
	secrets.Merge(redact.In(live))
	switch {
	// Its namespace, its kind or the role that it binds may be created just before it.
	case err == nil, change.Action == Create && (apierrors.IsNotFound(err) || meta.IsNoMatchError(err)):
	case apierror.Unauthorised(err), apierror.Verdict(err).Stalls():
		change.Action, change.Notes = Fail, []string{secrets.Scrub(err.Error())}
		return change, nil
	default:
		return change, fmt.Errorf("%s %s: %w", obj.GetKind(), obj.GetName(), err)
	}
	if live == nil {
		after = obj
	}
	was, is := forComparison(live), forComparison(after)
	if reflect.DeepEqual(was, is) {
		return Change{}, nil
	}
	mask(was, is, nil, func(string, any) bool { return false })
	change.Diff, err = Unified(was, is)
	return change, err
}

// definition returns the CRD of a kind if it is among the objects given to With, and otherwise nil.
func (c Cluster) definition(kind schema.GroupKind) *apiextv1.CustomResourceDefinition {
	at := slices.IndexFunc(c.beside, func(obj *unstructured.Unstructured) bool {
		group, _, _ := unstructured.NestedString(obj.Object, "spec", "group")
		name, _, _ := unstructured.NestedString(obj.Object, "spec", "names", "kind")
		return obj.GetKind() == "CustomResourceDefinition" && kind == schema.GroupKind{Group: group, Kind: name}
	})
	crd := &apiextv1.CustomResourceDefinition{}
	if at < 0 || runtime.DefaultUnstructuredConverter.FromUnstructured(c.beside[at].Object, crd) != nil {
		return nil
	}
	crd.Status.AcceptedNames = crd.Spec.Names
	crd.Status.Conditions = []apiextv1.CustomResourceDefinitionCondition{
		{Type: apiextv1.Established, Status: apiextv1.ConditionTrue}, {Type: apiextv1.NamesAccepted, Status: apiextv1.ConditionTrue},
	}
	return crd
}
