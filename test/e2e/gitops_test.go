package e2e

import (
	"os"
	"path/filepath"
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
	"sigs.k8s.io/yaml"

	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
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
	t.Parallel()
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
	resources := []string{configMap("marked"), having(configMap("overruled"), "deletionPolicy: Delete")}
	for _, name := range []string{"marked", "overruled"} {
		w.apply(manifest(name, "annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}"))
	}
	for _, o := range installed {
		obj, err := w.tryApply(o.manager, w.parse(manifest(o.name, o.metadata)))
		require.NoError(t, err)
		require.True(t, fluxPrunes(obj) || argoPrunes(obj), o.name)
		resources = append(resources, having(resource(o.name, manifest(o.name, o.declared)), retain))
	}
	assertSays(t, w.diff(1, bundleManifest("app", adopt, resources...)).stdout, "-    kustomize.toolkit.fluxcd.io/name: apps")
	w.bundleWith("app", adopt, resources...)
	w.awaitReady("app")
	for _, o := range installed {
		obj := w.get("ConfigMap/" + o.name)
		assert.False(t, fluxPrunes(obj) || argoPrunes(obj), o.name)
	}
	assert.Empty(t, w.cost(func() { w.nudge("app") }))
	w.removeBundle("app")
	w.assertLetGo("ConfigMap/marked")
	assert.False(t, w.exists("ConfigMap/overruled"))
}

func writeFiles(t *testing.T, files map[string]string) (dir string) {
	dir = t.TempDir()
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

func TestAKustomizeOverlayPatchesOneResourceAndLeavesTheOthers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	dir := writeFiles(t, map[string]string{
		"base/kustomization.yaml": "resources: [bundle.yaml]",
		"base/bundle.yaml":        example(t, "webapp", "bundle.yaml"),
		"prod/kustomize.json":     example(t, "..", "deploy", "schemas", "kustomize.json"),
		"prod/kustomization.yaml": "{resources: [../base], openapi: {path: kustomize.json}, patches: [{path: web.yaml}]}",
		"prod/web.yaml":           bundleManifest("shop", "", `- {name: web, spec: {object: {spec: {replicas: 5, template: {spec: {containers: [{name: web, image: "nginx:2"}]}}}}}}`),
	})
	var base, prod v1.Bundle
	require.NoError(t, yaml.Unmarshal([]byte(strings.NewReplacer("replicas: 2", "replicas: 5", "nginx:1.29", "nginx:2").Replace(example(t, "webapp", "bundle.yaml"))), &base))
	require.NoError(t, yaml.Unmarshal([]byte(w.kubectl("kustomize", filepath.Join(dir, "prod"))), &prod))
	assert.ElementsMatch(t, base.Spec.Resources, prod.Spec.Resources)
}

func TestTheControllerMayWatchEveryBuiltInKindThatCanBeWritten(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	lists, _ := w.client.Discovery().ServerPreferredResources() // Another test may have broken a group of its own.
	var missing []string
	checked := 0
	for _, list := range lists {
		group := schema.FromAPIVersionAndKind(list.GroupVersion, "").Group
		for _, r := range list.APIResources {
			if !kube.BuiltinGroup(group) || !sets.New(r.Verbs...).HasAll("create", "patch", "watch") {
				continue
			}
			review, err := w.client.AuthorizationV1().SubjectAccessReviews().Create(w.ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User: w.user, ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "watch", Group: group, Resource: r.Name},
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
}
