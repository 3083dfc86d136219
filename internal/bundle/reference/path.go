package reference

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/util/jsonpath"

	"sheaf.dev/sheaf/internal/bundle/limit"
)

// ErrNoValue means that the source has no such value, or none yet.
var ErrNoValue = errors.New("no value")

var errSeveral = errors.New("it selects several values")

// Path is a kubectl JSONPath that selects one value. It is not safe for concurrent use.
type Path struct {
	text   string
	fields []string
	query  *jsonpath.JSONPath
	// scans says that the path has a filter, a wildcard, a slice or a descent.
	scans bool
}

// ParsePath reads a path with or without braces, "$" and the first dot.
func ParsePath(text string) (*Path, error) {
	inner := strings.TrimSpace(text)
	if strings.HasPrefix(inner, "{") && strings.HasSuffix(inner, "}") {
		inner = strings.TrimSpace(inner[1 : len(inner)-1])
	}
	inner = strings.TrimPrefix(inner, "$")
	if inner == "" || inner[0] != '.' && inner[0] != '[' {
		inner = "." + inner
	}
	// Each further descent multiplies the work, and a worker has no way to stop it.
	if strings.Count(inner, "..") > 1 {
		return nil, errors.New(`it has more than one ".."`)
	}

	template := "{" + inner + "}"
	parsed, err := jsonpath.Parse("path", template)
	if err != nil {
		return nil, err
	}
	steps, ok := parsed.Root.Nodes[0].(*jsonpath.ListNode)
	if !ok || len(parsed.Root.Nodes) != 1 {
		return nil, errors.New("it is a template, not one path")
	}
	if err := checkSteps(steps.Nodes); err != nil {
		return nil, err
	}
	p := &Path{text: text, query: jsonpath.New("path").AllowMissingKeys(true), scans: strings.ContainsAny(inner, "?*:") || strings.Contains(inner, "..")}
	for _, step := range steps.Nodes {
		field, ok := step.(*jsonpath.FieldNode)
		if !ok {
			break
		}
		p.fields = append(p.fields, field.Value)
	}
	return p, p.query.Parse(template)
}

func checkSteps(steps []jsonpath.Node) error {
	for _, step := range steps {
		switch step := step.(type) {
		case *jsonpath.FieldNode:
			if step.Value == "" {
				return errors.New("a field name is empty")
			}
		case *jsonpath.ArrayNode, *jsonpath.WildcardNode, *jsonpath.RecursiveNode:
		case *jsonpath.FilterNode:
			if slices.ContainsFunc(slices.Concat(step.Left.Nodes, step.Right.Nodes), isUnion) {
				return errSeveral
			}
		case *jsonpath.UnionNode:
			return errSeveral
		default:
			return errors.New("it holds more than fields, indexes and filters")
		}
	}
	return nil
}

func isUnion(n jsonpath.Node) bool {
	list, ok := n.(*jsonpath.ListNode)
	return n.Type() == jsonpath.NodeUnion || ok && slices.ContainsFunc(list.Nodes, isUnion)
}

// String returns the path as it was written.
func (p *Path) String() string { return p.text }

// Fields returns the names with which the path starts, before any index or filter.
func (p *Path) Fields() []string { return p.fields }

// Search is Find with a cost. A path that scans costs one for each value in the object.
func (p *Path) Search(_ context.Context, obj map[string]any) (value any, cost uint64, err error) {
	cost = 1
	if p.scans {
		cost = limit.Count(obj)
	}
	value, err = p.Find(obj)
	return value, cost, err
}

// Find returns the one value at the path. Null counts as no value.
func (p *Path) Find(obj map[string]any) (any, error) {
	results, err := p.query.FindResults(obj)
	if err != nil {
		if strings.Contains(err.Error(), "out of bounds") {
			return nil, ErrNoValue
		}
		// The library's message may quote the value, which may be secret.
		return nil, errors.New("it indexes, filters or compares a value of another type")
	}
	var values []any
	for _, result := range results {
		for _, v := range result {
			if v.IsValid() && v.Interface() != nil {
				values = append(values, v.Interface())
			}
		}
	}
	switch len(values) {
	case 0:
		return nil, ErrNoValue
	case 1:
		return values[0], nil
	}
	return nil, fmt.Errorf("it matches %d values; narrow it to one", len(values))
}
