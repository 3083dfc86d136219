package e2e

import (
	"encoding/json"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// pipe is "helm template | sheaf pack --service-account | kubectl apply --server-side" for a chart of testdata/charts.
// It returns the world of the Bundle's namespace.
func (w *world) pipe(chart string, helmFlags []string, packFlags ...string) (admins *world, notes string) {
	w.t.Helper()
	admins = newWorldOn(w.t, w.cluster)
	manifests := w.helm(append([]string{"template", "app", filepath.Join("testdata", "charts", chart), "--include-crds", "--set", "group=" + w.group}, helmFlags...)...)
	packed := w.offline(0, manifests, append([]string{"pack", "app", "-n", w.ns, "-f", "-", "--service-account", "sheaf", "--bundle-namespace", admins.ns}, packFlags...)...)
	w.applyAnywhere(packed.stdout)
	return admins, packed.stderr
}

// backendOf serves a chart's webhook on loopback. It refuses everything until the Deployment is available, as a backend that is not up does.
func (w *world) backendOf(deployment string) (helmFlags []string) {
	var config struct {
		URL      string `json:"url"`
		CABundle string `json:"caBundle"`
	}
	require.NoError(w.t, json.Unmarshal(w.json(w.serveAdmission(func(*admissionRequest) admissionResponse {
		if d, err := w.client.AppsV1().Deployments(w.ns).Get(w.ctx, deployment, metav1.GetOptions{}); err != nil || d.Status.AvailableReplicas == 0 {
			return refuse(http.StatusInternalServerError, metav1.StatusReasonInternalError, "the backend is not up")
		}
		return allow()
	})), &config))
	return []string{"--set-string", "webhook.url=" + config.URL, "--set-string", "webhook.caBundle=" + config.CABundle}
}

func TestChartsOfRealShapesTurnReadyFromOnePipe(t *testing.T) {
	t.Parallel()
	host := newWorldOn(t, privateCluster(t))
	(&pool{world: host}).addNodes(1)
	host.start("--namespace=")
	newTenant := func(t *testing.T) *world {
		t.Parallel()
		w := newWorldOn(t, host.cluster)
		w.user = host.user
		return w
	}
	createdIn := func(w *world, resources ...string) []string {
		return slices.DeleteFunc(w.requests().on(resources...), func(r testcluster.Request) bool { return !strings.Contains(r.URI, w.ns) }).created().names()
	}

	t.Run("hooks that make a certificate", func(t *testing.T) {
		w := newTenant(t)
		admins, notes := w.pipe("ingress", w.backendOf("controller"))
		assertSays(t, notes, "Job cleanup is left out", "pre-delete")
		admins.awaitReady("app")
		assert.Equal(t, []string{"create-certificate", "controller", "patch-webhook"}, createdIn(w, "jobs", "deployments"))
		assert.Equal(t, []string{"create-certificate", w.ns, "patch-webhook"}, createdIn(w, "jobs", "validatingwebhookconfigurations"))
	})
	t.Run("a webhook before its backend", func(t *testing.T) {
		w := newTenant(t)
		admins, _ := w.pipe("certificates", w.backendOf("webhook"), "--secrets=separate")
		admins.awaitReady("app")
		assert.NotContains(t, inline(admins.get("Bundle/app")), "not-a-real-token")
		admins.removeBundle("app")
		assert.True(t, w.exists("Secret/token"))
	})
	t.Run("3 MB of CRDs beside their objects", func(t *testing.T) {
		w := newTenant(t)
		manifests := w.helm("template", "app", filepath.Join("testdata", "charts", "monitoring"), "--set", "group="+w.group)
		assert.Greater(t, len(manifests), 3<<20)
		assertSays(t, w.offline(1, manifests, "pack", "app", "-f", "-").stderr, "--crds=separate", "The largest are customresourcedefinition-")
		admins, notes := w.pipe("monitoring", nil, "--crds=separate")
		assert.Empty(t, notes)
		assert.Equal(t, "9/9", admins.awaitReady("app").Ready)
	})
}

func TestALiveHelmReleaseIsAdoptedUpgradedEjectedAndTakenBack(t *testing.T) {
	t.Parallel()
	w := running(t)
	chart := filepath.Join(t.TempDir(), "shop")
	w.helm("create", chart)
	w.helm("install", "shop", chart, "--wait")
	const kinds = "deployments,services,serviceaccounts"
	objects := w.uids(kinds)
	apply := func(manifests string) {
		w.runTool(w.Kubectl, w.offline(0, manifests, "pack", "shop", "-n", w.ns, "-f", "-", "--adopt").stdout, "apply", "--server-side", "-f", "-")
		w.awaitReady("shop")
	}
	apply(w.helm("get", "manifest", "shop") + w.helm("get", "hooks", "shop"))
	w.kubectl("delete", "secret", "-l", "owner=helm,name=shop")
	w.patch("Bundle/shop", "spec: {history: {}}")
	apply(w.helm("template", "shop", chart, "--set", "image.tag=2"))
	assert.Equal(t, "nginx:2", w.field("Deployment/shop", firstImage))
	rollouts := w.field("Deployment/shop", rolloutsPath)

	assertSays(t, w.sheaf(0, "eject", "shop", "--dry-run").stdout, "Deployment shop released (dry run)", "PodDisruptionBudget shop-pdb deleted")
	assert.Empty(t, w.field("Bundle/shop", ".spec.suspend"))
	w.sheaf(0, "eject", "shop")
	assert.Empty(t, w.kubectl("get", "bundles,pdb,secrets", "-o", "name"))
	assert.Empty(t, w.kubectl("get", kinds, "-l", v1.LabelBundle, "-o", "name"))

	w.helm("upgrade", "--install", "shop", chart, "--take-ownership", "--set", "image.tag=2")
	assert.Equal(t, rollouts, w.field("Deployment/shop", rolloutsPath))
	w.helm("upgrade", "shop", chart, "--set", "image.tag=3,service.port=81")
	assert.Equal(t, "nginx:3", w.field("Deployment/shop", firstImage))
	assert.Equal(t, objects, w.uids(kinds))
}
