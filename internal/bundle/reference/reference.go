// Package reference takes values from one object and puts them into another.
package reference

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/cel"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var (
	// publicMetadata are the fields of a Secret that are not secret.
	publicMetadata = []string{"name", "namespace", "uid", "labels"}
	publicSelf     = regexp.MustCompile(`\bself\.metadata\.(` + strings.Join(publicMetadata, "|") + `)\b`)
	anySelf        = regexp.MustCompile(`\bself\b`)
)

// Reference is a compiled, named reference. It is not safe for concurrent use.
type Reference struct {
	v1.Reference
	// Secret says that the value is part of a Secret's content.
	Secret bool

	// public says that the source is a Secret, of which only the public fields are read.
	public bool
	origin string
	find   func(context.Context, map[string]any) (value any, cost uint64, err error)
}

// Compile checks a named reference. fromSecret says that one of its sources is a Secret.
func Compile(spec v1.Reference, fromSecret bool) (*Reference, error) {
	r, readsOnlyPublic := &Reference{Reference: spec}, false
	switch {
	case spec.Path != "" && spec.Expression != "":
		return nil, errors.New("give a path or an expression, not both")
	case len(spec.With) > 0 && spec.Expression == "":
		return nil, errors.New("with needs an expression")
	case spec.Modifier != "" && spec.Modifier != v1.ModifierBase64Decode:
		return nil, fmt.Errorf("modifier %q is not %s", spec.Modifier, v1.ModifierBase64Decode)
	case spec.Path != "":
		r.origin = fmt.Sprintf("path %q", spec.Path)
		path, err := ParsePath(spec.Path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.origin, err)
		}
		r.find = path.Search
		readsOnlyPublic = len(path.fields) >= 2 && path.fields[0] == "metadata" && slices.Contains(publicMetadata, path.fields[1])
	case spec.Expression != "":
		r.origin = fmt.Sprintf("expression %q", spec.Expression)
		program, err := cel.Compile(spec.Expression)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.origin, err)
		}
		r.find = program.Value
		readsOnlyPublic = len(spec.With) == 0 && !anySelf.MatchString(publicSelf.ReplaceAllString(spec.Expression, ""))
	default:
		return nil, errors.New("it has a name, so it needs a path or an expression")
	}
	r.Secret, r.public = fromSecret && !readsOnlyPublic, fromSecret && readsOnlyPublic
	return r, nil
}

// Sources returns the resources that a reference depends on.
func Sources(spec v1.Reference) []string { return append([]string{spec.Resource}, spec.With...) }

// Self returns what the reference reads: the object of its resource or, with more resources, a map of their objects.
func (r *Reference) Self(objectOf func(resource string) map[string]any) map[string]any {
	if len(r.With) == 0 {
		return objectOf(r.Resource)
	}
	self := map[string]any{}
	for _, name := range Sources(r.Reference) {
		self[name] = objectOf(name)
	}
	return self
}

// Resolve is Find with the reference's default. An optional reference with no value gives nil.
func (r *Reference) Resolve(meter *limit.Meter, source map[string]any) (any, error) {
	value, err := r.Find(meter, source)
	if fallback := Literal(r.Default); errors.Is(err, ErrNoValue) && (fallback != nil || r.Optional) {
		return fallback, nil
	}
	return value, err
}

// Find takes the value from the result of Self, and may share memory with that.
// The error wraps ErrNoValue if the source may get the value later.
func (r *Reference) Find(meter *limit.Meter, source map[string]any) (any, error) {
	value, err := meter.Run(r.origin, source, func(ctx context.Context) (any, uint64, error) {
		if r.public {
			return r.find(ctx, publicPart(source))
		}
		return r.find(ctx, source)
	})
	switch {
	case errors.Is(err, limit.ErrExceeded):
	case errors.Is(err, ErrNoValue), errors.Is(err, cel.ErrMissing), err == nil && value == nil:
		err = ErrNoValue
	case err != nil && r.Secret && r.Expression != "":
		err = errors.New("it fails on the Secret's content; the cause is withheld, since it could quote that")
	case err == nil && r.Modifier == v1.ModifierBase64Decode:
		value, err = decode(value)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.origin, err)
	}
	return value, nil
}

// Literal returns a default or an example, or nil if there is none.
func Literal(raw *runtime.RawExtension) (value any) {
	if raw != nil {
		_ = json.Unmarshal(raw.Raw, &value) // It was cut from a JSON document.
	}
	return value
}

// publicPart returns only a Secret's public fields, so that a reference which looks public can read nothing else.
func publicPart(secret map[string]any) map[string]any {
	all, _ := secret["metadata"].(map[string]any)
	metadata := map[string]any{}
	for _, field := range publicMetadata {
		if value := all[field]; value != nil {
			metadata[field] = value
		}
	}
	return map[string]any{"metadata": metadata}
}

func decode(value any) (string, error) {
	text, isText := value.(string)
	decoded, err := base64.StdEncoding.DecodeString(text)
	if !isText || err != nil || !utf8.Valid(decoded) {
		return "", errors.New("the value is not text in base64, so " + string(v1.ModifierBase64Decode) + " cannot apply")
	}
	return string(decoded), nil
}
