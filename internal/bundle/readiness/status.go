package readiness

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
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

// reportedProblem is what the object itself says is wrong, for the end of a message. The rules may be nil.
func reportedProblem(obj map[string]any, rules ...*test) string {
	var sources string
	for _, rule := range rules {
		if rule != nil {
			sources += rule.source
		}
	}
	if c, ok := findCondition(obj, v1.ConditionReady); ok && !c.isTrue() {
		return " (" + c.String() + ")"
	}
	if c, ok := unmet(obj["status"], sources); ok {
		return " (" + c.String() + ")"
	}
	for _, field := range []string{"error", "message", "failureReason", "health.message", "conditionStatus.message", "phase", "printableStatus", "PostgresClusterStatus"} {
		if text, _, _ := unstructured.NestedString(obj, strings.Split("status."+field, ".")...); text != "" {
			return " (" + text + ")"
		}
	}
	return ""
}

// negative matches the types of conditions that report a problem when they are true.
var negative = regexp.MustCompile(`NotReady|Terminal|Error|Conflicted|Unsupported`)

// unmet finds, at any depth, a condition that the rule names and that reports a problem. One with a message comes first.
func unmet(node any, rule string) (first condition, found bool) {
	children, _ := node.([]any)
	if fields, ok := node.(map[string]any); ok {
		if c := readCondition(fields); c.kind != "" && c.status != "" && c.isTrue() == negative.MatchString(c.kind) && strings.Contains(rule, `"`+c.kind+`"`) {
			return c, true
		}
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			children = append(children, fields[key])
		}
	}
	for _, child := range children {
		if c, ok := unmet(child, rule); ok && (!found || first.message == "" && c.message != "") {
			first, found = c, true
		}
	}
	return first, found
}

// observedGeneration returns 0 if there is none. An operator that has the field
// and never sets it writes 0 too. Argo Rollouts writes the number as a string.
func observedGeneration(node any) int64 {
	fields, _ := node.(map[string]any)
	if text, ok := fields["observedGeneration"].(string); ok {
		generation, _ := strconv.ParseInt(text, 10, 64) // Other text is no generation.
		return generation
	}
	generation, _ := fields["observedGeneration"].(int64)
	return generation
}

// dated reports whether a status, or a condition at any depth, names a generation.
func dated(node any) bool {
	children, _ := node.([]any)
	if fields, ok := node.(map[string]any); ok {
		children = slices.Collect(maps.Values(fields))
	}
	return observedGeneration(node) != 0 || slices.ContainsFunc(children, dated)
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
