package surge

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// unschedulableSeconds is how long the mode Always waits for an unschedulable replacement, if the old pod may be what blocks it.
const unschedulableSeconds = 30

// Eviction is all that the policy knows about the eviction of a ready pod of a protected Deployment.
type Eviction struct {
	Pod        *corev1.Pod
	Deployment *appsv1.Deployment
	Protection
	// PDBs are the PodDisruptionBudgets that select the pod.
	PDBs []policyv1.PodDisruptionBudget
	// Peers is set only by a caller that evicts one pod at a time. Concurrent evictions could each assume
	// that the other's pod stays, so for them only a PDB guarantees that one pod remains.
	Peers *Peers

	// claims are the PersistentVolumeClaims that the pod mounts, and bundle is the
	// Deployment's Bundle. Judge reads them. A missing object has the zero value.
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
	// UnschedulableSeconds is for the spec of the move.
	UnschedulableSeconds *int64
}

// Moves reports whether the pod is moved.
func (v Verdict) Moves() bool { return v.Needed && v.Obstacle == "" && v.Refusal == "" }

// WhyNot says why no pod of the Deployment can be moved, or is empty.
func (v Verdict) WhyNot(d *appsv1.Deployment) string {
	if v.Refusal == "" && v.Obstacle != "" {
		return "Deployment " + d.Name + " " + v.Obstacle
	}
	return v.Refusal
}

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
	return Verdict{Needed: e.needsMove(), Obstacle: e.obstacle(), Refusal: whyBlocking(e.PDBs, e.Deployment), UnschedulableSeconds: e.patience()}
}

// patience returns how many seconds a pod waits for an unschedulable replacement, if the pod itself
// may be what blocks it. It returns nil if only the move's timeout applies.
func (e *Eviction) patience() *int64 {
	switch {
	case slices.ContainsFunc(e.PDBs, needsEveryPod):
		return nil
	case skewsReplacement(e.Pod), repelsReplacement(e.Pod) && e.Mode != Always:
		return new(int64(0))
	case repelsReplacement(e.Pod):
		return new(int64(unschedulableSeconds))
	}
	return nil
}

// anotherRemains reports that the eviction cannot take the last ready pod.
func (e *Eviction) anotherRemains() bool {
	if e.Peers != nil {
		return !e.Peers.NoneReady
	}
	return e.Deployment.Status.ReadyReplicas > 1 && len(e.PDBs) == 1 && keepsOnePod(e.PDBs[0], e.Deployment)
}

func (e *Eviction) needsMove() bool {
	switch {
	case ptr.Deref(e.patience(), 1) == 0 && e.anotherRemains():
		return false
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
	case Replicas(d) == 0:
		return "has no replicas"
	case maxSurge(d) == 0:
		return "has maxSurge 0"
	}
	if at := slices.IndexFunc(e.Pod.Spec.Volumes, isInlineDisk); at >= 0 {
		return "mounts the inline disk " + e.Pod.Spec.Volumes[at].Name
	}
	for _, claim := range e.Pod.Spec.ResourceClaims {
		if claim.ResourceClaimName != nil {
			return "uses the shared ResourceClaim " + *claim.ResourceClaimName
		}
	}
	for _, name := range claimsOf(e.Pod) {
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

// maxSurge is how many pods the Deployment's rollouts may add.
func maxSurge(d *appsv1.Deployment) int32 {
	if d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return 0
	}
	limit := ptr.Deref(d.Spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{}).MaxSurge
	extra, _ := intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(limit, intstr.FromString("25%")), int(Replicas(d)), true) // The server has checked it.
	return int32(extra)
}

func claimsOf(pod *corev1.Pod) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil {
			names = append(names, source.ClaimName)
		}
	}
	return names
}

func (e *Eviction) read(ctx context.Context, server client.Reader) error {
	d := e.Deployment
	e.claims = map[string]corev1.PersistentVolumeClaim{}
	for _, name := range claimsOf(e.Pod) {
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

// WhyUnprotected says why a Deployment's last ready pod would be evicted with no replacement, or is empty. It takes all PDBs of the namespace.
func WhyUnprotected(ctx context.Context, server client.Reader, d *appsv1.Deployment, pdbs []policyv1.PodDisruptionBudget) (string, error) {
	protection, err := ProtectionOf(ctx, server, d)
	if err != nil {
		return "", err
	} else if protection.Mode == Unprotected {
		return "Deployment " + d.Name + " is in no Bundle, and has not opted in with " + v1.AnnotationSurge + "=true", nil
	}
	pod := &corev1.Pod{ObjectMeta: d.Spec.Template.ObjectMeta, Spec: d.Spec.Template.Spec}
	verdict, err := Judge(ctx, server, Eviction{Pod: pod, Deployment: d, Protection: protection, PDBs: pdbsSelecting(pdbs, pod.Labels), Peers: &Peers{NoneReady: true}})
	return verdict.WhyNot(d), err
}
