// Package pack turns plain manifests into a Bundle.
package pack

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/cli/manifest"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Options shape the Bundle.
type Options struct {
	Name string
	// Namespace is that of the objects. It defaults to the one that the manifests agree on, if they do.
	Namespace string
	Adopt     bool
	// ServiceAccount, if set, is the Bundle's, and is printed with its permissions.
	ServiceAccount string
	// BundleNamespace, if set, holds the Bundle and its ServiceAccount in place of Namespace.
	BundleNamespace string
	// ForEditors gives the kinds that are opted in to the edit role, and to Bundles with no service account.
	ForEditors bool
	// SeparateSecrets and SeparateCRDs print those objects beside the Bundle.
	SeparateSecrets, SeparateCRDs bool
}

// Result is a Bundle, with what it needs.
type Result struct {
	Bundle *v1.Bundle
	// Beside are to be applied before the Bundle, in this order.
	Beside []runtime.Object
	// Notes say what could not be carried over, and what is left to do.
	Notes []string
}

type packer struct {
	Options
	objects []*object
	notes   []note
	// early are the Namespaces that must exist before the Bundle does, and which it then adopts.
	early sets.Set[string]
}

// Pack returns its notes also with an error.
func Pack(docs []manifest.Document, o Options) (Result, error) {
	p, r := &packer{Options: o, early: sets.New[string]()}, Result{}
	err := p.read(docs)
	if err == nil {
		kindsErr := p.checkKinds()
		r.Beside = p.separate()
		accountErr := p.checkAccount()
		r.Bundle, err = p.bundle()
		err = errors.Join(kindsErr, accountErr, err)
	}
	for _, n := range p.notes {
		r.Notes = append(r.Notes, n.String())
	}
	if err == nil && SizeNote(r.Bundle) != "" {
		r.Notes = append(r.Notes, SizeNote(r.Bundle))
	}
	return r, err
}

// read picks the objects that can be packed, and tidies them.
func (p *packer) read(docs []manifest.Document) error {
	hooks := sets.New[id]()
	for _, doc := range docs {
		o := &object{Document: doc, kind: doc.GroupVersionKind().GroupKind()}
		hook, err := o.readStage()
		switch {
		case err != nil:
			return fmt.Errorf("%s: %s %s: %w", o.At(""), o.GetKind(), o.GetName(), err)
		case hook != "":
			p.note(o, leftOut+"it is a hook (%s), and a Bundle has no such step", hook)
		case o.GetName() == "":
			p.note(o, leftOut+"a Bundle needs a fixed metadata.name")
		case metav1.GetControllerOfNoCopy(&o.Unstructured) != nil:
			p.note(o, leftOut+"another object controls it")
		case o.hook && hooks.Has(o.id()):
			p.note(o, leftOut+"an earlier hook has the same name")
		default:
			p.objects = append(p.objects, o)
			if o.hook {
				hooks.Insert(o.id())
			}
		}
	}
	if len(p.objects) == 0 {
		return errors.New("there is no object to pack")
	}
	locate(p.objects)
	p.Namespace = cmp.Or(p.Namespace, p.commonNamespace())
	keepManagedBy := slices.ContainsFunc(p.objects, (*object).selectsByManager)
	for _, o := range p.objects {
		o.tidy(p.Namespace, keepManagedBy)
	}
	return nil
}

// commonNamespace returns the namespace that the objects agree on. A Bundle with an account can reach several, and takes the most common.
func (p *packer) commonNamespace() string {
	counts := map[string]int{}
	for _, o := range p.objects {
		counts[o.GetNamespace()]++
	}
	delete(counts, "")
	if len(counts) == 0 || len(counts) > 1 && p.ServiceAccount == "" {
		return ""
	}
	return slices.MaxFunc(slices.Sorted(maps.Keys(counts)), func(a, b string) int { return counts[a] - counts[b] })
}

// separate returns what is printed beside the Bundle. A Secret among those stays in it as a reference.
func (p *packer) separate() (beside []runtime.Object) {
	var kindRoles, secrets []runtime.Object
	optedIn := sets.New[schema.GroupKind]()
	for _, o := range p.objects {
		switch {
		case p.optsIn(o):
			o.SetAnnotations(labels.Merge(o.GetAnnotations(), labels.Set{v1.AnnotationEnabled: "true"}))
			o.beside, kindRoles = p.SeparateCRDs, append(kindRoles, p.kindRoles(o)...)
			optedIn.Insert(o.defines())
			if o.beside {
				beside = append(beside, &o.Unstructured)
			}
		case o.is("Secret") && p.SeparateSecrets && o.text("type") != string(corev1.SecretTypeServiceAccountToken):
			secret := o.DeepCopy()
			secret.SetNamespace(cmp.Or(o.GetNamespace(), p.Namespace))
			o.beside, secrets = true, append(secrets, secret)
			p.early.Insert(secret.GetNamespace())
		case p.ServiceAccount != "" && !o.clusterScoped:
			p.early.Insert(cmp.Or(o.GetNamespace(), p.Namespace))
		}
		// Adoption would otherwise remove the annotation that the printed account has.
		if p.isAccount(o) {
			o.SetAnnotations(labels.Merge(o.GetAnnotations(), labels.Set{v1.AnnotationAllowBundles: "true"}))
		}
	}
	if p.ServiceAccount != "" {
		p.early.Insert(p.bundleNamespace())
	}
	p.objects = slices.DeleteFunc(p.objects, func(o *object) bool { return o.beside && o.isCRD() })
	for _, o := range p.objects {
		p.noteNeeds(o, optedIn)
		if o.is("Namespace") && p.early.Has(o.GetName()) {
			beside = append(beside, &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: metav1.ObjectMeta{Name: o.GetName()}})
		}
	}
	return slices.Concat(beside, kindRoles, p.accountObjects(), secrets)
}

func (p *packer) bundle() (*v1.Bundle, error) {
	b := &v1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: p.Name, Namespace: p.bundleNamespace()}, Spec: v1.BundleSpec{ServiceAccountName: p.ServiceAccount, Resources: []v1.Resource{}}}
	b.SetGroupVersionKind(v1.BundleKind)
	if len(p.objects) > v1.MaxResources {
		return nil, fmt.Errorf("there are %d objects, and a Bundle holds at most %d; pack them into several", len(p.objects), v1.MaxResources)
	}
	names := resourceNames(p.objects)
	for i, needs := range dependencies(p.objects, p.Namespace) {
		r := p.resource(p.objects[i])
		r.Name = names[i]
		for _, need := range needs {
			r.References = append(r.References, v1.Reference{Resource: names[need]})
		}
		b.Spec.Resources = append(b.Spec.Resources, r)
	}

	compiled := plan.Compile(b)
	compiled.CheckDuplicates(inventory.Identity{Namespace: b.Namespace}.Key)
	compiled.CheckStorage(compiled.Declared())
	var errs []error
	for _, mistake := range compiled.Errors {
		text := mistake.String()
		if i := slices.Index(names, mistake.Resource); i >= 0 {
			text = p.objects[i].At("") + ": " + text
		} else if mistake.Reason == v1.ReasonLimitExceeded {
			text += ". " + describeLargest(b)
		}
		errs = append(errs, errors.New(text))
	}
	return b, errors.Join(errs...)
}

func (p *packer) resource(o *object) v1.Resource {
	if o.beside {
		return v1.Resource{Spec: v1.ResourceSpec{Reference: &v1.ObjectReference{APIVersion: o.GetAPIVersion(), Kind: o.GetKind(), Name: o.GetName(), Namespace: p.namespaceInBundle(o)}}}
	}
	existsFirst := o.is("Namespace") && (o.GetName() == p.Namespace || p.early.Has(o.GetName())) || p.isAccount(o)
	r := v1.Resource{Adopt: p.Adopt || existsFirst}
	o.setHookPolicies(&r)
	declared := o.DeepCopy()
	declared.SetNamespace(p.namespaceInBundle(o))
	data, _ := json.Marshal(reference.Escape(declared.Object)) // What was decoded from JSON encodes.
	r.Spec.Object = &runtime.RawExtension{Raw: data}
	return r
}

var unsafeInName = regexp.MustCompile(`[^a-z0-9.]+`)

func resourceNames(objects []*object) []string {
	names, taken := make([]string, len(objects)), sets.New[string]()
	for i, o := range objects {
		const longest = 240
		base := unsafeInName.ReplaceAllString(strings.ToLower(o.GetKind()+"-"+o.GetName()), "-")
		base = strings.Trim(base[:min(len(base), longest)], "-.")
		names[i] = base
		for n := 2; taken.Has(names[i]); n++ {
			names[i] = fmt.Sprint(base, "-", n)
		}
		taken.Insert(names[i])
	}
	return names
}
