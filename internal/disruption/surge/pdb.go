package surge

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"sheaf.dev/sheaf/internal/disruption/pdb"
)

// allowsSafeEviction reports that a PodDisruptionBudget lets a pod of the Deployment go, and keeps another.
func allowsSafeEviction(b policyv1.PodDisruptionBudget, d *appsv1.Deployment) bool {
	return b.Status.DisruptionsAllowed > 0 && keepsOnePod(b, d)
}

// keepsOnePod reports that a PodDisruptionBudget guarantees that a ready pod of the Deployment remains.
// The server enforces the PDB, so two evictions at once cannot each count on the other's pod.
func keepsOnePod(b policyv1.PodDisruptionBudget, d *appsv1.Deployment) bool {
	// The PDB may select other pods too, and those could be the ones that remain.
	others := max(b.Status.CurrentHealthy-min(Replicas(d), d.Status.ReadyReplicas), 0)
	if b.Spec.MinAvailable == nil || b.Spec.MinAvailable.Type == intstr.String {
		others = max(others, b.Status.ExpectedPods-Replicas(d))
	}
	return b.Status.ObservedGeneration == b.Generation && b.Status.DesiredHealthy > others
}

// needsEveryPod reports that a PodDisruptionBudget allows no eviction even when all its pods are healthy.
func needsEveryPod(b policyv1.PodDisruptionBudget) bool {
	return b.Status.ObservedGeneration == b.Generation && b.Status.ExpectedPods > 0 && !pdb.AllowsDisruption(b.Spec, int(b.Status.ExpectedPods))
}

// whyBlocking says why the PodDisruptionBudgets of a pod would refuse its eviction even after a move, or is empty.
func whyBlocking(pdbs []policyv1.PodDisruptionBudget, d *appsv1.Deployment) string {
	switch {
	case len(pdbs) > 1:
		return fmt.Sprintf("PodDisruptionBudgets %s and %s both select the pod, so it can never be evicted; remove one", pdbs[0].Name, pdbs[1].Name)
	case len(pdbs) == 1 && !pdb.AllowsDisruption(pdbs[0].Spec, int(max(pdbs[0].Status.ExpectedPods, Replicas(d)))+1):
		return fmt.Sprintf("PodDisruptionBudget %s allows no eviction, even with an extra replica; change it to allow one", pdbs[0].Name)
	}
	return ""
}

func pdbsSelecting(pdbs []policyv1.PodDisruptionBudget, podLabels map[string]string) []policyv1.PodDisruptionBudget {
	return slices.DeleteFunc(slices.Clone(pdbs), func(b policyv1.PodDisruptionBudget) bool {
		return !pdb.Covers(policyv1.SchemeGroupVersion.Version, b.Spec.Selector, podLabels)
	})
}

// allowsAnySafeEviction is allowsSafeEviction before the pod's own labels are known. Every pod has the labels of the Deployment's selector.
func allowsAnySafeEviction(pdbs []policyv1.PodDisruptionBudget, d *appsv1.Deployment) bool {
	return slices.ContainsFunc(pdbsSelecting(pdbs, d.Spec.Selector.MatchLabels), func(b policyv1.PodDisruptionBudget) bool {
		return b.Spec.Selector != nil && len(b.Spec.Selector.MatchExpressions) == 0 && allowsSafeEviction(b, d)
	})
}
