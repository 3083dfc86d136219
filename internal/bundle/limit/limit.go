// Package limit holds the limits that keep one Bundle from starving the others of memory or time.
// The README states each of them.
package limit

import (
	"errors"
	"fmt"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	// StoredBytes is the largest object that etcd stores by default. A Bundle and its status share it.
	StoredBytes = 1536 << 10
	// ObjectBytes bounds one rendered object. The API server accepts no larger request.
	ObjectBytes = 3 << 20
	// BundleBytes bounds all the rendered objects of a Bundle.
	BundleBytes = 64 << 20
	// OutputBytes bounds the values of a Bundle's outputs.
	OutputBytes = 32 << 10
	// Depth bounds the nesting of a manifest.
	Depth = 100
	// PathBytes bounds the length of the path to a field.
	PathBytes = 8 << 10
	// Expressions bounds the number of different CEL expressions of a Bundle.
	Expressions = 3000
	// ExpressionBytes bounds their total length.
	ExpressionBytes = 512 << 10
)

// ErrExceeded is in each error about a limit. Its text is not part of the message.
var ErrExceeded = errors.New("a limit is exceeded")

type exceeded string

func (e exceeded) Error() string { return string(e) }
func (exceeded) Unwrap() error   { return ErrExceeded }

// Errorf returns an error that wraps ErrExceeded.
func Errorf(format string, args ...any) error { return exceeded(fmt.Sprintf(format, args...)) }

// Reason returns the reason to report for an error in a user's input.
func Reason(err error) v1.Reason {
	if errors.Is(err, ErrExceeded) {
		return v1.ReasonLimitExceeded
	}
	return v1.ReasonInvalid
}

// Size estimates the bytes of a JSON value. Each value counts for some more than its text, since it takes more in memory.
func Size(value any) int {
	const scalar, container = 8, 32
	size := container
	switch value := value.(type) {
	case string:
		return scalar + len(value)
	case []any:
		for _, item := range value {
			size += Size(item)
		}
	case map[string]any:
		for key, item := range value {
			size += len(key) + Size(item)
		}
	default:
		return scalar
	}
	return size
}

// Nesting returns how many levels a JSON value has, and the length of its longest path of keys.
func Nesting(value any) (depth, path int) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			d, p := Nesting(item)
			depth, path = max(depth, d+1), max(path, p)
		}
	case map[string]any:
		for key, item := range value {
			d, p := Nesting(item)
			depth, path = max(depth, d+1), max(path, p+len(key))
		}
	}
	return depth, path
}

// Count returns how many values a JSON value consists of.
func Count(value any) uint64 {
	count := uint64(1)
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			count += Count(item)
		}
	case map[string]any:
		for _, item := range value {
			count += Count(item)
		}
	}
	return count
}
