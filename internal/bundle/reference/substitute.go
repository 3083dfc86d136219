package reference

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

var (
	// token matches an escape, a placeholder, or the start of one that is not closed.
	token = regexp.MustCompile(`!!\{|!\{[-\w. ]*\}|!\{`)
	whole = regexp.MustCompile(`^!\{([-\w.]+)\}$`)
)

// Use is one placeholder in an object.
type Use struct {
	// Name is the text between the braces. It is empty if they are not closed.
	Name  string
	Field *field.Path
	// Whole says that the placeholder is the entire string.
	Whole bool
}

// Uses lists the placeholders in an object, in a stable order.
func Uses(obj map[string]any) []Use {
	var uses []Use
	_, _ = rewrite(obj, nil, func(s string, at *field.Path) (any, error) {
		for _, t := range token.FindAllString(s, -1) {
			if t != "!!{" {
				uses = append(uses, Use{Name: nameOf(t), Field: at, Whole: whole.MatchString(s)})
			}
		}
		return s, nil
	})
	return uses
}

// Substitute returns a deep copy of obj with each placeholder replaced by its
// value. It works once, in values only: what it puts in is never read again.
// A placeholder that is not in values stays as it is. One whose value is nil drops its field or list item.
func Substitute(obj, values map[string]any) (map[string]any, error) {
	out, err := rewrite(obj, nil, func(s string, at *field.Path) (any, error) {
		if m := whole.FindStringSubmatch(s); m != nil {
			if value, ok := values[m[1]]; ok && value != nil {
				return runtime.DeepCopyJSONValue(value), nil
			}
		}
		var err error
		drop := false
		text := token.ReplaceAllStringFunc(s, func(t string) string {
			if t == "!!{" {
				return "!{"
			}
			value, declared := values[nameOf(t)]
			if !declared {
				return t
			}
			text, scalar := Text(value)
			if drop = drop || value == nil; !scalar && value != nil {
				err = fmt.Errorf("%s: %s is a list or a map, which cannot be part of a longer string", at, t)
			}
			return text
		})
		if drop {
			return dropped{}, err
		}
		return text, err
	})
	if err != nil {
		return nil, err
	}
	return out.(map[string]any), nil
}

// IsPlaceholder reports whether a string is one placeholder and nothing else.
func IsPlaceholder(s string) bool { return whole.MatchString(s) }

// Escape returns a copy of a manifest with "!{" escaped where needed, so that a resource with no named reference renders the original manifest.
func Escape(obj map[string]any) any {
	out, _ := rewrite(obj, nil, func(s string, _ *field.Path) (any, error) {
		if IsPlaceholder(s) || strings.Contains(s, "!!{") {
			s = strings.ReplaceAll(s, "!{", "!!{")
		}
		return s, nil
	})
	return out
}

// Text writes a JSON scalar as text, numbers without an exponent.
func Text(value any) (text string, scalar bool) {
	switch v := value.(type) {
	case string, bool, int64:
		return fmt.Sprint(v), true
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64), true
	}
	return "", false
}

func nameOf(placeholder string) string {
	return strings.TrimSuffix(strings.TrimPrefix(placeholder, "!{"), "}")
}

// dropped is a result of fn that removes its field or list item.
type dropped struct{}

// rewrite copies a JSON tree, passing each string that holds "!{" through fn.
func rewrite(node any, at *field.Path, fn func(string, *field.Path) (any, error)) (_ any, err error) {
	switch node := node.(type) {
	case string:
		if strings.Contains(node, "!{") {
			return fn(node, at)
		}
	case []any:
		out := make([]any, len(node))
		for i, item := range node {
			out[i], err = rewrite(item, at.Index(i), fn)
			if err != nil {
				return nil, err
			}
		}
		return slices.DeleteFunc(out, func(item any) bool { return item == dropped{} }), nil
	case map[string]any:
		out := make(map[string]any, len(node))
		for _, key := range slices.Sorted(maps.Keys(node)) {
			out[key], err = rewrite(node[key], at.Child(key), fn)
			if err != nil {
				return nil, err
			} else if out[key] == (dropped{}) {
				delete(out, key)
			}
		}
		return out, nil
	}
	return node, nil
}

// DropEmptied removes the maps that have lost all the fields that were written in them.
func DropEmptied(fields, written map[string]any) {
	for key, value := range written {
		inner, isMap := fields[key].(map[string]any)
		if before, _ := value.(map[string]any); isMap && len(before) > 0 {
			if DropEmptied(inner, before); len(inner) == 0 {
				delete(fields, key)
			}
		}
	}
}
