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
	"k8s.io/apimachinery/pkg/util/validation"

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
	ForEditors    bool
	Secrets, CRDs Placement

	// Settings is the Bundle's spec without resources.
	Settings v1.BundleSpec
	Rules    []Rule
	Occasion Occasion
	// Spellings map a flag to the name that messages use in its place, such as a field of a Recipe.
	Spellings map[string]string
	// Again, if set, is a second render of the same chart, which shows the values that the chart generates at random.
	Again   []manifest.Document
	Cluster Cluster
}

// Placement says where the objects of a kind go. The default is Inline.
type Placement string

// Placements.
const (
	Inline Placement = "inline"
	// Separate prints them beside the Bundle.
	Separate Placement = "separate"
	// Omit leaves out the Secrets that have values. The Bundle refers to them.
	Omit Placement = "omit"
)

// spell rewrites the flags in a message.
func (o Options) spell(text string) string {
	for flag, spelling := range o.Spellings {
		text = strings.ReplaceAll(text, flag, spelling)
	}
	return text
}

// Check finds the names that Kubernetes would refuse.
func (o Options) Check() error {
	for _, option := range []struct {
		flag, value, of string
		check           func(string) []string
	}{
		{"--service-account", o.ServiceAccount, "service account", validation.IsDNS1123Subdomain},
		{"--namespace", o.Namespace, "namespace", validation.IsDNS1123Label},
		{"--bundle-namespace", o.BundleNamespace, "namespace", validation.IsDNS1123Label},
	} {
		if option.value != "" && len(option.check(option.value)) > 0 {
			return fmt.Errorf("%s: %q is not the name of a %s", o.spell(option.flag), option.value, option.of)
		}
	}
	if o.BundleNamespace != "" && o.ServiceAccount == "" {
		return fmt.Errorf("%s needs %s, because a Bundle with no account reaches only its own namespace", o.spell("--bundle-namespace"), o.spell("--service-account"))
	}
	if len(validation.IsDNS1123Subdomain(o.Name)) > 0 {
		return fmt.Errorf("%q cannot name a Bundle; use lower-case letters, digits, - and dots", o.Name)
	}
	return nil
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
	// all also has the objects that are left out.
	objects, all  []*object
	storedObjects []*object
	notes         []note
	// early are the Namespaces that must exist before the Bundle does, and which it then adopts.
	early sets.Set[string]
}

// Pack turns manifests into a Bundle. The result has its notes even if there is an error.
func Pack(docs []manifest.Document, o Options) (Result, error) {
	p, r := &packer{Options: o, early: sets.New[string]()}, Result{}
	err := p.read(docs)
	if err == nil {
		kindsErr := p.checkKinds()
		first, secrets := p.separate()
		accountErr := p.checkAccount()
		r.Bundle, err = p.bundle()
		var account []runtime.Object
		if choices := errors.Join(kindsErr, accountErr); choices != nil {
			err = errors.Join(errors.New(o.spell(choices.Error())), err)
		}
		if err == nil {
			account, err = p.accountObjects(p.Cluster.Unchanged(r.Bundle))
		}
		r.Beside = slices.Concat(first, account, secrets)
	}
	for _, n := range p.notes {
		r.Notes = append(r.Notes, n.String())
	}
	if err == nil && SizeNote(r.Bundle) != "" {
		r.Notes = append(r.Notes, SizeNote(r.Bundle))
	}
	return r, err
}

// read picks the objects that can be packed, and gives them the values that are to be declared.
func (p *packer) read(docs []manifest.Document) error {
	if err := p.pick(docs); err != nil {
		return err
	} else if len(p.objects) == 0 {
		return errors.New("there is no object to pack")
	}
	if err := p.applyRules(p.all); err != nil {
		return err
	}
	if p.Again != nil {
		again := &packer{Options: p.Options}
		if err := cmp.Or(again.pick(p.Again), p.pairUp(again.objects)); err != nil {
			return err
		}
		_ = again.applyRules(again.all) // It removes generated keys, and its mistakes are those of the first render.
		if err := p.keepDrawn(again.objects); err != nil {
			return err
		}
	}
	release := &packer{Options: p.Options}
	err := release.pick(p.Cluster.Release)
	p.compareWithRelease(release.objects)
	return err
}

// pick tidies copies of the manifests, and leaves out those that a Bundle cannot hold.
func (p *packer) pick(docs []manifest.Document) error {
	hooks := sets.New[id]()
	for _, doc := range docs {
		doc.Object = runtime.DeepCopyJSON(doc.Object)
		o := &object{Document: doc, kind: doc.GroupVersionKind().GroupKind()}
		p.all = append(p.all, o)
		why, err := o.readStage(p.Occasion)
		if o.is("Secret") && p.Occasion != "" {
			err = cmp.Or(err, plan.FoldStringData(o.Object))
		}
		switch {
		case err != nil:
			return fmt.Errorf("%s: %s %s: %w", o.At(""), o.GetKind(), o.GetName(), err)
		case why != "":
			p.note(o, leftOut+"%s", why)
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
	locate(p.objects, p.Cluster.Mapper)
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

// omits reports whether an object is a Secret that is printed nowhere.
func (p *packer) omits(o *object) bool { return p.Secrets == Omit && o.hasSecretValues() }

func (o *object) hasSecretValues() bool {
	data, _ := o.Object["data"].(map[string]any)
	plain, _ := o.Object["stringData"].(map[string]any)
	return o.is("Secret") && len(data)+len(plain) > 0
}

// separate returns the objects that are printed before the service account, and the Secrets that
// are printed after it. The Bundle keeps a reference to each of those Secrets.
func (p *packer) separate() (beside, secrets []runtime.Object) {
	var kindRoles []runtime.Object
	optedIn := sets.New[schema.GroupKind]()
	for _, o := range p.objects {
		switch {
		case p.optsIn(o):
			o.SetAnnotations(labels.Merge(o.GetAnnotations(), labels.Set{v1.AnnotationEnabled: "true"}))
			o.beside, kindRoles = p.CRDs == Separate, append(kindRoles, p.kindRoles(o)...)
			optedIn.Insert(o.defines())
			if o.beside {
				beside = append(beside, &o.Unstructured)
			}
		case p.omits(o):
			o.beside = true
			p.note(o, "has values, so the Bundle only refers to it, and waits until it exists; --secrets=separate prints it beside the Bundle, and --secrets=inline in it")
		case o.is("Secret") && p.Secrets == Separate && o.text("type") != string(corev1.SecretTypeServiceAccountToken):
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
	// A CRD that the stored Bundle has stays in it as a reference, so that it is not pruned.
	p.objects = slices.DeleteFunc(p.objects, func(o *object) bool { return o.beside && o.isCRD() && p.inStored(o) == nil })
	for _, o := range p.objects {
		p.noteNeeds(o, optedIn)
		if o.is("Namespace") && p.early.Has(o.GetName()) {
			beside = append(beside, Namespace(o.GetName()))
		}
	}
	return slices.Concat(beside, kindRoles), secrets
}

// Namespace returns a Namespace that has only its name.
func Namespace(name string) runtime.Object {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func (p *packer) bundle() (*v1.Bundle, error) {
	b := &v1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: p.Name, Namespace: p.bundleNamespace()}, Spec: p.Settings}
	b.Spec.ServiceAccountName, b.Spec.Resources = p.ServiceAccount, []v1.Resource{}
	b.SetGroupVersionKind(v1.BundleKind)
	if len(p.objects) > v1.MaxResources {
		return nil, fmt.Errorf("there are %d objects, and a Bundle holds at most %d; pack them into several", len(p.objects), v1.MaxResources)
	}
	names := resourceNames(p.objects)
	var succeeded []string
	for i, needs := range dependencies(p.objects, p.Namespace) {
		r := p.resource(p.objects[i])
		r.Name = names[i]
		if p.objects[i].succeeded {
			succeeded = append(succeeded, p.objects[i].GetName())
		}
		for _, need := range needs {
			r.References = append(r.References, v1.Reference{Resource: names[need]})
		}
		b.Spec.Resources = append(b.Spec.Resources, r)
	}
	if len(succeeded) > 0 {
		b.Annotations = map[string]string{v1.AnnotationSucceededJobs: strings.Join(succeeded, ",")}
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
		ref := &v1.ObjectReference{APIVersion: o.GetAPIVersion(), Kind: o.GetKind(), Name: o.GetName(), Namespace: p.namespaceInBundle(o)}
		return v1.Resource{Timeout: o.settings.Timeout, Optional: o.settings.Optional, Spec: v1.ResourceSpec{Reference: ref}}
	}
	existsFirst := o.is("Namespace") && (o.GetName() == p.Namespace || p.early.Has(o.GetName())) || p.isAccount(o)
	r := v1.Resource{Adopt: p.Adopt || existsFirst}
	o.setHookPolicies(&r)
	r = overlay(r, o.settings)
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
		base = cmp.Or(o.settings.Name, base)
		names[i] = base
		for n := 2; taken.Has(names[i]); n++ {
			names[i] = fmt.Sprint(base, "-", n)
		}
		taken.Insert(names[i])
	}
	return names
}
