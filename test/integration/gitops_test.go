package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/kube"
	. "sheaf.dev/sheaf/test/kit"
)

// fluxPrunes is the condition on which a Kustomization deletes an object that has left git.
func fluxPrunes(obj *unstructured.Unstructured) bool {
	owner := labels.Set{"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"}
	return labels.SelectorFromSet(owner).Matches(labels.Set(obj.GetLabels())) && obj.GetAnnotations()["kustomize.toolkit.fluxcd.io/prune"] != "disabled"
}

// argoPrunes is that of an Application, under each way of tracking. It passes over an object that has an owner.
func argoPrunes(obj *unstructured.Unstructured) bool {
	annotations := obj.GetAnnotations()
	tracked := strings.HasPrefix(annotations["argocd.argoproj.io/tracking-id"], "apps:") || obj.GetLabels()["app.kubernetes.io/instance"] == "apps"
	return tracked && len(obj.GetOwnerReferences()) == 0 && !strings.Contains(annotations["argocd.argoproj.io/sync-options"], "Prune=false")
}

func TestAnAdoptedObjectIsNoLongerOneThatFluxOrArgoCDPrunes(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		const instance = "labels: {app.kubernetes.io/instance: apps}"
		installed := []struct{ name, manager, metadata, declared string }{
			{"flux", "kustomize-controller", "labels: {kustomize.toolkit.fluxcd.io/name: apps, kustomize.toolkit.fluxcd.io/namespace: flux-system}", ""},
			{"by-annotation", "argocd-controller", `annotations: {argocd.argoproj.io/tracking-id: "apps:/ConfigMap:$NS/by-annotation"}`, ""},
			{"by-label", "argocd-controller", instance, ""},
			{"by-declared-label", "argocd-controller", instance, instance},
		}
		manifest := func(name, metadata string) string {
			return `{apiVersion: v1, kind: ConfigMap, metadata: {name: ` + name + `, ` + metadata + `}}`
		}
		resources := []string{ConfigMap("marked"), Having(ConfigMap("overruled"), "deletionPolicy: Delete")}
		for _, name := range []string{"marked", "overruled"} {
			w.Apply(manifest(name, "annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}"))
		}
		for _, o := range installed {
			obj, err := w.TryApply(o.manager, w.Parse(manifest(o.name, o.metadata)))
			require.NoError(t, err)
			require.True(t, fluxPrunes(obj) || argoPrunes(obj), o.name)
			resources = append(resources, Having(Resource(o.name, manifest(o.name, o.declared)), Retain))
		}
		AssertSays(t, w.Diff(1, BundleManifest("app", Adopt, resources...)).Stdout, "-    kustomize.toolkit.fluxcd.io/name: apps")
		w.BundleWith("app", Adopt, resources...)
		w.AwaitReady("app")
		for _, o := range installed {
			obj := w.Get("ConfigMap/" + o.name)
			assert.False(t, fluxPrunes(obj) || argoPrunes(obj), o.name)
		}
		assert.Empty(t, w.cost(func() { w.Nudge("app") }))
		w.RemoveBundle("app")
		w.AssertLetGo("ConfigMap/marked")
		assert.False(t, w.Exists("ConfigMap/overruled"))
	})
}

func TestTheControllerMayWatchEveryBuiltInKindThatCanBeWritten(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		lists, _ := w.Client.Discovery().ServerPreferredResources() // Another test may have broken a group of its own.
		var missing []string
		checked := 0
		for _, list := range lists {
			group := schema.FromAPIVersionAndKind(list.GroupVersion, "").Group
			for _, r := range list.APIResources {
				if !kube.BuiltinGroup(group) || !sets.New(r.Verbs...).HasAll("create", "patch", "watch") {
					continue
				}
				review, err := w.Client.AuthorizationV1().SubjectAccessReviews().Create(w.Ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
					User: w.ControllerUser, ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "watch", Group: group, Resource: r.Name},
				}}, metav1.CreateOptions{})
				require.NoError(t, err)
				checked++
				if !review.Status.Allowed {
					missing = append(missing, r.Name+"."+group)
				}
			}
		}
		assert.Greater(t, checked, 40)
		assert.Empty(t, missing)
	})
}

func TestAToolThatTakesABundleOverFromTheCommandLineCanRemoveItsResources(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		apply := func(manifest, outcome string) {
			r := w.TrySheaf(w.Kubeconfig, string(w.JSON(manifest)), "apply", "-f", "-")
			AssertSays(t, r.Stdout+r.Stderr, "Bundle app "+outcome)
			w.AwaitReady("app")
		}
		both := BundleManifest("app", "", ConfigMap("stays"), ConfigMap("goes"))
		apply(BundleManifest("app", "", ConfigMap("stays")), "created")
		apply(both, "configured")
		version := w.Field("Bundle/app", ".metadata.resourceVersion")
		apply(both, "unchanged")
		assert.Equal(t, version, w.Field("Bundle/app", ".metadata.resourceVersion"))

		w.Apply(both)
		w.Bundle("app", ConfigMap("stays"))
		w.AwaitGone("ConfigMap/goes")
		w.Bundle("app", ConfigMap("new"))
		w.AwaitGone("ConfigMap/stays")
	})
}
