// Package manifest reads Kubernetes objects from files, and knows the line of each field.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	yaml "go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"

	"sheaf.dev/sheaf/internal/bundle/limit"
)

// Limits of one file. The size also bounds what its anchors expand to.
const (
	MaxSize  = 8 << 20
	MaxDepth = limit.Depth
	// MaxValues bounds the keys and values of a file, each of which takes hundreds of bytes to parse.
	MaxValues = 300_000
)

// Document is one object, with its position in its file.
type Document struct {
	unstructured.Unstructured
	File string
	node *yaml.Node
}

// Beside resolves a path that is relative to the document's file.
func (d Document) Beside(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(d.File), filepath.FromSlash(path))
}

// Read reads files, the .yaml, .yml and .json files in folders, and stdin for
// "-". It returns what it could read, and an error for each that it could not.
func Read(paths []string, stdin io.Reader) (docs []Document, errs []error) {
	for _, path := range paths {
		files, err := expand(path)
		if err != nil {
			errs = append(errs, err)
		}
		for _, file := range files {
			read, failed := readFile(file, stdin)
			docs, errs = append(docs, read...), append(errs, failed...)
		}
	}
	return docs, errs
}

func expand(path string) (files []string, err error) {
	if info, err := os.Stat(path); path == "-" || err != nil || !info.IsDir() {
		return []string{path}, nil // If it is missing, opening it will tell.
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(entry.Name()))) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s: the folder holds no .yaml, .yml or .json file", path)
	}
	return files, err
}

func readFile(file string, stdin io.Reader) ([]Document, []error) {
	if file == "-" {
		return Parse("stdin", stdin)
	}
	f, err := os.Open(file)
	if err != nil {
		return nil, []error{err}
	}
	defer f.Close()
	return Parse(file, f)
}

// Parse reads YAML or JSON, in UTF-8 or, with a byte-order mark, UTF-16.
func Parse(file string, r io.Reader) (docs []Document, errs []error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), MaxSize+1))
	switch {
	case err != nil:
		return nil, []error{fmt.Errorf("%s: %w", file, err)}
	case len(data) > MaxSize:
		return nil, []error{fmt.Errorf("%s: the file is larger than the limit of %d MiB", file, MaxSize>>20)}
	}

	if separators(data) > 2*MaxValues {
		return nil, []error{fmt.Errorf("%s: the file has more than the limit of %d keys and values", file, MaxValues)}
	}
	if json.Valid(data) {
		data = jsonString.ReplaceAllFunc(data, requote)
	}

	room := capacity{2 * MaxSize, MaxValues}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); min(room.bytes, room.values) >= 0; {
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			if rest, located := strings.CutPrefix(err.Error(), "yaml: line "); located {
				return docs, append(errs, fmt.Errorf("%s:%s%s", file, rest, showBlank(data, rest)))
			}
			return docs, append(errs, fmt.Errorf("%s: %w", file, err))
		}
		read, err := convert(file, root.Content[0], &room)
		docs = append(docs, read...)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s:%w", file, err))
		}
	}
	return docs, errs
}

// oddBlank matches a tab or a Unicode space before a line's value. The match ends before the value, which may be secret.
var oddBlank = regexp.MustCompile(`^[ -]*(?:[\w./-]+: *)?[\t\x{A0}\x{2000}-\x{200B}\x{202F}\x{3000}][\t\p{Zs}-]*(?:[\w./-]+:)?`)

// showBlank returns a hint that quotes an invisible character, if there is one near the line that the parser's message names.
func showBlank(data []byte, message string) string {
	var reported int
	_, _ = fmt.Sscanf(message, "%d:", &reported) // The parser has written a number.
	n := 0
	for line := range bytes.Lines(data) {
		// The parser often names the line before.
		if n++; n >= reported-1 && n <= reported+1 && oddBlank.Match(line) {
			return fmt.Sprintf("; line %d starts with %+q, and YAML needs plain spaces there", n, oddBlank.Find(line))
		}
	}
	return ""
}

// separators counts the characters that can start a value. Text holds them too, so this only bounds the number of values.
func separators(data []byte) (count int) {
	for _, separator := range []string{",", "[", "{", ": ", ":\n", "- ", "-\n", "-\r", ":\r", "?"} {
		count += bytes.Count(data, []byte(separator))
	}
	return count
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// requote writes a JSON string without the escapes that the YAML parser lacks: \/ and surrogate pairs.
func requote(literal []byte) []byte {
	var value string
	_ = json.Unmarshal(literal, &value) // It is part of valid JSON.
	return strconv.AppendQuote(nil, value)
}

// convert returns the objects in one YAML document. Its errors start with the line number.
func convert(file string, node *yaml.Node, room *capacity) ([]Document, error) {
	if node.Tag == "!!null" {
		return nil, nil
	}
	if node.Kind != yaml.MappingNode {
		return nil, fmt.Errorf("%d: this document is not a Kubernetes object", node.Line)
	}
	if err := prepare(node, 0, room); err != nil {
		return nil, err
	}
	// The values are parsed as kubectl will parse them: an unquoted yes means true.
	doc := Document{File: file, node: node}
	text, err := yaml.Marshal(node)
	if err == nil {
		err = kubeyaml.Unmarshal(text, &doc.Object)
	}
	if err != nil {
		return nil, fmt.Errorf("%d: %w", node.Line, err)
	}
	return doc.flatten()
}

// capacity is what the rest of a file may still hold.
type capacity struct{ bytes, values int }

// prepare enforces the limits, and restyles scalars so that they survive being written again.
func prepare(node *yaml.Node, depth int, room *capacity) error {
	const nodeSize = 2
	room.bytes -= nodeSize + len(node.Value)
	room.values--
	switch {
	case room.values < 0:
		return fmt.Errorf("%d: with its anchors expanded, the file has more than the limit of %d keys and values", node.Line, MaxValues)
	case room.bytes < 0:
		return fmt.Errorf("%d: the anchors expand past the limit of %d MiB", node.Line, MaxSize>>20)
	case depth > MaxDepth:
		return fmt.Errorf("%d: the nesting is deeper than the limit of %d", node.Line, MaxDepth)
	case node.Alias != nil:
		return prepare(node.Alias, depth+1, room)
	}
	node.HeadComment, node.LineComment, node.FootComment = "", "", ""
	node.Style &^= yaml.FlowStyle
	if node.Kind == yaml.ScalarNode && (node.Style&^yaml.TaggedStyle != 0 || strings.Contains(node.Value, "\n")) {
		node.Style = node.Style&yaml.TaggedStyle | yaml.DoubleQuotedStyle
	}

	keys := map[string]int{}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 && child.Tag != "!!merge" {
			if first, twice := keys[child.Value]; twice {
				return fmt.Errorf("%d: key %q stands on line %d already; is a --- missing?", child.Line, child.Value, first)
			}
			keys[child.Value] = child.Line
		}
		if err := prepare(child, depth+1, room); err != nil {
			return err
		}
	}
	return nil
}

// flatten returns the document or, for a List, its items.
func (d Document) flatten() (docs []Document, err error) {
	if d.GetKind() == "" || d.GetAPIVersion() == "" {
		return nil, fmt.Errorf("%d: this document lacks an apiVersion or a kind", d.node.Line)
	}
	if _, has := d.Object["items"]; !has || !strings.HasSuffix(d.GetKind(), "List") {
		return []Document{d}, nil
	}
	items, _ := d.Object["items"].([]any)
	for i, item := range items {
		inner := Document{File: d.File}
		inner.node, _ = descend(d.node, fmt.Sprintf("items[%d]", i))
		inner.Object, _ = item.(map[string]any)
		flat, err := inner.flatten()
		docs = append(docs, flat...)
		if err != nil {
			return docs, err
		}
	}
	return docs, nil
}
