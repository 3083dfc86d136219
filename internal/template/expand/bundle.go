package expand

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	openapierrors "k8s.io/kube-openapi/pkg/validation/errors"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/crds"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Identity is the value of v1.AnnotationInstance for an instance of a kind.
func Identity(kind schema.GroupKind, name string) string { return kind.String() + "/" + name }

// NewBundle returns the Bundle of an instance, with no owner.
func NewBundle(kind schema.GroupKind, in Instance, spec v1.BundleSpec) *v1.Bundle {
	return &v1.Bundle{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: v1.BundleKind.Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: in.Namespace, Name: in.Name, Annotations: map[string]string{v1.AnnotationInstance: Identity(kind, in.Name)}},
		Spec:       spec,
	}
}

// Check returns the first error for which the server or the Bundle controller would refuse an instance's spec.
func Check(in Instance, spec v1.BundleSpec) error {
	b := NewBundle(schema.GroupKind{}, in, spec)
	p := plan.Compile(b)
	p.CheckDuplicates(inventory.Identity{Namespace: b.Namespace}.Key)
	p.CheckStorage(p.Declared())
	if len(p.Errors) > 0 && p.Errors[0].Reason == v1.ReasonLimitExceeded {
		return limit.Errorf("%s", p.Errors[0])
	} else if len(p.Errors) > 0 {
		return errors.New(p.Errors[0].String())
	}
	// The manifests are left out, since the schema says nothing about them.
	b.Spec.Resources = slices.Clone(spec.Resources)
	for i := range b.Spec.Resources {
		b.Spec.Resources[i].Spec = v1.ResourceSpec{Object: &runtime.RawExtension{Raw: []byte("{}")}}
	}
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(b)
	if errs := crds.Validate(v1.BundleKind.Kind, object); len(errs) > 0 {
		return withName(slices.MinFunc(errs, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) }))
	}
	return err
}

// withName adds the value to the schema's error about a name. The instance's author cannot look it up, since no Bundle has it.
func withName(err error) error {
	if failure, ok := errors.AsType[*openapierrors.Validation](err); ok && strings.HasSuffix(failure.Name, ".name") {
		return fmt.Errorf("the name %.80q is invalid: %w", fmt.Sprint(failure.Value), err)
	}
	return err
}

// Digest identifies a spec, with all its settings but its release.
func Digest(spec v1.BundleSpec) string {
	// The policy is appended, so that the digest of a spec without one is as format revision 1 stored it.
	return drift.Digest([]any{plan.SpecDigest(spec), spec.Suspend, spec.History}) + string(spec.DeletionPolicy)
}

// Outline returns the template's resources as they are written, for a drawing.
func (t *Template) Outline() (spec v1.BundleSpec) {
	plain := strings.NewReplacer("!{", "{", "/", "").Replace
	for _, r := range t.resources {
		item := v1.Resource{Name: r.written, Optional: r.source["optional"] == true}
		for _, l := range r.links {
			item.References = append(item.References, v1.Reference{Name: l.name, Resource: l.written})
		}
		object, _, _ := unstructured.NestedMap(r.source, "spec", "object")
		if object == nil {
			ref, _, _ := unstructured.NestedStringMap(r.source, "spec", "reference")
			item.Spec.Reference = &v1.ObjectReference{APIVersion: ref["apiVersion"], Kind: ref["kind"], Name: plain(ref["name"])}
		} else {
			name, _, _ := unstructured.NestedString(object, "metadata", "name")
			data, _ := json.Marshal(map[string]any{"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": map[string]any{"name": plain(name)}})
			item.Spec.Object = &runtime.RawExtension{Raw: data}
		}
		spec.Resources = append(spec.Resources, item)
	}
	return spec
}
