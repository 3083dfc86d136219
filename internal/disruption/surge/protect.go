// Package surge replaces a Deployment's pod before the pod is evicted.
//
// A PodMove becomes the pod's controller. The ReplicaSet then no longer counts the pod, and
// starts another while this one serves. The Deployment is never written, so no autoscaler or
// GitOps tool has anything to undo. The eviction webhook and NodeDrains both start such moves.
package surge

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/inventory"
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

// ProtectionOf takes the Deployment's own choice, then its namespace's. namespaces may be a cache of only the labelled ones.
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

// Obstacle says why a Deployment cannot have an extra pod, or is empty. The text follows "the Deployment, which".
func (p Protection) Obstacle(ctx context.Context, server client.Reader, d *appsv1.Deployment) (string, error) {
	switch {
	case p.Mode == OptedOut:
		return "has opted out with " + v1.AnnotationSurge + "=false", nil
	case d.Spec.Paused:
		return "is paused", nil
	case d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		return "has strategy Recreate", nil
	}

	for _, volume := range d.Spec.Template.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil {
			var claim corev1.PersistentVolumeClaim
			if err := server.Get(ctx, client.ObjectKey{Namespace: d.Namespace, Name: source.ClaimName}, &claim); client.IgnoreNotFound(err) != nil {
				return "", err
			}
			if modes := claim.Spec.AccessModes; !slices.Contains(modes, corev1.ReadWriteMany) && !slices.Contains(modes, corev1.ReadOnlyMany) {
				return "mounts the ReadWriteOnce claim " + source.ClaimName, nil
			}
		}
	}

	name := inventory.NamedBundle(d)
	if owner := metav1.GetControllerOfNoCopy(d); owner != nil {
		name = client.ObjectKey{Namespace: d.Namespace, Name: owner.Name}
	}
	var b v1.Bundle
	if name.Name != "" && d.Labels[v1.LabelBundleUID] != "" {
		if err := server.Get(ctx, name, &b); client.IgnoreNotFound(err) != nil {
			return "", err
		}
	}
	switch managed := string(b.UID) == d.Labels[v1.LabelBundleUID]; {
	case !managed && p.ByBundle:
		return "is no longer managed by its Bundle", nil
	case managed && b.Spec.Suspend:
		return "is in the suspended Bundle " + b.Name, nil
	}
	return "", nil
}

// forbidsSurge reports that the Deployment's rollouts may not add a pod.
func forbidsSurge(d *appsv1.Deployment) bool {
	rolling := d.Spec.Strategy.RollingUpdate
	if rolling == nil || rolling.MaxSurge == nil {
		return false
	}
	extra, _ := intstr.GetScaledValueFromIntOrPercent(rolling.MaxSurge, int(Replicas(d)), true) // The server has checked it.
	return extra == 0
}

// Replicas returns how many pods a Deployment wants.
func Replicas(d *appsv1.Deployment) int32 { return ptr.Deref(d.Spec.Replicas, 1) }
