package expand

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

var (
	// sensitiveField matches the fields that name a Secret, an account or a namespace.
	sensitiveField = regexp.MustCompile(`(?i)\.(namespace|serviceAccount|serviceAccountName|secretName|(secret|secretRef|secretKeyRef|imagePullSecrets\[\d+\]|subjects\[\d+\]|roleRef)\.name)$`)
	ownName        = regexp.MustCompile(`\.spec\.(object\.metadata|reference)\.name$`)
	// wholeInput matches an expression that gives an input as it is, and captures its path.
	wholeInput = regexp.MustCompile(`^inputs((?:\.\??\w+)+)(?:\.orValue\(.*\))?$`)
)

// warnOfFreeNames finds each input with no enum or pattern that is the whole name of a Secret, an account or a namespace.
func (c compiler) warnOfFreeNames(spec any, at *field.Path) {
	fields, _ := spec.(map[string]any)
	object, isObject := fields["object"].(map[string]any)
	if !isObject {
		object, _ = fields["reference"].(map[string]any)
	}
	named := slices.Contains([]any{"Secret", "ServiceAccount", "Namespace"}, object["kind"])
	walkStrings(spec, at, func(text string, at *field.Path) {
		if source := unwrap(text); source != text && (sensitiveField.MatchString(at.String()) || named && ownName.MatchString(at.String())) {
			if input := c.freeInput(source); input != "" {
				c.Warnings = append(c.Warnings, Error{at.String(), fmt.Errorf("%s is the whole name, so the author of an instance can choose any; give that input an enum or a pattern, or add a prefix", input)})
			}
		}
	})
}

// freeInput returns the input that an expression gives as it is, if that can be any text.
func (c compiler) freeInput(source string) string {
	for range len(c.variables) {
		if v := c.variables[source]; v != nil {
			source = v.Source
		}
	}
	for _, l := range c.resource.loops {
		if rest, found := strings.CutPrefix(source, l.variable); found {
			source = l.items.Source + rest
		}
	}
	match := wholeInput.FindStringSubmatch(source)
	if match == nil {
		return ""
	}
	schema := *c.Inputs.Schema
	path := strings.TrimSuffix(strings.ReplaceAll(match[1], "?", ""), ".orValue")
	for name := range strings.SplitSeq(path[1:], ".") {
		schema = schema.Properties[name]
		if schema.Items != nil && schema.Items.Schema != nil {
			schema = *schema.Items.Schema
		}
	}
	if len(schema.Enum) > 0 || schema.Pattern != "" {
		return ""
	}
	return "inputs" + path
}
