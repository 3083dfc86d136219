package kro

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sheaf.dev/sheaf/internal/bundle/access"
	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// bundle is the part of a template's bundle that the conversion writes.
type bundle struct {
	ServiceAccountName string               `json:"serviceAccountName,omitempty"`
	DisruptionBudget   *v1.DisruptionBudget `json:"disruptionBudget,omitempty"`
	Resources          []*resource          `json:"resources"`
}

type resource struct {
	Name      string            `json:"name"`
	When      string            `json:"when,omitempty"`
	ForEach   map[string]string `json:"forEach,omitempty"`
	ReadyWhen string            `json:"readyWhen,omitempty"`
	Spec      struct {
		Object    any                 `json:"object,omitempty"`
		Reference *v1.ObjectReference `json:"reference,omitempty"`
	} `json:"spec"`

	// conditions are the resource's own includeWhen expressions, and uses are the resources that it reads.
	conditions, uses []string
}

func (c *converter) bundle() bundle {
	b, byID := bundle{ServiceAccountName: c.account, Resources: []*resource{}}, map[string]*resource{}
	for i, source := range c.Spec.Resources {
		at := resourcesPath.Index(i)
		if byID[source.ID] != nil {
			c.fail(at.Child("id"), "another resource has this id")
		}
		byID[source.ID] = c.resource(source, at)
		b.Resources = append(b.Resources, byID[source.ID])

		obj := unstructured.Unstructured{Object: source.Template}
		if kind := obj.GroupVersionKind(); kind.Group == "apps" && (kind.Kind == "Deployment" || kind.Kind == "StatefulSet") {
			b.DisruptionBudget = &v1.DisruptionBudget{Disabled: true}
			c.note(resourcesPath, "kro adds no PodDisruptionBudget, so bundle.disruptionBudget turns off those that Sheaf would add")
		}
		c.noteRights(obj, at.Child("template"))
	}
	for _, r := range b.Resources {
		r.When = allOf(r.allConditions(byID, map[*resource]bool{}))
	}
	return b
}

// allConditions returns the conditions of r and of the resources that it reads, because kro omits every resource that depends on an omitted one.
func (r *resource) allConditions(byID map[string]*resource, seen map[*resource]bool) (all []string) {
	if seen[r] {
		return nil
	}
	seen[r] = true
	for _, id := range r.uses {
		all = append(all, byID[id].allConditions(byID, seen)...)
	}
	var distinct []string
	for _, condition := range append(all, r.conditions...) {
		if !slices.Contains(distinct, condition) {
			distinct = append(distinct, condition)
		}
	}
	return distinct
}

func (c *converter) resource(source Resource, at *field.Path) *resource {
	r := &resource{Name: source.ID, ForEach: map[string]string{}}
	s := scope{converter: c, uses: &r.uses}
	for i, condition := range source.IncludeWhen {
		r.conditions = append(r.conditions, s.alone(condition, at.Child("includeWhen").Index(i)))
	}
	var items []string
	for i, dimension := range source.ForEach {
		for _, name := range slices.Sorted(maps.Keys(dimension)) {
			r.ForEach[name], items = s.alone(dimension[name], at.Child("forEach").Index(i)), append(items, name)
		}
	}
	if s.items = items; !slices.IsSorted(items) {
		c.note(at.Child("forEach"), "a list of its objects is ordered by the entries' names, and not as they are written")
	}
	var rules []string
	for i, rule := range source.ReadyWhen {
		rules = append(rules, scope{converter: c, selves: []string{source.ID, "each"}, uses: new([]string)}.alone(rule, at.Child("readyWhen").Index(i)))
	}
	r.ReadyWhen = escape(allOf(rules))

	switch ref := source.ExternalRef; {
	case (ref == nil) == (source.Template == nil):
		c.fail(at, "it needs a template or an externalRef, and not both")
	case ref != nil && ref.Metadata.Selector != nil:
		c.fail(at.Child("externalRef", "metadata", "selector"), "a Bundle reads objects by name, so that what it depends on is known without reading the cluster")
	case ref != nil:
		at := at.Child("externalRef", "metadata")
		r.Spec.Reference = &v1.ObjectReference{APIVersion: ref.APIVersion, Kind: ref.Kind, Name: s.text(ref.Metadata.Name, at.Child("name")), Namespace: s.text(ref.Metadata.Namespace, at.Child("namespace"))}
	default:
		r.Spec.Object = s.tree(source.Template, at.Child("template"))
		if _, hasStatus := source.Template["status"]; hasStatus {
			c.note(at.Child("template", "status"), "Sheaf does not write the status of an object")
		}
	}
	if len(items) > 0 {
		r.Name += "-!{" + s.memberName(source, at.Child("template", "metadata")) + "}"
	}
	return r
}

// memberName is an expression that tells the objects of a collection apart: by their names and, if that can differ, their namespaces.
func (s scope) memberName(source Resource, at *field.Path) string {
	obj := unstructured.Unstructured{Object: source.Template}
	name := s.joined(obj.GetName(), at.Child("name"))
	if namespace := s.joined(obj.GetNamespace(), at.Child("namespace")); strings.Contains(namespace, "each.") {
		name = namespace + ` + "." + ` + name
	}
	return name
}

// noteRights adds a note if the Bundle needs a service account for an object. kro writes everything with its own permissions.
func (c *converter) noteRights(obj unstructured.Unstructured, at *field.Path) {
	kind, namespace := obj.GroupVersionKind(), obj.GetNamespace()
	plural, _ := meta.UnsafeGuessKindToResource(kind)
	if c.account == "" && obj.Object != nil && (kube.BuiltinGroup(kind.Group) && !access.Allowed.Has(plural.GroupResource()) || namespace != "" && namespace != "${schema.metadata.namespace}") &&
		!slices.ContainsFunc(c.notes, func(note string) bool { return strings.Contains(note, "--service-account") }) {
		c.note(at, "without a service account, a Bundle writes only the kinds of the edit role and enabled custom kinds, and only in its instance's namespace; for more, import with --service-account")
	}
}
