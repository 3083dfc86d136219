package pack

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/summary"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// note is something that the reader must know about some objects. Each is said once.
type note struct {
	text    string
	objects []*object
}

const leftOut = "is left out: "

func (p *packer) note(o *object, format string, args ...any) {
	text := fmt.Sprintf(p.spell(format), args...)
	at := slices.IndexFunc(p.notes, func(n note) bool { return n.text == text })
	if at < 0 {
		at, p.notes = len(p.notes), append(p.notes, note{text: text})
	}
	p.notes[at].objects = append(p.notes[at].objects, o)
}

// String names every object that is left out, and the first few of any other note.
func (n note) String() string {
	const few = 3
	var names []string
	for _, o := range n.objects {
		names = append(names, o.GetKind()+" "+cmp.Or(o.GetName(), o.GetGenerateName()))
	}
	text, others := fmt.Sprintf("%s: %s %s", n.objects[0].At(""), names[0], n.text), names[1:]
	if len(others) > few && !strings.HasPrefix(n.text, leftOut) {
		others = append(others[:few:few], fmt.Sprintf("%d more", len(others)-few))
	}
	if len(others) > 0 {
		text += ". The same holds for " + strings.Join(others, ", ")
	}
	return text
}

// noteNeeds notes what an object in the Bundle needs.
func (p *packer) noteNeeds(o *object, optedIn sets.Set[schema.GroupKind]) {
	custom := !kube.BuiltinGroup(o.kind.Group) && o.kind != v1.BundleKind.GroupKind()
	if p.ServiceAccount == "" && o.beyondEdit() != "" {
		p.note(o, "needs spec.serviceAccountName, naming an account that may manage it; --service-account prints one, together with --bundle-namespace")
	}
	if custom && !optedIn.Has(o.kind) {
		choice := "--watch-only"
		if p.ServiceAccount == "" {
			choice = "--for-editors unless the edit role has the kind"
		}
		p.note(o, "needs its kind opted in: run sheaf enable -f on the Bundle, with %s", choice)
	}
	sharesNamespace := p.ServiceAccount != "" && p.bundleNamespace() == p.Namespace
	if sharesNamespace && (o.beyondEdit() != "" && p.BundleNamespace != "" || custom && o.beyondEdit() == "" && !p.ForEditors) {
		p.note(o, "is managed by an account that the editors of the Bundle's namespace can use; if they must not, set --bundle-namespace to another namespace")
	}
	if o.hasSecretValues() && !o.beside && p.Occasion == "" {
		p.note(o, "has its values in the Bundle, so keep that out of git, or use --secrets=separate. A Recipe also keeps a password that a chart draws at each render")
	}
	if o.runs() && p.Adopt {
		p.note(o, "was a hook, and runs when the Bundle is applied unless it still exists; remove its resource if it must not")
	}
}

// SizeNote returns a warning if a Bundle is too large for client-side apply, or "".
func SizeNote(b *v1.Bundle) string {
	if size := summary.Size(*b); size > validation.TotalAnnotationSizeLimitB {
		return fmt.Sprintf("the Bundle %s takes %d KiB, and client-side kubectl apply fails past %d KiB; use kubectl apply --server-side", b.Name, size>>10, validation.TotalAnnotationSizeLimitB>>10)
	}
	return ""
}

// describeLargest names the objects that take the most room.
func describeLargest(b *v1.Bundle) string {
	const named = 5
	resources := slices.DeleteFunc(slices.Clone(b.Spec.Resources), func(r v1.Resource) bool { return r.Spec.Object == nil })
	slices.SortStableFunc(resources, func(a, b v1.Resource) int { return len(b.Spec.Object.Raw) - len(a.Spec.Object.Raw) })
	var names []string
	for _, r := range resources[:min(len(resources), named)] {
		names = append(names, fmt.Sprintf("%s (%d KiB)", r.Name, len(r.Spec.Object.Raw)>>10))
	}
	return "The largest are " + strings.Join(names, ", ")
}
