package explain

import (
	"cmp"
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/disruption/surge"
)

// Protection says whether a Deployment's last ready pod is replaced before its eviction.
type Protection struct {
	Deployment string `json:"deployment"`
	// WhyNot says why the Deployment is not protected. It is empty if the Deployment is protected.
	WhyNot string `json:"whyNot,omitempty"`
	// Unconfirmed says that the user cannot check whether the webhook is reachable.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
}

func (p Protection) String() string {
	switch {
	case p.WhyNot != "":
		return p.Deployment + ": not protected: " + p.WhyNot
	case p.Unconfirmed:
		return p.Deployment + ": protected, if surge is enabled"
	}
	return p.Deployment + ": protected"
}

// AddProtections adds to the report whether surge protects each Deployment. It omits a Deployment if the user lacks the permissions to find out.
func (r *Report) AddProtections(ctx context.Context, cluster client.Reader, connect func() (surge.Evictor, error)) {
	probes, pdbs := map[string]error{}, map[string][]policyv1.PodDisruptionBudget{}
	for _, resource := range r.Status.Resources {
		namespace := cmp.Or(resource.Namespace, r.Namespace)
		var d appsv1.Deployment
		if resource.Kind != "Deployment" || resource.UID == "" || cluster.Get(ctx, client.ObjectKey{Namespace: namespace, Name: resource.ObjectName}, &d) != nil || d.UID != resource.UID {
			continue
		}
		if _, known := probes[namespace]; !known {
			var list policyv1.PodDisruptionBudgetList
			evictor, err := connect()
			if err != nil || cluster.List(ctx, &list, client.InNamespace(namespace)) != nil {
				continue
			}
			probes[namespace], pdbs[namespace] = evictor.Probe(ctx, namespace), list.Items
		}
		whyNot, err := surge.WhyUnprotected(ctx, cluster, &d, pdbs[namespace])
		if err != nil {
			continue
		}
		if errors.Is(probes[namespace], surge.ErrUnreachable) {
			whyNot = cmp.Or(whyNot, "surge is not enabled, or the API server cannot reach its webhook")
		}
		r.Surge = append(r.Surge, Protection{d.Name, whyNot, whyNot == "" && probes[namespace] != nil})
	}
}
