package bundlec

import (
	"cmp"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
)

var deploymentKind = appsv1.SchemeGroupVersion.WithKind("Deployment").GroupKind()

// watchesKind adds PodMoves to the kinds that are opted in. They are watched in every shard, whichever one makes them.
func watchesKind(crd string, annotations map[string]string) bool {
	return kube.OptedIn(crd, annotations) || crd == "podmoves."+v1.GroupVersion.Group
}

// movingPods counts the ready pods that PodMoves have taken out of a Deployment's own count.
// If the moves cannot be watched, it knows of none.
func (c *controller) movingPods(deployment *unstructured.Unstructured) (count int64, err error) {
	kind, err := c.watches.Resolve(v1.PodMoveKind)
	if err != nil {
		return 0, nil
	}
	moves, err := c.store.List(c.watches.Standing(kind), deployment.GetNamespace())
	if errors.Is(err, store.ErrUnknown) {
		return 0, err
	}
	for _, move := range moves {
		if kube.OwningDeployment(move).UID == deployment.GetUID() {
			replicas, _, _ := unstructured.NestedInt64(move.Object, "status", "replicas")
			count += replicas
		}
	}
	return count, nil
}

// asDeploymentKey turns the key of a PodMove's change into that of its Deployment, or of all Deployments.
func asDeploymentKey(change store.Change) store.Key {
	key := store.Key{Kind: deploymentKind}
	if move := cmp.Or(change.New, change.Old); move != nil {
		key.Namespace, key.Name = move.GetNamespace(), kube.OwningDeployment(move).Name
	}
	return key
}
