//go:build upgrade

package upgrade

import (
	"fmt"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// In these stories, data has no deletion policy. The first two releases would have deleted it.
var dataStories = []story{
	{name: "data-suspended", data: claims("data"), store: storeSuspendedData, finish: finishSuspendedData},
	{name: "data-invalid", data: claims("data"), store: storeInvalidData, finish: reinstallData},
	{name: "data-prune-limit", data: claims("data"), store: storeDataAtPruneLimit, finish: reinstallData},
	{name: "data-blocked", data: claims("data"), store: storeBlockedData, finish: reinstallData},
	{name: "data-rolled-back", since: release2, data: claims("data", "added"), store: storeRolledBackData, finish: finishRolledBackData},
	{name: "data-of-instance", since: release2, data: claims("data"), store: storeInstanceData, finish: finishInstanceData},
	{name: "data-delayed", until: release2, dropped: claims("data"), store: storeDelayedData, finish: finishDroppedData},
	{name: "data-not-yet-pruned", until: release2, dropped: claims("data"), store: storeUnprunedData, finish: finishDroppedData},
	{name: "data-half-deleted", until: release2, dropped: claims("data"), store: storeHalfDeletedData, finish: finishHalfDeletedData},
	{name: "data-of-operator", data: []object{{anyWidgetKind, "widget"}}, store: storeOperatorData, finish: finishOperatorData},
	{name: "data-of-cluster", store: storeClusterData, finish: finishClusterData},
}

func declareData(w *world) {
	w.provision("data")
	w.declare("", claim("data"), configMap("settings", "1"))
	w.awaitReady()
}

func reinstallData(w *world) { w.reinstall(declareData, claims("data")...) }

func storeSuspendedData(w *world) {
	declareData(w)
	w.declare("suspend: true", claim("data"), configMap("settings", "2"))
	w.awaitResource("settings", v1.ReasonSuspended)
}

// In the foreground, the garbage collector deletes what has an owner reference without waiting for Sheaf.
func finishSuspendedData(w *world) {
	w.delete(bundleKind, app, client.PropagationPolicy(metav1.DeletePropagationForeground))
	w.awaitGone(bundleKind, app)
	w.awaitGone(configMapKind, "settings")
	w.assertLeft(claims("data")...)
	declareData(w)
	w.assertTakenBack(claims("data")...)
}

// The invalid spec no longer has the claim, so only the status says that there is one.
func storeInvalidData(w *world) {
	declareData(w)
	w.declare("", configMap("settings", "2", dependsOn("unknown")))
	w.awaitCondition(v1.ConditionStalled, v1.ReasonInvalid)
}

func storeDataAtPruneLimit(w *world) {
	declareData(w)
	w.declare("maxPrune: 0", configMap("other", "1"))
	w.awaitCondition(v1.ConditionStalled, v1.ReasonPruneLimit)
}

// The claim waits for a resource that has failed.
func storeBlockedData(w *world) {
	declareData(w)
	w.declare("", claim("data", dependsOn("settings")), configMap("settings", "bad", failsIfBad))
	w.awaitCondition(v1.ConditionStalled, v1.ReasonFailed)
	w.awaitResource("data", v1.ReasonDependenciesNotReady)
}

func declareTwoClaims(w *world) {
	w.declare(keepHistory, claim("data"), claim("added"), configMap("settings", "2"))
	w.awaitReady()
}

// The revision that runs declares one claim, and the other is in status.pruning.
func storeRolledBackData(w *world) {
	w.provision("data", "added")
	w.declare(keepHistory, claim("data"), configMap("settings", "1"))
	w.awaitReady()
	declareTwoClaims(w)
	w.requestRollback(bundleKind, "1")
	w.awaitRolledBack(1)
	w.awaitPruning("added")
}

func finishRolledBackData(w *world) {
	w.assertRepaired("settings", "1")
	w.reinstall(declareTwoClaims, claims("data", "added")...)
}

func storeInstanceData(w *world) {
	w.provision("data")
	w.publish(template{version: "one", resources: []string{claim("data")}}, v1.ReasonReady)
	w.instantiate(w.instanceKind(), "")
}

func finishInstanceData(w *world) {
	kind := w.instanceKind()
	w.delete(kind, app)
	w.awaitGone(kind, app)
	w.assertLeft(claims("data")...)
	w.instantiate(kind, "")
	w.assertTakenBack(claims("data")...)
	w.deleteInstanceWithData()
}

// awaitPruning waits until status.pruning has only the resource of that name.
func (w *world) awaitPruning(name string) {
	w.t.Helper()
	w.awaitStatus(func(c *assert.CollectT, s v1.BundleStatus) {
		require.Len(c, s.Pruning, 1)
		assert.Equal(c, name, s.Pruning[0].Name)
	})
}

func storeDelayedData(w *world) {
	w.provision("data")
	w.declare("", resource("data", claimManifest("data", "annotations: {"+v1.AnnotationDeletionDelay+": 24h}")), configMap("settings", "1"))
	w.awaitReady()
	w.declare("", configMap("settings", "1"))
	w.awaitStatus(func(c *assert.CollectT, s v1.BundleStatus) {
		require.Len(c, s.Pruning, 1)
		assert.Equal(c, v1.ReasonDeletionDelayed, s.Pruning[0].Reason)
	})
}

// The release would prune the claim once the rest is Ready.
func storeUnprunedData(w *world) {
	declareData(w)
	w.declare("", configMap("settings", "bad", failsIfBad))
	w.awaitCondition(v1.ConditionStalled, v1.ReasonFailed)
	w.awaitPruning("data")
}

func finishDroppedData(w *world) {
	w.declare("", configMap("settings", "2"))
	s := w.awaitReady()
	assert.Empty(w.t, s.Pruning)
	assert.Equal(w.t, []v1.ObjectReference{{APIVersion: "v1", Kind: claimKind.Kind, Name: "data"}}, s.Retained)
	w.assertLeft(claims("data")...)
	declareData(w)
	w.assertTakenBack(claims("data")...)
}

// A finalizer stops the release before it deletes the claim.
func storeHalfDeletedData(w *world) {
	w.provision("data")
	w.declare("", claim("data"), configMap("settings", "1", dependsOn("data")))
	w.awaitReady()
	w.patch(configMapKind, "settings", addFinalizer)
	w.delete(bundleKind, app)
	w.awaitDeleting("settings")
}

func finishHalfDeletedData(w *world) {
	w.patch(configMapKind, "settings", removeFinalizers)
	w.awaitGone(bundleKind, app)
	w.assertLeft(claims("data")...)
	declareData(w)
	w.assertTakenBack(claims("data")...)
}

// anyWidgetKind is the widgetKind of whichever story names it.
var anyWidgetKind = schema.GroupVersionKind{Group: "$NS.example.com", Version: "v1", Kind: "Widget"}

func declareWidget(w *world) {
	w.declare("", widget)
	w.awaitReady()
}

// The test plays an operator that gives the widget a claim, which makes the widget data.
func storeOperatorData(w *world) {
	w.grantWidgets()
	w.defineWidgets()
	declareWidget(w)
	w.provision("data")
	owner := w.get(w.widgetKind(), "widget")
	w.apply(claimManifest("data", fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: Widget, name: widget, uid: %q, controller: true}]", owner.GetAPIVersion(), owner.GetUID())))
	w.awaitField(claimKind, "data", "status.phase", string(corev1.ClaimBound))
	eventually(w.t, func(c *assert.CollectT) {
		obj, err := w.read(w.widgetKind(), "widget")
		require.NoError(c, err)
		assert.Equal(c, w.cluster.installed.deletesData(), len(obj.GetOwnerReferences()) > 0, "whether the widget has an owner")
	})
}

func finishOperatorData(w *world) {
	w.reinstall(declareWidget, object{w.widgetKind(), "widget"})
	w.assertKept(claimKind, "data")
}

// clusterData is a Namespace and a CRD. They have never had an owner reference, so the takeover changes only their records.
func (w *world) clusterData() []object {
	return []object{
		{corev1.SchemeGroupVersion.WithKind("Namespace"), w.other().ns},
		{apiextv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"), "widgets." + w.widgetKind().Group},
	}
}

func declareClusterData(w *world) {
	w.declare(asDeployer, resource("namespace", `{apiVersion: v1, kind: Namespace, metadata: {name: $NS-other}}`), resource("crd", widgetCRD))
	w.awaitReady()
}

func storeClusterData(w *world) {
	w.apply(`
{apiVersion: v1, kind: ServiceAccount, metadata: {name: deployer}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: $NS-deployer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: deployer, namespace: $NS}]`)
	w.cluster.awaitAccess(w.t, serviceaccount.MakeUsername(w.ns, "deployer"), authorizationv1.ResourceAttributes{Verb: "patch", Resource: "namespaces"})
	w.grantWidgets()
	declareClusterData(w)
	w.other().awaitField(configMapKind, "kube-root-ca.crt", "metadata.name", "kube-root-ca.crt")
}

func finishClusterData(w *world) {
	w.reinstall(declareClusterData, w.clusterData()...)
	w.deleteWithData()
	for _, o := range w.clusterData() {
		w.awaitGone(o.kind, o.name)
	}
}
