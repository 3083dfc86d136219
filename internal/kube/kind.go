// Package kube identifies kinds and objects, for code that imports no informer or client.
package kube

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Key identifies an object, whatever its API version. It converts to and from store.Key.
type Key struct {
	Kind      schema.GroupKind
	Namespace string
	Name      string
}

// Kind is a kind at one served version. It converts to and from watch.Kind, which describes the fields.
type Kind struct {
	schema.GroupVersionKind
	Resource      string
	Namespaced    bool
	Replicas      []string
	CRD           string
	Generation    int64
	Annotations   map[string]string
	HasConditions bool
	UID           types.UID
}

// GroupVersionResource returns what a dynamic client needs to reach the kind.
func (k Kind) GroupVersionResource() schema.GroupVersionResource {
	return k.GroupVersion().WithResource(k.Resource)
}

// Timestamp returns a time as a status stores it. It rounds up to a second, so that no wait is cut short.
func Timestamp(t time.Time) *metav1.Time {
	return new(metav1.NewTime(t.Add(time.Second - 1)).Rfc3339Copy())
}
