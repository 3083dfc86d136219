package manifest

import (
	"fmt"
	"strconv"
	"strings"

	yaml "go.yaml.in/yaml/v3"
)

// Line returns the line of a field such as spec.resources[2].name, or of its nearest parent that is there.
func (d Document) Line(path string) int {
	_, line := descend(d.node, path)
	return line
}

// At returns file:line for a field.
func (d Document) At(path string) string { return fmt.Sprintf("%s:%d", d.File, d.Line(path)) }

func descend(node *yaml.Node, path string) (*yaml.Node, int) {
	line := node.Line
	for path != "" {
		if node.Alias != nil {
			node = node.Alias
		}
		key, value, rest := step(node, strings.TrimPrefix(path, "."))
		if value == nil {
			break
		}
		node, line, path = value, key.Line, rest
	}
	return node, line
}

// step takes the longest key that the path starts with, since keys may hold dots.
func step(node *yaml.Node, path string) (key, value *yaml.Node, rest string) {
	if node.Kind == yaml.SequenceNode {
		index, rest, _ := strings.Cut(strings.TrimPrefix(path, "["), "]")
		if i, err := strconv.Atoi(index); err == nil && i >= 0 && i < len(node.Content) {
			return node.Content[i], node.Content[i], rest
		}
		return nil, nil, ""
	}
	for i := 0; i+1 < len(node.Content); i += 2 {
		k := node.Content[i]
		after, found := strings.CutPrefix(path, k.Value)
		if found && (after == "" || after[0] == '.' || after[0] == '[') && (key == nil || len(k.Value) > len(key.Value)) {
			key, value, rest = k, node.Content[i+1], after
		}
	}
	return key, value, rest
}
