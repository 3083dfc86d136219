// Package pack turns plain manifests into a Bundle.
package pack

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/access"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/cli/manifest"
	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Options shape the Bundle.
type Options struct {
	Name string
	// Namespace defaults to the one that the manifests agree on, if they do.
	Namespace string
	Adopt     bool
}

var unsafeInName = regexp.MustCompile(`[^a-z0-9.]+`)

// Pack returns the Bundle, and a note on each thing that it could not carry over.
func Pack(docs []manifest.Document, o Options) (b *v1.Bundle, notes []string, err error) {
	b = &v1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: o.Name, Namespace: cmp.Or(o.Namespace, commonNamespace(docs))}}
	b.SetGroupVersionKind(v1.BundleKind)

	var kept []manifest.Document
	for _, doc := range docs {
		note, keep := assess(doc, b.Namespace)
		if note != "" {
			notes = append(notes, fmt.Sprintf("%s: %s %s %s", doc.At(""), doc.GetKind(), cmp.Or(doc.GetName(), doc.GetGenerateName()), note))
		}
		if keep {
			tidy(doc, b.Namespace)
			kept = append(kept, doc)
		}
	}
	if len(kept) == 0 {
		return nil, notes, errors.New("there is no object to pack")
	}

	names := resourceNames(kept)
	for i, needs := range dependencies(kept) {
		r := v1.Resource{Name: names[i], Adopt: o.Adopt, Spec: v1.ResourceSpec{Object: &runtime.RawExtension{}}}
		if kept[i].GetAnnotations()["helm.sh/resource-policy"] == "keep" {
			r.DeletionPolicy = v1.DeletionRetain
		}
		for _, need := range needs {
			r.References = append(r.References, v1.Reference{Resource: names[need]})
		}
		if r.Spec.Object.Raw, err = json.Marshal(reference.Escape(kept[i].Object)); err != nil {
			return nil, notes, err
		}
		b.Spec.Resources = append(b.Spec.Resources, r)
	}

	p := plan.Compile(b)
	p.CheckDuplicates(inventory.Identity{Namespace: b.Namespace}.Key)
	for _, mistake := range p.Errors {
		where := ""
		if i := slices.Index(names, mistake.Resource); i >= 0 {
			where = kept[i].At("") + ": "
		}
		err = errors.Join(err, errors.New(where+mistake.String()))
	}
	return b, notes, err
}

func commonNamespace(docs []manifest.Document) string {
	named := sets.New[string]()
	for _, doc := range docs {
		named.Insert(doc.GetNamespace())
	}
	if named.Delete("").Len() == 1 {
		return named.UnsortedList()[0]
	}
	return ""
}

// assess says what a reader must know about an object, and whether it goes in.
func assess(doc manifest.Document, home string) (note string, keep bool) {
	annotations, gvk := doc.GetAnnotations(), doc.GroupVersionKind()
	resource, _ := meta.UnsafeGuessKindToResource(gvk) // The guess is right for each allowed kind.
	builtin := kube.BuiltinGroup(gvk.Group)
	switch hook := cmp.Or(annotations["helm.sh/hook"], annotations["argocd.argoproj.io/hook"]); {
	case hook != "":
		return fmt.Sprintf("is left out: it is a hook (%s). To run it with each release, add it as a resource that others depend on", hook), false
	case doc.GetName() == "":
		return "is left out: a Bundle needs a fixed metadata.name", false
	case metav1.GetControllerOfNoCopy(&doc.Unstructured) != nil:
		return "is left out: another object controls it", false
	case builtin && !access.Allowed.Has(resource.GroupResource()), doc.GetNamespace() != "" && doc.GetNamespace() != home:
		return "needs spec.serviceAccountName, naming an account that may manage it", true
	case !builtin && gvk.GroupKind() != v1.BundleKind.GroupKind():
		return "needs its kind opted in: see sheaf enable", true
	}
	return "", true
}

// tidy drops what belongs to the server or to the tool that made the object.
func tidy(doc manifest.Document, home string) {
	plan.RemoveServerFields(doc.Object)
	if doc.GetNamespace() == home {
		doc.SetNamespace("")
	}
	unstructured.RemoveNestedField(doc.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	if doc.GetLabels()["app.kubernetes.io/managed-by"] == "Helm" {
		unstructured.RemoveNestedField(doc.Object, "metadata", "labels", "app.kubernetes.io/managed-by")
	}
	for _, field := range []string{"annotations", "labels"} {
		if entries, _, err := unstructured.NestedMap(doc.Object, "metadata", field); err == nil && len(entries) == 0 {
			unstructured.RemoveNestedField(doc.Object, "metadata", field)
		}
	}
}

func resourceNames(docs []manifest.Document) []string {
	names, taken := make([]string, len(docs)), sets.New[string]()
	for i, doc := range docs {
		const longest = 240
		base := unsafeInName.ReplaceAllString(strings.ToLower(doc.GetKind()+"-"+doc.GetName()), "-")
		base = strings.Trim(base[:min(len(base), longest)], "-.")
		names[i] = base
		for n := 2; taken.Has(names[i]); n++ {
			names[i] = fmt.Sprint(base, "-", n)
		}
		taken.Insert(names[i])
	}
	return names
}
