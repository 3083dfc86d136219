package expand

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/kubernetes/scheme"

	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/cel"
	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// named is the sort of object that a field names.
type named string

const (
	aSecret    named = "Secret"
	anAccount  named = "service account"
	aNamespace named = "namespace"
	aRole      named = "role"
	aSubject   named = "subject"
)

var (
	// namingFields match the end of a field's path, without its indexes. Built-in and custom kinds follow the same conventions.
	namingFields = []struct {
		path  *regexp.Regexp
		names named
	}{
		{regexp.MustCompile(`(?i)(secret(name|ref)s?|(existing|pull)secrets?|(secret(key)?(ref)?|certificateref)s?\.name)$`), aSecret},
		{regexp.MustCompile(`(?i)serviceaccount(name|ref)?(\.name)?$`), anAccount},
		{regexp.MustCompile(`(?i)namespaces?$`), aNamespace},
		{regexp.MustCompile(`\.roleRef\.name$`), aRole},
		{regexp.MustCompile(`\.subjects\.name$`), aSubject},
	}
	byKind     = map[string]named{"Secret": aSecret, "ServiceAccount": anAccount, "Namespace": aNamespace}
	byResource = map[string]named{"secrets": aSecret, "serviceaccounts": anAccount, "namespaces": aNamespace, "*": aSecret}

	// usualTypes are what a custom kind means by these fields.
	usualTypes = map[string]reflect.Type{
		"metadata":       reflect.TypeFor[metav1.ObjectMeta](),
		"template":       reflect.TypeFor[corev1.PodTemplateSpec](),
		"podTemplate":    reflect.TypeFor[corev1.PodTemplateSpec](),
		"podSpec":        reflect.TypeFor[corev1.PodSpec](),
		"containers":     reflect.TypeFor[[]corev1.Container](),
		"initContainers": reflect.TypeFor[[]corev1.Container](),
		"env":            reflect.TypeFor[[]corev1.EnvVar](),
		"envFrom":        reflect.TypeFor[[]corev1.EnvFromSource](),
		"volumes":        reflect.TypeFor[[]corev1.Volume](),
	}
	// selecting are fields whose contents label or select objects, and give no access to one.
	selecting = sets.New("labels", "annotations", "matchLabels", "selector", "nodeSelector", "affinity")
)

// FreeNames finds the fields in which an instance's author could choose any Secret, service account or namespace, or any role or subject of a
// binding. They are not among the Errors, because they reject only a new revision: instances must keep running a stored one.
func (t *Template) FreeNames() []Error {
	if t.Inputs == nil || t.settings == nil {
		return nil
	}
	trace, found := newTracer(t), []Error(nil)
	account := traceScope{variables: trace.variables}.flow(t.settings).Field("serviceAccountName")
	for i, r := range t.resources {
		search := nameSearch{found: &found, confined: literalOf(account) == "", seen: sets.New[typedFlow]()}
		search.resource(trace.spec(r), bundlePath.Child("resources").Index(i).Child("spec"))
	}
	return found
}

// nameSearch looks for free names in one resource.
type nameSearch struct {
	found *[]Error
	// confined says that the Bundle has no account, so that it can use only its own namespace.
	confined bool
	// seen makes an input with no schema count once for each type that it can stand for.
	seen sets.Set[typedFlow]
}

type typedFlow struct {
	flow *cel.Flow
	typ  reflect.Type
}

func literalOf(f *cel.Flow) string {
	texts, _ := f.Texts()
	return cmp.Or(texts...)
}

// check reports a name, or an item of a list of names, that is free.
func (s nameSearch) check(name *cel.Flow, names named, at *field.Path) {
	input := cmp.Or(name.Whole(), cel.Either(name.Items()...).Whole())
	if input == "" || names == "" || names == aNamespace && s.confined || len(*s.found) >= plan.MostErrors ||
		slices.ContainsFunc(*s.found, func(e Error) bool { return e.Field == at.String() }) {
		return
	}
	*s.found = append(*s.found, Error{at.String(), FreeName{input, string(names)}})
}

// FreeName is the error about an input that can be the whole name of something.
type FreeName struct{ Input, Names string }

func (f FreeName) Error() string {
	cure := "give that input a schema with an enum or a pattern, or add a prefix"
	if strings.HasPrefix(f.Input, "a key of ") || strings.HasPrefix(f.Input, "instance.") {
		cure = "use an input with an enum or a pattern, or add a prefix"
	}
	return fmt.Sprintf("%s can be the whole name of a %s, so the author of an instance could choose any; %s", f.Input, f.Names, cure)
}

func (s nameSearch) resource(spec *cel.Flow, at *field.Path) {
	s.walk(spec.Field("reference"), reflect.TypeFor[v1.ObjectReference](), "", at.Child("reference"))

	object, at := spec.Field("object"), at.Child("object")
	kind := schema.FromAPIVersionAndKind(literalOf(object.Field("apiVersion")), literalOf(object.Field("kind")))
	metadata := object.Field("metadata")
	if kind.GroupKind() == v1.BundleKind.GroupKind() {
		s.walk(metadata, usualTypes["metadata"], "", at.Child("metadata"))
		s.confined = literalOf(object.Field("spec").Field("serviceAccountName")) == ""
		for i, r := range object.Field("spec").Field("resources").Items() {
			s.resource(r.Field("spec"), at.Child("spec", "resources").Index(i).Child("spec"))
		}
		return
	}
	if kind.Group == "" {
		s.check(metadata.Field("name"), byKind[kind.Kind], at.Child("metadata", "name"))
	}
	if kind.Group == "" && kind.Kind == "Secret" && canBe(object.Field("type"), string(corev1.SecretTypeServiceAccountToken)) {
		s.check(metadata.Field("annotations").Field(corev1.ServiceAccountNameKey), anAccount, at.Child("metadata", "annotations", corev1.ServiceAccountNameKey))
	}
	s.walk(object, scheme.Scheme.KnownTypes(kind.GroupVersion())[kind.Kind], "", at)
}

func canBe(f *cel.Flow, text string) bool {
	texts, exact := f.Texts()
	return f != nil && (!exact || slices.Contains(texts, text))
}

// walk looks at a value and all that it holds. typ is its Go type, or nil if that is not known. path has the keys that lead to it.
func (s nameSearch) walk(f *cel.Flow, typ reflect.Type, path string, at *field.Path) {
	if !f.HasInput() {
		return
	}
	for typ != nil && (typ.Kind() == reflect.Pointer || typ.Kind() == reflect.Slice) {
		typ = typ.Elem()
	}
	if typ == nil || typ.Kind() == reflect.String {
		s.check(f, namedBy(path), at)
	}
	if typ != nil && (typ.Kind() != reflect.Struct || reflect.PointerTo(typ).Implements(reflect.TypeFor[json.Unmarshaler]())) {
		return // It is one value, such as a quantity, or a map of data, such as that of a ConfigMap.
	}
	for i, item := range f.Items() {
		if item != f { // A value of any shape is its own item.
			s.walk(item, typ, path, at.Index(i))
		}
	}
	s.walkFields(f, typ, path, at)
}

// walkFields tries each field that the type has, since a key that comes from an input can be any of them.
func (s nameSearch) walkFields(f *cel.Flow, typ reflect.Type, path string, at *field.Path) {
	var types map[string]reflect.Type
	names := sets.New(f.Names()...)
	if typ != nil {
		types = kube.FieldsOf(typ)
	}
	if key := (typedFlow{f, typ}); f.Others() != nil && (typ == nil || !s.seen.Has(key)) {
		s.seen.Insert(key)
		names.Insert(slices.Collect(maps.Keys(types))...)
		if typ == nil {
			s.check(f.Field("name"), namedBy(path+".name"), at.Child("name"))
		}
	}

	kinds, _ := f.Field("kind").Texts()
	for _, kind := range kinds {
		s.check(f.Field("name"), byKind[kind], at.Child("name"))
	}
	resources, _ := cel.Either(f.Field("resources").Items()...).Texts()
	for _, resource := range resources {
		s.check(f.Field("resourceNames"), byResource[resource], at.Child("resourceNames"))
	}
	for _, name := range sets.List(names.Difference(selecting).Delete("status")) {
		fieldType, known := types[name]
		if !known {
			fieldType = usualTypes[name]
		}
		s.walk(f.Field(name), fieldType, path+"."+name, at.Child(name))
	}
	if others := f.Others(); typ == nil && others != f {
		s.walk(others, nil, path+".*", at.Child("*"))
	}
}

// namedBy says what the field at a path gives the name of, or is empty.
func namedBy(path string) named {
	for _, rule := range namingFields {
		if rule.path.MatchString(path) {
			return rule.names
		}
	}
	return ""
}
