package expand

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	openapierrors "k8s.io/kube-openapi/pkg/validation/errors"
	"k8s.io/utils/lru"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/crds"
	"sheaf.dev/sheaf/internal/template/crd"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// FindBundle returns the name of an instance's Bundle, and the Bundle that has this name, if any. get returns
// nil for a name that is free. A new Bundle gets the name that the instance asks for, or else the instance's
// name. If another instance's Bundle has the instance's name, it gets KIND-NAME.
func FindBundle(kind schema.GroupKind, in Instance, get func(name string) (*v1.Bundle, error)) (name string, _ *v1.Bundle, _ error) {
	name, long := cmp.Or(in.Bundle, in.Name), LongName(kind, in.Name)
	found := map[string]*v1.Bundle{}
	for _, candidate := range slices.Compact([]string{name, in.Name, long}) {
		b, err := get(candidate)
		if found[candidate] = b; err != nil || b != nil && IsBundleOf(b, kind, in.Name) {
			return candidate, b, err
		}
	}
	if b := found[name]; name == in.Name && b != nil && b.Annotations[v1.AnnotationInstance] != "" && metav1.GetControllerOfNoCopy(b) != nil {
		name = long
	}
	return name, found[name], nil
}

// LongName is the name of an instance's Bundle if another instance has taken its own.
func LongName(kind schema.GroupKind, name string) string {
	return strings.ToLower(kind.Kind) + "-" + name
}

// IsBundleOf reports whether a Bundle's controller or, if it has none, its annotation names an instance.
func IsBundleOf(b *v1.Bundle, kind schema.GroupKind, name string) bool {
	if owner := metav1.GetControllerOfNoCopy(b); owner != nil {
		return owner.Name == name && schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind() == kind
	}
	return b.Annotations[v1.AnnotationInstance] == inventory.InstanceID(kind, name)
}

// NewBundle returns the Bundle of an instance, with no owner.
func NewBundle(kind schema.GroupKind, in Instance, spec v1.BundleSpec) *v1.Bundle {
	return &v1.Bundle{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: v1.BundleKind.Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: in.Namespace, Name: cmp.Or(in.Bundle, in.Name), Annotations: map[string]string{v1.AnnotationInstance: inventory.InstanceID(kind, in.Name)}},
		Spec:       spec,
	}
}

// validOutlines holds the digests of specs, without their manifests, that the Bundle's schema has accepted. Most instances of a template share one.
var validOutlines = lru.New(256)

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
	outline := drift.Digest(b.Spec)
	if _, known := validOutlines.Get(outline); known {
		return nil
	}
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(b)
	if err != nil {
		return err
	}
	if errs := crds.Validate(v1.BundleKind.Kind, object); len(errs) > 0 {
		return withName(slices.MinFunc(errs, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) }))
	}
	validOutlines.Add(outline, nil)
	return nil
}

// withName adds the value to the schema's error about a name. The instance's author cannot look it up, since no Bundle has it.
func withName(err error) error {
	if failure, ok := errors.AsType[*openapierrors.Validation](err); ok && strings.HasSuffix(failure.Name, ".name") {
		return fmt.Errorf("the name %.80q is invalid: %w", fmt.Sprint(failure.Value), err)
	}
	return err
}

// Definition returns the CRD of a template that has this content.
func (t *Template) Definition(template string, api v1.TemplateAPI) *apiextv1.CustomResourceDefinition {
	return crd.Generate(template, api, t.Inputs, t.StatusFields())
}

// Digest identifies a spec, with all its settings except spec.release.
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
		for _, name := range r.needs()[len(r.links):] {
			item.References = append(item.References, v1.Reference{Resource: cmp.Or(t.loopOf(name), &resource{written: name}).written})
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
