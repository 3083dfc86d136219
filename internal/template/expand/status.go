package expand

import (
	"maps"
	"regexp"
	"slices"

	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/template/crd"
)

var statusKey = regexp.MustCompile(`^[A-Za-z_][-\w]*$`)

// compileStatus compiles spec.status as if it were a resource's object. That resource is not added to the Bundle.
func (c compiler) compileStatus(value any) {
	at := specPath.Child("status")
	fields, isMap := value.(map[string]any)
	if depth, _ := limit.Nesting(value); depth > limit.Depth {
		c.fail(at, "%w", errTooDeep)
		return
	} else if value != nil && !isMap {
		c.fail(at, "it must be a map of fields")
	}
	if len(fields) == 0 {
		return
	}
	c.status = &resource{source: fields}
	for _, key := range c.StatusFields() {
		if crd.IsOwnStatusField(key) {
			c.fail(at.Child(key), "the status of every instance has a field of this name; choose another")
		} else if !statusKey.MatchString(key) {
			c.fail(at.Child(key), "the name of a field must be letters, digits, - and _")
		}
	}
	c.resource = c.status
	c.status.body = c.node(fields, at, inObject)
}

// StatusFields returns the names of the fields that the template adds to an instance's status.
func (t *Template) StatusFields() []string {
	if t.status == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(t.status.source))
}

// renderStatus returns the statusFields of the Bundle. A field that lacks an input or a resource is left out.
func (x *expansion) renderStatus() (map[string]any, error) {
	x.inStatus = true
	value, references, err := x.renderBody(x.status)
	reference.DropEmptied(value, x.status.source)
	return map[string]any{"value": value, "references": references}, err
}
