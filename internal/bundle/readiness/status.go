package readiness

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// condition is read field by field, since many kinds differ from metav1.Condition.
type condition struct {
	kind, status, reason, message string
	updated                       time.Time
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

// findCondition returns the last condition of a type, since some operators append a condition instead of replacing it.
func findCondition(obj map[string]any, kind string) (condition, bool) {
	field, _, _ := unstructured.NestedFieldNoCopy(obj, "status", "conditions")
	items, _ := field.([]any)
	for _, item := range slices.Backward(items) {
		if fields, _ := item.(map[string]any); fields["type"] == kind {
			return readCondition(fields), true
		}
	}
	return condition{}, false
}

func readCondition(fields map[string]any) (c condition) {
	c.kind, _ = fields["type"].(string)
	c.status, _ = fields["status"].(string)
	if flag, isBool := fields["status"].(bool); isBool {
		c.status = map[bool]string{true: "True", false: "False"}[flag]
	}
	c.reason, _ = fields["reason"].(string)
	c.message, _ = fields["message"].(string)
	updated, _ := fields["lastUpdateTime"].(string)
	c.updated, _ = time.Parse(time.RFC3339, updated) // It is zero if there is none.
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
	c, found := findCondition(obj, v1.ConditionReady)
	if !found || c.isTrue() {
		c, found = unmet(obj["status"], sources)
	}
	if found {
		return " (" + c.String() + phaseOf(obj) + ")"
	}
	for _, path := range slices.Concat(statusPaths.FindAllStringSubmatch(sources, -1), [][]string{{"", "phase"}}) {
		if text, _, _ := unstructured.NestedString(obj, strings.Split("status."+path[1], ".")...); text != "" && reportedDetail(obj) == "" {
			return " (" + text + ")"
		}
	}
	return reportedDetail(obj)
}

// statusPaths finds the fields of a status that a rule reads.
var statusPaths = regexp.MustCompile(`self\.status\.([\w.]*\w)`)

// reportedDetail is the explanation that a status gives outside its conditions, for the end of a message.
func reportedDetail(obj map[string]any) string {
	for _, field := range []string{"error", "error.message", "errorMessage", "message", "failureReason", "reason", "health.message", "conditionStatus.message"} {
		if text, _, _ := unstructured.NestedString(obj, strings.Split("status."+field, ".")...); text != "" {
			return " (" + text + ")"
		}
	}
	return ""
}

// phaseOf returns the object's phase, for the end of a message about a condition. The phase is often more exact than the condition.
func phaseOf(obj map[string]any) string {
	if phase, _, _ := unstructured.NestedString(obj, "status", "phase"); phase != "" {
		return fmt.Sprintf("; its phase is %q", phase)
	}
	return ""
}

// count reads a number of a status.
func count(obj map[string]any, field string) int64 {
	n, _, _ := unstructured.NestedInt64(obj, "status", field)
	return n
}

// negative matches the types of conditions that report a problem when they are true.
var negative = regexp.MustCompile(`NotReady|Terminal|Error|Conflicted|Unsupported|Invalid|Failure|Failed|Upgrading|RolloutProgressing`)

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
