// Package reference takes values from one object and puts them into another.
package reference

import (
	"errors"
	"fmt"
	"slices"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// publicMetadata are the fields of a Secret that are not secret.
var publicMetadata = []string{"name", "namespace", "uid", "labels"}

// Reference is a compiled, named reference. It is not safe for concurrent use.
type Reference struct {
	v1.Reference
	// Secret says that the value is part of a Secret's content.
	Secret bool

	path *Path
}

// Compile checks a named reference. fromSecret says that its source is a Secret.
func Compile(spec v1.Reference, fromSecret bool) (*Reference, error) {
	if spec.Path == "" {
		return nil, errors.New("it has a name, so it needs a path")
	}
	path, err := ParsePath(spec.Path)
	if err != nil {
		return nil, fmt.Errorf("path %q: %w", spec.Path, err)
	}
	public := len(path.fields) >= 2 && path.fields[0] == "metadata" && slices.Contains(publicMetadata, path.fields[1])
	return &Reference{Reference: spec, Secret: fromSecret && !public, path: path}, nil
}

// Resolve takes the value from the source. The result may share memory with it.
// The error wraps ErrNoValue if the source may yet gain the value.
func (r *Reference) Resolve(source map[string]any) (any, error) {
	value, err := r.path.Find(source)
	if err != nil {
		return nil, fmt.Errorf("path %q: %w", r.Path, err)
	}
	return value, nil
}
