package kro

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sheaf.dev/sheaf/internal/bundle/suggest"
)

type props = apiextv1.JSONSchemaProps

// mostFields bounds the schema, which custom types that use each other can make very large.
const mostFields = 20_000

// schemaOf converts a field of SimpleSchema: a map of fields, or a type with markers. within are the custom types that lead to it.
func (c *converter) schemaOf(value any, at *field.Path, within []string) (s props, required bool) {
	if c.fields++; c.fields > mostFields {
		c.fail(schemaPath, "with its custom types written out, it has more than the limit of %d fields", mostFields)
		return s, false
	}
	switch value := value.(type) {
	case map[string]any:
		return c.objectOf(value, at, within), false
	case string:
		name, markers, _ := strings.Cut(value, "|")
		s, required = c.typeOf(strings.TrimSpace(name), at, within)
		for _, m := range c.markersOf(markers, at) {
			if err := m.apply(&s, &required); err != nil {
				c.fail(at, "marker %s: %v", m.name, err)
			}
		}
		return s, required
	}
	c.fail(at, `a field is a map of fields, or a type such as "string | default=a"; quote a type that starts with []`)
	return s, false
}

func (c *converter) objectOf(fields map[string]any, at *field.Path, within []string) props {
	s, hasDefault := props{Type: "object", Properties: map[string]props{}}, false
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		property, required := c.schemaOf(fields[name], at.Child(name), within)
		s.Properties[name], hasDefault = property, hasDefault || property.Default != nil
		if required {
			s.Required = append(s.Required, name)
		}
	}
	// As in kro, the defaults in an object apply although an instance leaves the object out.
	if hasDefault && len(s.Required) == 0 {
		s.Default = &apiextv1.JSON{Raw: []byte("{}")}
	}
	return s
}

func (c *converter) typeOf(name string, at *field.Path, within []string) (s props, required bool) {
	item, isList := strings.CutPrefix(name, "[]")
	value, isMap := strings.CutPrefix(name, "map[string]")
	switch custom := c.Spec.Schema.Types; {
	case name == "string", name == "integer", name == "boolean":
		s.Type = name
	case name == "float", name == "number" && custom[name] == nil:
		s.Type = "number"
	case name == "object":
		s.Type, s.XPreserveUnknownFields = name, new(true)
	case isList:
		inner, _ := c.schemaOf(item, at, within)
		s.Type, s.Items = "array", &apiextv1.JSONSchemaPropsOrArray{Schema: &inner}
	case isMap:
		inner, _ := c.schemaOf(value, at, within)
		s.Type, s.AdditionalProperties = "object", &apiextv1.JSONSchemaPropsOrBool{Allows: true, Schema: &inner}
	case slices.Contains(within, name):
		c.fail(at, "the type %s contains itself", name)
	case custom[name] != nil:
		return c.schemaOf(custom[name], schemaPath.Child("types", name), append(slices.Clip(within), name))
	default:
		known := append(slices.Collect(maps.Keys(custom)), "string", "integer", "boolean", "float", "object")
		c.fail(at, "there is no type %q%s", name, suggest.Near(name, slices.Values(known)))
	}
	return s, false
}

type marker struct{ name, value string }

var (
	markerStart = regexp.MustCompile(`^(\w+)=`)
	quotedValue = regexp.MustCompile(`^"((?:[^"\\]|\\.)*)"(?:\s|$)`)
	// plainValue ends before the next marker.
	plainValue = regexp.MustCompile(`(?s)^(.*?)(?:\s+\w+=|$)`)
	unescape   = strings.NewReplacer(`\"`, `"`, `\\`, `\`).Replace
)

func (c *converter) markersOf(text string, at *field.Path) (markers []marker) {
	for text = strings.TrimSpace(text); text != ""; text = strings.TrimSpace(text) {
		start := markerStart.FindStringSubmatch(text)
		if start == nil {
			c.fail(at, "%.40q is not a marker, such as required=true", text)
			return markers
		}
		m, raw := marker{name: start[1]}, json.RawMessage{}
		text = text[len(start[0]):]
		switch quoted := quotedValue.FindStringSubmatch(text); {
		case quoted != nil:
			m.value, text = unescape(quoted[1]), text[len(quoted[0]):]
		case strings.IndexAny(text, "[{") == 0 && m.name == "default" && json.NewDecoder(strings.NewReader(text)).Decode(&raw) == nil:
			m.value, text = string(raw), text[len(raw):]
		case strings.HasPrefix(text, `"`):
			c.fail(at, "the quotes of marker %s are not closed", m.name)
			return markers
		default:
			m.value = plainValue.FindStringSubmatch(text)[1]
			text = text[len(m.value):]
		}
		markers = append(markers, m)
	}
	return markers
}

func (m marker) apply(s *props, required *bool) (err error) {
	counts := map[string]**int64{"minLength": &s.MinLength, "maxLength": &s.MaxLength, "minItems": &s.MinItems, "maxItems": &s.MaxItems}
	var on bool
	switch m.name {
	case "required":
		on, err = strconv.ParseBool(m.value)
		*required = *required || on
	case "default":
		s.Default, err = literalOf(s.Type, m.value)
	case "enum":
		for choice := range strings.SplitSeq(m.value, ",") {
			literal, failed := literalOf(s.Type, strings.TrimSpace(choice))
			s.Enum, err = append(s.Enum, *literal), errors.Join(err, failed)
		}
	case "description":
		s.Description = m.value
	case "pattern":
		s.Pattern = m.value
	case "minimum":
		s.Minimum = new(0.0)
		*s.Minimum, err = strconv.ParseFloat(m.value, 64)
	case "maximum":
		s.Maximum = new(0.0)
		*s.Maximum, err = strconv.ParseFloat(m.value, 64)
	case "minLength", "maxLength", "minItems", "maxItems":
		*counts[m.name] = new(int64)
		**counts[m.name], err = strconv.ParseInt(m.value, 10, 64)
	case "validation":
		s.XValidations = append(s.XValidations, apiextv1.ValidationRule{Rule: m.value})
	case "immutable":
		if on, err = strconv.ParseBool(m.value); on {
			s.XValidations = append(s.XValidations, apiextv1.ValidationRule{Rule: "self == oldSelf", Message: "it cannot be changed"})
		}
	case "uniqueItems":
		if on, err = strconv.ParseBool(m.value); on {
			s.XListType = new("set")
		}
	case "listType":
		s.XListType = &m.value
	case "listMapKey":
		s.XListMapKeys = append(s.XListMapKeys, m.value)
	default:
		return errors.New("SimpleSchema has no such marker")
	}
	return err
}

// literalOf reads a marker's value. In a string, kro reads the escapes of JSON.
func literalOf(typ, text string) (*apiextv1.JSON, error) {
	literal := &apiextv1.JSON{Raw: []byte(text)}
	if typ == "string" {
		if literal.Raw = []byte(`"` + text + `"`); !json.Valid(literal.Raw) {
			literal.Raw, _ = json.Marshal(text) // A string marshals.
		}
	}
	if !json.Valid(literal.Raw) {
		return &apiextv1.JSON{}, fmt.Errorf("%.40q is not a value of type %s", text, typ)
	}
	return literal, nil
}
