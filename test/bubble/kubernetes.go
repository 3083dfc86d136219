package bubble

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// Kubernetes is the user and the field manager of the stand-ins for the controllers of Kubernetes.
const Kubernetes = "kube-controller-manager"

var (
	crds         = apiextv1.Resource("customresourcedefinitions")
	clusterRoles = rbacv1.Resource("clusterroles")
	namespaces   = corev1.Resource("namespaces")
	services     = corev1.Resource("services")
)

// standIns act on an object that has changed, and is not being deleted. They are by resource.
var standIns = map[string]func(*Cluster, Key, *Object){
	"deployments.apps":       (*Cluster).runDeployment,
	"statefulsets.apps":      (*Cluster).runStatefulSet,
	"daemonsets.apps":        (*Cluster).runDaemonSet,
	"jobs.batch":             (*Cluster).runJob,
	"pods":                   (*Cluster).runPod,
	"persistentvolumeclaims": (*Cluster).bindClaim,
	"resourcequotas":         (*Cluster).countQuota,
	"namespaces":             (*Cluster).fillNamespace,
}

// playKubernetes has the stand-ins act once.
func (c *Cluster) playKubernetes(changes []Change) {
	changed, rolesChanged, schemasChanged := sets.New[Key](), false, false
	for _, change := range changes {
		changed.Insert(change.Key)
		rolesChanged = rolesChanged || change.Resource == clusterRoles
		schemasChanged = schemasChanged || change.Resource == crds && change.After != nil && change.After.GetGeneration() > 1 &&
			(change.Before == nil || change.Before.GetGeneration() != change.After.GetGeneration())
	}
	for _, k := range c.Keys() {
		switch obj, standIn := c.Stored(k), standIns[k.Resource.String()]; {
		case obj == nil:
		case k.Resource == crds && (changed.Has(k) || obj.GetDeletionTimestamp() != nil):
			c.followCRD(k)
		case c.collect(k, obj):
		case standIn != nil && changed.Has(k):
			standIn(c, k, obj)
		}
	}
	if rolesChanged {
		added := roles{}
		for _, k := range c.keysWhere(func(k Key, _ *Object) bool { return k.Resource == clusterRoles }) {
			added[k.Name] = typed[rbacv1.ClusterRole](c, c.Stored(k))
		}
		c.onServer(func(ctx context.Context) error { return server.aggregate(ctx, added) })
	}
	if schemasChanged {
		c.onServer(server.awaitSchemas)
	}
}

// followCRD records what the server does by itself with a CRD: it establishes a new one, and deletes the objects of a deleted one.
func (c *Cluster) followCRD(k Key) {
	for tries := 0; !c.crdAtRest(k); tries++ {
		require.Less(c.T, tries, 600, "the server does not finish with %s", k.Name)
		pause(time.Duration(min(tries*tries, 100)) * time.Millisecond)
		c.mu.Lock()
		// The objects are read first, so that their watches carry the deletions before they end.
		err := errors.Join(c.rereadAll(Kubernetes, schema.ParseGroupResource(k.Name)), c.reread(Kubernetes, k, "v1"))
		if c.objects[k] == nil {
			err = errors.Join(err, c.rereadAll(Kubernetes, schema.ParseGroupResource(k.Name)))
		}
		c.mu.Unlock()
		require.NoError(c.T, err)
	}
}

func (c *Cluster) crdAtRest(k Key) bool {
	crd := c.Stored(k)
	if crd == nil {
		return true
	} else if crd.GetDeletionTimestamp() == nil {
		status := typed[apiextv1.CustomResourceDefinition](c, &Object{Object: map[string]any{"status": crd.Object["status"]}})
		return apihelpers.IsCRDConditionTrue(status, apiextv1.Established) || apihelpers.IsCRDConditionFalse(status, apiextv1.NamesAccepted)
	}
	objects := c.keysWhere(func(other Key, _ *Object) bool { return other.Resource.String() == k.Name })
	return len(objects) > 0 && !slices.ContainsFunc(objects, func(other Key) bool {
		obj := c.Stored(other)
		return obj == nil || obj.GetDeletionTimestamp() == nil
	})
}

// bindClaim binds a claim, unless its class waits for a consumer.
func (c *Cluster) bindClaim(k Key, obj *Object) {
	claim := typed[corev1.PersistentVolumeClaim](c, obj)
	class := c.Stored(Key{Resource: storagev1.Resource("storageclasses"), Name: ptr.Deref(claim.Spec.StorageClassName, "")})
	if claim.Status.Phase != corev1.ClaimBound && (class == nil || class.Object["volumeBindingMode"] != string(storagev1.VolumeBindingWaitForFirstConsumer)) {
		c.patch(k, "status: {phase: Bound}", "status")
	}
}

// countQuota puts a quota in force, with nothing used.
func (c *Cluster) countQuota(k Key, obj *Object) {
	if quota := typed[corev1.ResourceQuota](c, obj); quota.Status.Hard == nil {
		used := corev1.ResourceList{}
		for name := range quota.Spec.Hard {
			used[name] = resource.Quantity{}
		}
		c.patch(k, fmt.Sprintf("status: {hard: %s, used: %s}", c.inline(quota.Spec.Hard), c.inline(used)), "status")
	}
}

func (c *Cluster) fillNamespace(k Key, _ *Object) {
	account := Key{corev1.Resource("serviceaccounts"), k.Name, "default"}
	if c.Stored(account) == nil {
		_, err := c.client(account, "v1").Patch(context.Background(), account.Name, types.ApplyPatchType,
			[]byte("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}"), metav1.PatchOptions{FieldManager: Kubernetes})
		require.NoError(c.T, err)
	}
}

func (c *Cluster) keysWhere(match func(Key, *Object) bool) []Key {
	return slices.DeleteFunc(c.Keys(), func(k Key) bool {
		obj := c.Stored(k)
		return obj == nil || !match(k, obj)
	})
}

func (c *Cluster) client(k Key, apiVersion string) dynamic.ResourceInterface {
	return c.standIn.Resource(k.Resource.WithVersion(apiVersion)).Namespace(k.Namespace)
}

// patch sends YAML as a merge patch, if the object exists.
func (c *Cluster) patch(k Key, text string, subresource ...string) {
	patch, err := yaml.YAMLToJSON([]byte(text))
	if obj := c.Stored(k); obj != nil && err == nil {
		_, err = c.client(k, obj.GroupVersionKind().Version).Patch(context.Background(), k.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: Kubernetes}, subresource...)
	}
	require.NoError(c.T, client.IgnoreNotFound(err), text)
}

func (c *Cluster) remove(k Key) {
	if obj := c.Stored(k); obj != nil {
		err := c.client(k, obj.GroupVersionKind().Version).Delete(context.Background(), k.Name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
		require.NoError(c.T, client.IgnoreNotFound(err))
	}
}

func (c *Cluster) onServer(task func(context.Context) error) {
	var err error
	outside(func() { err = task(context.Background()) })
	require.NoError(c.T, err)
}

func (c *Cluster) inline(value any) []byte {
	text, err := json.Marshal(value)
	require.NoError(c.T, err)
	return text
}

func typed[T any](c *Cluster, obj *Object) *T {
	result := new(T)
	require.NoError(c.T, runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, result))
	return result
}
