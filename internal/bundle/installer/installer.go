// Package installer knows the labels and annotations that Flux, Argo CD and Helm leave on the objects they install.
package installer

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	flux            = "kustomize.toolkit.fluxcd.io/"
	argo            = "argocd.argoproj.io/"
	argoSyncOptions = argo + "sync-options"
	// instanceLabel is how Argo CD tracks an object by default before version 3. Charts set it too.
	instanceLabel = "app.kubernetes.io/instance"
)

// TrackingLabels and TrackingAnnotations tell a tool that it installed an object, and so may prune it.
var (
	TrackingLabels      = []string{flux + "name", flux + "namespace", "helm.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/namespace", argo + "instance"}
	TrackingAnnotations = []string{argo + "tracking-id", argo + "installation-id"}
)

// ownSyncOptions and ownCompareOptions are what Release writes to make Argo CD leave an object alone.
const ownSyncOptions, ownCompareOptions = "Prune=false,Delete=false", "IgnoreExtraneous"

// Keeps reports whether an object is marked not to be pruned, by anyone but Sheaf.
func Keeps(obj metav1.Object) bool {
	labels, annotations := obj.GetLabels(), obj.GetAnnotations()
	is := func(key, value string) bool {
		return strings.EqualFold(labels[key], value) || strings.EqualFold(strings.TrimSpace(annotations[key]), value)
	}
	if is(flux+"prune", "disabled") || is(flux+"reconcile", "disabled") || is(flux+"ssa", "Ignore") || is("helm.sh/resource-policy", "keep") {
		return true
	}
	if labels[v1.LabelBundleUID] != "" && annotations[argoSyncOptions] == ownSyncOptions && annotations[argo+"compare-options"] == ownCompareOptions {
		return false
	}
	options := strings.Split(strings.ReplaceAll(annotations[argoSyncOptions], " ", ""), ",")
	return slices.ContainsFunc([]string{"Prune=false", "Delete=false", "Prune=confirm", "Delete=confirm"}, func(option string) bool { return slices.Contains(options, option) })
}

// Release returns the labels and annotations of a merge patch after which no such tool prunes an object.
// It leaves what the wanted object declares.
func Release(live, wanted *unstructured.Unstructured) (labels, annotations map[string]*string) {
	remove := func(keys []string, has, declared map[string]string) map[string]*string {
		patch := map[string]*string{}
		for _, key := range keys {
			if has[key] != "" && declared[key] == "" {
				patch[key] = nil
			}
		}
		return patch
	}
	labels, annotations = remove(TrackingLabels, live.GetLabels(), wanted.GetLabels()), remove(TrackingAnnotations, live.GetAnnotations(), wanted.GetAnnotations())
	byLabel := live.GetLabels()[instanceLabel] != "" && live.GetAnnotations()[argo+"tracking-id"] == "" && live.GetLabels()[argo+"instance"] == "" &&
		slices.ContainsFunc(live.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return strings.HasPrefix(e.Manager, "argocd") })
	switch {
	case !byLabel:
	case wanted.GetLabels()[instanceLabel] == "":
		labels[instanceLabel] = nil
	case wanted.GetAnnotations()[argoSyncOptions] == "":
		// The label must stay, so Argo CD is told to leave the object alone.
		annotations[argoSyncOptions], annotations[argo+"compare-options"] = new(ownSyncOptions), new(ownCompareOptions)
	}
	return labels, annotations
}
