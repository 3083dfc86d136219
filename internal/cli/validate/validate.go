// Package validate checks Bundles, templates and instances with no cluster.
package validate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/kubernetes/scheme"
	openapierrors "k8s.io/kube-openapi/pkg/validation/errors"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/bundle/suggest"
	"sheaf.dev/sheaf/internal/cli/manifest"
	"sheaf.dev/sheaf/internal/crds"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Error is a mistake in a manifest.
type Error struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Field   string `json:"field"`
	Message string `json:"message"`
}

func (f Error) Error() string {
	if f.File == "" {
		return f.Message
	}
	return fmt.Sprintf("%s:%d: %s", f.File, f.Line, f.Message)
}

// Kinds that exist only in files. No cluster serves them.
const (
	TestKind   = "TemplateTest"
	RecipeKind = "Recipe"
)

var otherKinds = []string{v1.NodeDrainKind.Kind, v1.PodMoveKind.Kind, v1.BundleTemplateKind.Kind, v1.BundleTemplateRevisionKind.Kind, TestKind, RecipeKind}

// MeantAsBundle reports whether a document is meant to be a Bundle, even if it says so wrongly.
func MeantAsBundle(doc manifest.Document) bool {
	gvk := doc.GroupVersionKind()
	return gvk.Group == v1.GroupVersion.Group && !slices.Contains(otherKinds, gvk.Kind) ||
		gvk.Kind == v1.BundleKind.Kind && (gvk.Group == "" || gvk.Group == "smith.atlassian.com")
}

type checker struct {
	doc      manifest.Document
	kinds    Kinds
	mistakes []Error
	// overLimit says that a limit has been reported. All later objects would repeat it.
	overLimit bool
}

// add keeps only the first mistake of a field, since several checks may see one mistake.
func (c *checker) add(at, format string, args ...any) {
	if len(c.mistakes) < plan.MostErrors && !slices.ContainsFunc(c.mistakes, func(f Error) bool { return f.Field == at }) {
		c.mistakes = append(c.mistakes, Error{c.doc.File, c.doc.Line(at), at, fmt.Sprintf(format, args...)})
	}
}

// Bundle reads a Bundle as far as it can, and returns every mistake, by line. It
// is put in namespace if it names none.
func Bundle(ctx context.Context, doc manifest.Document, namespace string, kinds Kinds) (*v1.Bundle, []Error) {
	c := &checker{doc: doc, kinds: kinds}
	delete(doc.Object, "status")
	c.checkHead(v1.BundleKind.Kind)
	c.checkShape(doc.Object, reflect.TypeFor[v1.Bundle](), nil, "")
	malformed := slices.Clone(c.mistakes)

	// The decoder skips what has the wrong type, and that is reported already.
	b := &v1.Bundle{}
	data, _ := doc.MarshalJSON()
	_ = json.Unmarshal(data, b)
	b.Namespace = cmp.Or(b.Namespace, namespace)

	p := plan.Compile(b)
	p.CheckDuplicates(inventory.Identity{Namespace: b.Namespace}.Key)
	p.Rehearse(limit.Alone(ctx))
	for _, f := range p.Errors {
		if at := f.Field.String(); !slices.ContainsFunc(malformed, func(m Error) bool { return m.Field == at }) {
			c.mistakes = append(c.mistakes, Error{doc.File, doc.Line(at), at, f.String()})
			c.overLimit = c.overLimit || f.Reason == v1.ReasonLimitExceeded
		}
	}
	for _, r := range p.Resources {
		c.checkObject(r)
		c.checkPaths(p, r.References, field.NewPath("spec", "resources").Index(r.Index).Child("references"))
	}
	c.checkPaths(p, b.Spec.Outputs, field.NewPath("spec", "outputs"))
	c.checkSchema(v1.BundleKind.Kind)
	slices.SortStableFunc(c.mistakes, func(a, b Error) int { return a.Line - b.Line })
	return b, c.mistakes
}

func (c *checker) checkHead(wantKind string) {
	if want := v1.GroupVersion.String(); c.doc.GetAPIVersion() != want {
		c.add("apiVersion", "apiVersion is %q, and a %s's is %s", c.doc.GetAPIVersion(), wantKind, want)
	}
	if kind := c.doc.GetKind(); kind != wantKind {
		c.add("kind", "%s has no kind %q%s", v1.GroupVersion, kind, suggest.Near(kind, slices.Values(append([]string{wantKind}, otherKinds...))))
	}
	c.checkName()
}

func (c *checker) checkName() {
	if name := c.doc.GetName(); name == "" {
		c.add("metadata.name", "metadata.name is required")
	} else if len(validation.IsDNS1123Subdomain(name)) > 0 {
		c.add("metadata.name", "metadata.name %q must be lower-case letters, digits, - and ., at most 253", name)
	}
}

// checkObject renders the object with its references' examples.
func (c *checker) checkObject(r *plan.Resource) {
	if r.External() || r.ObjectName == "" || c.overLimit {
		return
	}
	at := field.NewPath("spec", "resources").Index(r.Index).Child("spec", "object")
	prefix := fmt.Sprintf("resource %q: ", r.Name)
	sample, err := r.Sample()
	if err != nil {
		c.overLimit = errors.Is(err, limit.ErrExceeded)
		c.add(at.String(), "%s%v", prefix, err)
		return
	}
	c.checkKind(sample, sample, at, prefix)
}

// checkKind checks an object of a built-in kind against its Go type, and any other against its CRD if that is known.
// written is the same object with all its placeholders.
func (c *checker) checkKind(sample, written map[string]any, at *field.Path, prefix string) {
	kind := (&unstructured.Unstructured{Object: sample}).GroupVersionKind()
	types := scheme.Scheme.KnownTypes(kind.GroupVersion())
	switch typ, known := types[kind.Kind]; {
	case known:
		c.checkShape(sample, typ, at, prefix)
		c.checkObjectName(sample, at, prefix)
	case len(types) > 0:
		c.add(at.Child("kind").String(), "%s%s has no kind %q%s", prefix, kind.GroupVersion(), kind.Kind, suggest.Near(kind.Kind, maps.Keys(types)))
	default:
		c.checkShape(sample["metadata"], reflect.TypeFor[metav1.ObjectMeta](), at.Child("metadata"), prefix)
		c.checkCustom(sample, written, at, prefix)
	}
}

// CheckFields reports each field of a document that its Go type lacks, or has with another type.
func CheckFields[T any](doc manifest.Document) []Error {
	c := &checker{doc: doc}
	c.checkShape(doc.Object, reflect.TypeFor[T](), nil, "")
	return c.mistakes
}

// checkSchema applies the patterns, bounds and choices that the server would.
func (c *checker) checkSchema(kind string) {
	for _, err := range crds.Validate(kind, c.doc.Object) {
		// A null is an absent field to the server, and types are checked already.
		failure, ok := errors.AsType[*openapierrors.Validation](err)
		if !ok || failure.Code() == openapierrors.InvalidTypeCode {
			continue
		}
		at := strings.TrimPrefix(failure.Name, ".")
		message := strings.TrimPrefix(strings.Replace(err.Error(), " in body", "", 1), ".")
		if value, ok := failure.Value.(string); ok && len(failure.Values) > 0 {
			choices := make([]string, len(failure.Values))
			for i, choice := range failure.Values {
				choices[i] = fmt.Sprint(choice)
			}
			message += suggest.Near(value, slices.Values(choices))
		}
		c.add(at, "%s", message)
	}
}
