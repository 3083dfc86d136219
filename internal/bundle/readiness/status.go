package readiness

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// condition is read field by field, since many kinds differ from metav1.Condition.
type condition struct {
	kind, status, reason, message string
	generation                    int64
}

func (c condition) isTrue() bool { return c.status == "True" }

func (c condition) String() string {
	text := c.kind + " is " + c.status
	for _, detail := range []string{c.reason, c.message} {
		if detail != "" {
			text += ": " + detail
		}
	}
	return text
}

func findCondition(obj map[string]any, kind string) (condition, bool) {
	field, _, _ := unstructured.NestedFieldNoCopy(obj, "status", "conditions")
	items, _ := field.([]any)
	for _, item := range items {
		if fields, _ := item.(map[string]any); fields["type"] == kind {
			return readCondition(fields), true
		}
	}
	return condition{}, false
}

func readCondition(fields map[string]any) (c condition) {
	c.kind, _ = fields["type"].(string)
	c.status, _ = fields["status"].(string)
	c.reason, _ = fields["reason"].(string)
	c.message, _ = fields["message"].(string)
	c.generation = observedGeneration(fields)
	return c
}

// reportedProblem is what the object itself says is wrong, for the end of a message.
func reportedProblem(obj map[string]any, rule string) string {
	if c, ok := findCondition(obj, v1.ConditionReady); ok && !c.isTrue() {
		return " (" + c.String() + ")"
	}
	if c, ok := unmet(obj["status"], rule); ok {
		return " (" + c.String() + ")"
	}
	for _, field := range []string{"error", "message"} {
		if text, _, _ := unstructured.NestedString(obj, "status", field); text != "" {
			return " (" + text + ")"
		}
	}
	return ""
}

// unmet finds, at any depth, a condition that the rule names and that is not true.
func unmet(node any, rule string) (condition, bool) {
	children, _ := node.([]any)
	if fields, ok := node.(map[string]any); ok {
		if c := readCondition(fields); c.kind != "" && c.status != "" && !c.isTrue() && strings.Contains(rule, `"`+c.kind+`"`) {
			return c, true
		}
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			children = append(children, fields[key])
		}
	}
	for _, child := range children {
		if c, ok := unmet(child, rule); ok {
			return c, true
		}
	}
	return condition{}, false
}

// observedGeneration returns 0 if there is none. An operator that has the field
// and never sets it writes 0 too.
func observedGeneration(node any) int64 {
	fields, _ := node.(map[string]any)
	generation, _ := fields["observedGeneration"].(int64)
	return generation
}

// outdated reports that a status or a condition is about an earlier spec.
func outdated(node any, generation int64) bool {
	observed := observedGeneration(node)
	return observed != 0 && observed < generation
}

// current returns the object with a status that holds no null and, at any
// depth, no condition about an earlier spec.
func current(obj *unstructured.Unstructured) map[string]any {
	self := maps.Clone(obj.Object)
	self["status"] = withoutOutdated(self["status"], obj.GetGeneration())
	if self["status"] == nil {
		delete(self, "status")
	}
	return self
}

func withoutOutdated(node any, generation int64) any {
	switch node := node.(type) {
	case []any:
		out := make([]any, len(node))
		for i, item := range node {
			out[i] = withoutOutdated(item, generation)
		}
		return out
	case map[string]any:
		out := make(map[string]any, len(node))
		for key, value := range node {
			if value != nil {
				out[key] = withoutOutdated(value, generation)
			}
		}
		if conditions, ok := out["conditions"].([]any); ok {
			out["conditions"] = slices.DeleteFunc(conditions, func(c any) bool { return outdated(c, generation) })
		}
		return out
	}
	return node
}
