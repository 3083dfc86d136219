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
	. "sheaf.dev/sheaf/test/kit"
)

// pipe is "helm template | sheaf pack --service-account | kubectl apply --server-side" for a chart of testdata/charts.
// It returns the world of the Bundle's namespace.
func (w *world) pipe(chart string, helmFlags []string, packFlags ...string) (admins *world, notes string) {
	w.T.Helper()
	admins = newWorldOn(w.T, w.cluster)
	manifests := w.helm(append([]string{"template", "app", filepath.Join("testdata", "charts", chart), "--include-crds", "--set", "group=" + w.Group}, helmFlags...)...)
	packed := w.Offline(0, manifests, append([]string{"pack", "app", "-n", w.NS, "-f", "-", "--service-account", "sheaf", "--bundle-namespace", admins.NS}, packFlags...)...)
	w.applyAnywhere(packed.Stdout)
	return admins, packed.Stderr
}

// backendOf serves a chart's webhook on loopback. It refuses everything until the Deployment is available, as a backend that is not up does.
func (w *world) backendOf(deployment string) (helmFlags []string) {
	var config struct {
		URL      string `json:"url"`
		CABundle string `json:"caBundle"`
	}
	require.NoError(w.T, json.Unmarshal(w.JSON(w.ServeAdmission(func(*AdmissionRequest) AdmissionResponse {
		if d, err := w.Client.AppsV1().Deployments(w.NS).Get(w.Ctx, deployment, metav1.GetOptions{}); err != nil || d.Status.AvailableReplicas == 0 {
			return Refuse(http.StatusInternalServerError, metav1.StatusReasonInternalError, "the backend is not up")
		}
		return Allow()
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
		w.ControllerUser = host.ControllerUser
		return w
	}
	createdIn := func(w *world, resources ...string) []string {
		return slices.DeleteFunc(w.Requests().On(resources...), func(r testcluster.Request) bool { return !strings.Contains(r.URI, w.NS) }).Created().Names()
	}

	t.Run("hooks that make a certificate", func(t *testing.T) {
		w := newTenant(t)
		admins, notes := w.pipe("ingress", w.backendOf("controller"))
		AssertSays(t, notes, "Job cleanup is left out", "pre-delete")
		admins.AwaitReady("app")
		assert.Equal(t, []string{"create-certificate", "controller", "patch-webhook"}, createdIn(w, "jobs", "deployments"))
		assert.Equal(t, []string{"create-certificate", w.NS, "patch-webhook"}, createdIn(w, "jobs", "validatingwebhookconfigurations"))
	})
	t.Run("a webhook before its backend", func(t *testing.T) {
		w := newTenant(t)
		admins, _ := w.pipe("certificates", w.backendOf("webhook"), "--secrets=separate")
		admins.AwaitReady("app")
		assert.NotContains(t, Inline(admins.Get("Bundle/app")), "not-a-real-token")
		admins.RemoveBundle("app")
		assert.True(t, w.Exists("Secret/token"))
	})
	t.Run("3 MB of CRDs beside their objects", func(t *testing.T) {
		w := newTenant(t)
		manifests := w.helm("template", "app", filepath.Join("testdata", "charts", "monitoring"), "--set", "group="+w.Group)
		assert.Greater(t, len(manifests), 3<<20)
		AssertSays(t, w.Offline(1, manifests, "pack", "app", "-f", "-").Stderr, "--crds=separate", "The largest are customresourcedefinition-")
		admins, notes := w.pipe("monitoring", nil, "--crds=separate")
		assert.Empty(t, notes)
		assert.Equal(t, "9/9", admins.AwaitReady("app").Ready)
	})
}

func TestALiveHelmReleaseIsAdoptedUpgradedEjectedAndTakenBack(t *testing.T) {
	t.Parallel()
	w := running(t)
	chart := filepath.Join(t.TempDir(), "shop")
	w.helm("create", chart)
	w.helm("install", "shop", chart, "--wait")
	const kinds = "deployments,services,serviceaccounts"
	objects := w.UIDs("Deployment", "Service", "ServiceAccount")
	apply := func(manifests string) {
		w.runTool(w.cluster.Kubectl, w.Offline(0, manifests, "pack", "shop", "-n", w.NS, "-f", "-", "--adopt").Stdout, "apply", "--server-side", "-f", "-")
		w.AwaitReady("shop")
	}
	apply(w.helm("get", "manifest", "shop") + w.helm("get", "hooks", "shop"))
	w.kubectl("delete", "secret", "-l", "owner=helm,name=shop")
	w.Patch("Bundle/shop", "spec: {history: {}}")
	apply(w.helm("template", "shop", chart, "--set", "image.tag=2"))
	assert.Equal(t, "nginx:2", w.Field("Deployment/shop", FirstImage))
	rollouts := w.Field("Deployment/shop", RolloutsPath)

	AssertSays(t, w.Sheaf(0, "eject", "shop", "--dry-run").Stdout, "Deployment shop released (dry run)", "PodDisruptionBudget shop-pdb deleted")
	assert.Empty(t, w.Field("Bundle/shop", ".spec.suspend"))
	w.Sheaf(0, "eject", "shop")
	assert.Empty(t, w.kubectl("get", "bundles,pdb,secrets", "-o", "name"))
	assert.Empty(t, w.kubectl("get", kinds, "-l", v1.LabelBundle, "-o", "name"))

	w.helm("upgrade", "--install", "shop", chart, "--take-ownership", "--set", "image.tag=2")
	assert.Equal(t, rollouts, w.Field("Deployment/shop", RolloutsPath))
	w.helm("upgrade", "shop", chart, "--set", "image.tag=3,service.port=81")
	assert.Equal(t, "nginx:3", w.Field("Deployment/shop", FirstImage))
	assert.Equal(t, objects, w.UIDs("Deployment", "Service", "ServiceAccount"))
}
