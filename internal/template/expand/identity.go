package expand

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sheaf.dev/sheaf/internal/cel"
)

// An object's name and namespace are known when the template is expanded. So other expressions can read them, even in fields that allow no reference.

var identityKeys = []string{"name", "namespace"}

// identityField wraps the name or the namespace of a resource's object, for the compiler.
type identityField struct {
	key   string
	value any
}

func markIdentity(body map[string]any) {
	for _, path := range [][]string{{"spec", "object", "metadata"}, {"spec", "reference"}} {
		found, _, _ := unstructured.NestedFieldNoCopy(body, path...)
		metadata, _ := found.(map[string]any)
		for _, key := range identityKeys {
			if metadata[key] != nil {
				metadata[key] = identityField{key, metadata[key]}
			}
		}
	}
}

// knownName is the name or the namespace of a resource's object.
type knownName struct {
	*resource
	key string
}

// withKnownNames puts a variable in place of each resources.NAME.metadata.name and .namespace in an expression. It returns a compiler
// that has those variables. The resource that is being compiled then depends on those that it names.
func (c compiler) withKnownNames(at *field.Path, source string) (_ compiler, rewritten string) {
	if !strings.Contains(source, "resources") {
		return c, source
	}
	var variables []string
	// Compiling reports a syntax error.
	rewritten, _ = cel.Rewrite(withQuotedResource(source), func(t cel.Term) (string, bool) {
		path := t.Path()
		if len(path) != 4 || t.Tested || path[0] != "resources" || path[2] != "metadata" || !slices.Contains(identityKeys, path[3]) {
			return "", false
		}
		i := slices.IndexFunc(c.resources, func(r *resource) bool { return r.written == path[1] && r.source["forEach"] == nil })
		if i < 0 {
			return "", false
		}
		variable := fmt.Sprintf("%s_of_resource_%d", path[3], i)
		c.names[variable], variables = knownName{c.resources[i], path[3]}, append(variables, variable)
		c.dependOn(c.resources[i], at)
		return variable, true
	})
	if variables == nil {
		return c, source
	}
	slices.Sort(variables)
	return c.with(at, cel.StringType, slices.Compact(variables)...), rewritten
}

func (c compiler) dependOn(target *resource, at *field.Path) {
	r := c.resource
	if r != nil && r != target && r != c.status && !slices.ContainsFunc(r.links, func(l link) bool { return l.name == "" && l.written == target.written }) {
		r.links = append(r.links, c.link(map[string]any{"resource": target.written}, at))
	}
}

// bindName gives the variable of a known name its value.
func (x *expansion) bindName(variable string, n knownName) {
	x.values[variable] = cel.Failed(fmt.Errorf("the %s of resource %q is made from itself", n.key, n.written))
	var value any = absent{}
	var err error
	if given := n.identity[n.key]; given != nil {
		value, err = given.render(x)
	}
	if value == (absent{}) || value == "" {
		value = x.namespace
		if n.key == "name" {
			err = errors.New("its object has no name")
		}
	}
	if err != nil {
		value = cel.Failed(fmt.Errorf("resource %q: %w", n.written, err))
	}
	x.values[variable] = value
}
