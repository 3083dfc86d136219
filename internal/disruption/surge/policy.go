package surge

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Eviction is all that the policy knows about the eviction of a ready pod of a protected Deployment.
type Eviction struct {
	Deployment *appsv1.Deployment
	Protection
	// PDBs are the PodDisruptionBudgets that select the pod.
	PDBs []policyv1.PodDisruptionBudget
	// Peers is set only by a caller that evicts one pod at a time. Where evictions can
	// come at once, each could count on the other's pod, so only a PDB guarantees that one remains.
	Peers *Peers

	// claims are those that the pods mount, and bundle is the one that the Deployment names. Judge reads them. One that is missing is empty.
	claims map[string]corev1.PersistentVolumeClaim
	bundle v1.Bundle
}

// Peers describes the Deployment's other pods.
type Peers struct {
	// NoneReady says that no other pod is both ready and certain to stay.
	NoneReady bool
	// Starting says that another pod should be available soon.
	Starting bool
}

// Verdict says whether a pod is replaced before its eviction.
type Verdict struct {
	// Needed says that the pod should be replaced first.
	Needed bool
	// Obstacle says why the Deployment cannot have an extra pod. The text follows "the Deployment, which".
	Obstacle string
	// Refusal says why the pod's PDBs would refuse the eviction even after a move.
	Refusal string
}

// Moves reports whether the pod is moved.
func (v Verdict) Moves() bool { return v.Needed && v.Obstacle == "" && v.Refusal == "" }

// Judge applies the policy, for the webhook, a NodeDrain and a dry run alike. It makes no request for a pod that the Deployment can spare.
func Judge(ctx context.Context, server client.Reader, e Eviction) (Verdict, error) {
	if e.needsMove() || e.Peers != nil && e.Peers.NoneReady {
		if err := e.read(ctx, server); err != nil {
			return Verdict{}, err
		}
		return e.decide(), nil
	}
	return Verdict{Refusal: whyBlocking(e.PDBs, e.Deployment)}, nil
}

// decide is the policy. It makes no request.
func (e *Eviction) decide() Verdict {
	return Verdict{Needed: e.needsMove(), Obstacle: e.obstacle(), Refusal: whyBlocking(e.PDBs, e.Deployment)}
}

func (e *Eviction) needsMove() bool {
	switch {
	case e.Mode == Always:
		return true
	case e.Peers == nil:
		return len(e.PDBs) != 1 || !allowsSafeEviction(e.PDBs[0], e.Deployment)
	}
	return !e.Peers.Starting && (e.Peers.NoneReady || slices.ContainsFunc(e.PDBs, needsEveryPod))
}

func (e *Eviction) obstacle() string {
	d := e.Deployment
	switch {
	case e.Mode == OptedOut:
		return "has opted out with " + v1.AnnotationSurge + "=false"
	case d.Spec.Paused:
		return "is paused"
	case d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		return "has strategy Recreate"
	case forbidsSurge(d):
		return "has maxSurge 0"
	}
	for _, name := range claimsOf(d) {
		if modes := e.claims[name].Spec.AccessModes; !slices.Contains(modes, corev1.ReadWriteMany) && !slices.Contains(modes, corev1.ReadOnlyMany) {
			return "mounts the ReadWriteOnce claim " + name
		}
	}
	switch managed := string(e.bundle.UID) == d.Labels[v1.LabelBundleUID]; {
	case !managed && e.ByBundle:
		return "is no longer managed by its Bundle"
	case managed && e.bundle.Spec.Suspend:
		return "is in the suspended Bundle " + e.bundle.Name
	}
	return ""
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

func claimsOf(d *appsv1.Deployment) (names []string) {
	for _, volume := range d.Spec.Template.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil {
			names = append(names, source.ClaimName)
		}
	}
	return names
}

func (e *Eviction) read(ctx context.Context, server client.Reader) error {
	d := e.Deployment
	e.claims = map[string]corev1.PersistentVolumeClaim{}
	for _, name := range claimsOf(d) {
		var claim corev1.PersistentVolumeClaim
		if err := server.Get(ctx, client.ObjectKey{Namespace: d.Namespace, Name: name}, &claim); client.IgnoreNotFound(err) != nil {
			return err
		}
		e.claims[name] = claim
	}
	name := kube.NamedBundle(d)
	if owner := metav1.GetControllerOfNoCopy(d); owner != nil {
		name = client.ObjectKey{Namespace: d.Namespace, Name: owner.Name}
	}
	if name.Name == "" || d.Labels[v1.LabelBundleUID] == "" {
		return nil
	}
	return client.IgnoreNotFound(server.Get(ctx, name, &e.bundle))
}
