package kro

import (
	"errors"
	"strings"

	"sheaf.dev/sheaf/internal/template/expand"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// anyName accepts every name that the API server does.
const anyName = `^[^/%]*$`

// limitFreeNames gives a pattern to each input that can be the whole name of a Secret, a service account or a namespace. kro allows
// any such name, and Sheaf asks the author of a template to say which are allowed. So the pattern keeps what kro does, and a note asks for a narrower one.
func (c *converter) limitFreeNames(t *v1.BundleTemplate) {
	for changed := true; changed; {
		changed = false
		for _, found := range expand.Compile(t.Spec.TemplateContent).FreeNames() {
			free, _ := errors.AsType[expand.FreeName](found)
			if path, isInput := strings.CutPrefix(free.Input, "inputs."); isInput && setPattern(&c.inputs, strings.Split(strings.ReplaceAll(path, "[*]", ".*"), ".")) {
				changed = true
				c.note(schemaPath.Child("spec", path), "as in kro, the author of an instance can choose any %s with this input. Sheaf needs a pattern for that, and this one allows every name: narrow it", free.Names)
			}
		}
		t.Spec.Inputs = raw(c.inputs)
	}
}

// setPattern reports whether there is a string without a pattern at a path, in which * stands for any item.
func setPattern(s *props, path []string) bool {
	switch {
	case len(path) == 0 && s.Type == "string" && s.Pattern == "":
		s.Pattern = anyName
		return true
	case len(path) == 0:
		return false
	case path[0] == "*" && s.Items != nil:
		return setPattern(s.Items.Schema, path[1:])
	case path[0] == "*" && s.AdditionalProperties != nil:
		return setPattern(s.AdditionalProperties.Schema, path[1:])
	}
	property, exists := s.Properties[path[0]]
	if exists && setPattern(&property, path[1:]) {
		s.Properties[path[0]] = property
		return true
	}
	return false
}
