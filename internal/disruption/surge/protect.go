// Package surge replaces a Deployment's pod before the pod is evicted.
//
// A PodMove becomes the pod's controller. The ReplicaSet then no longer counts the pod, and
// starts another while this one serves. The Deployment is never written, so no autoscaler or
// GitOps tool has anything to undo. The eviction webhook and NodeDrains both start such moves.
package surge

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Mode says which of a Deployment's pods are moved.
type Mode string

// Modes. Apart from Unprotected, they are the values of v1.AnnotationSurge.
const (
	Unprotected Mode = ""
	OptedOut    Mode = "false"
	WhenNeeded  Mode = "true"
	Always      Mode = "always"
)

// Moves reports whether the mode protects any pod.
func (m Mode) Moves() bool { return m == WhenNeeded || m == Always }

// Protection is a Deployment's mode.
type Protection struct {
	Mode
	// ByBundle says that the Deployment has the mode only because it is in a Bundle.
	ByBundle bool
}

// ProtectionOf returns the mode from the Deployment's annotation, or else from its namespace's label. With neither, a
// Deployment in a Bundle is WhenNeeded. namespaces may be a cache of only the labelled namespaces.
func ProtectionOf(ctx context.Context, namespaces client.Reader, d *appsv1.Deployment) (Protection, error) {
	chosen := func(mode Mode) bool { return mode.Moves() || mode == OptedOut }
	if mode := Mode(d.Annotations[v1.AnnotationSurge]); chosen(mode) {
		return Protection{Mode: mode}, nil
	}
	var namespace corev1.Namespace
	if err := namespaces.Get(ctx, client.ObjectKey{Name: d.Namespace}, &namespace); client.IgnoreNotFound(err) != nil && !apierrors.IsForbidden(err) {
		return Protection{}, err
	}
	switch mode := Mode(namespace.Labels[v1.AnnotationSurge]); {
	case chosen(mode):
		return Protection{Mode: mode}, nil
	case d.Labels[v1.LabelBundleUID] != "":
		return Protection{WhenNeeded, true}, nil
	}
	return Protection{}, nil
}

// Replicas returns how many pods a Deployment wants.
func Replicas(d *appsv1.Deployment) int32 { return ptr.Deref(d.Spec.Replicas, 1) }
