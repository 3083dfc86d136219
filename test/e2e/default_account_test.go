package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	templatecrd "sheaf.dev/sheaf/internal/template/crd"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	withDefaultAccount = "--default-service-account=tenant"
	allowBundles       = v1.AnnotationAllowBundles + "=true"
)

func TestUnderADefaultAccountAnotherMustAllowBundles(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.start(withDefaultAccount)
	tenant := w.account("tenant")
	w.permit(tenant, "ConfigMap")
	w.permit(tenant, "Bundle")
	w.permit(w.account("deployer"), "Secret")
	w.keepPassword("closed")

	w.bundleWith("usual", "serviceAccountName: tenant", configMap("usual"))
	w.bundleWith("app", asDeployer, copyOfSecret(w.ns, "closed"))
	w.bundleWith("dropped", asDeployer, having(resource("closed", `{apiVersion: v1, kind: Secret, metadata: {name: closed}}`), adopt))
	w.bundle("parent", resource("child", `{apiVersion: sheaf.dev/v1, kind: Bundle, metadata: {name: child}, spec: {`+asDeployer+`,
		resources: [{name: secret, spec: {object: {apiVersion: v1, kind: Secret, metadata: {name: nested}}}}]}}`))
	w.awaitReady("usual")
	for _, name := range []string{"app", "dropped", "child"} {
		w.awaitStalled(name, v1.ReasonForbidden, "deployer", allowBundles)
	}
	w.removeBundle("dropped")
	w.annotate("ServiceAccount/deployer", v1.AnnotationAllowBundles, "false")
	w.settle()
	assert.Empty(t, w.requests().on("secrets").only("get", "create", "patch", "delete"))

	w.annotate("ServiceAccount/deployer", v1.AnnotationAllowBundles, "true")
	w.awaitReady("app")
	w.awaitReady("parent")

	w.annotate("ServiceAccount/deployer", v1.AnnotationAllowBundles, "false")
	w.awaitStalled("app", v1.ReasonForbidden, allowBundles)
	assert.True(t, w.exists("Secret/copy-closed"))
}

func TestADeletedBundleActsAsNoAccountThatDoesNotAllowIt(t *testing.T) {
	t.Parallel()
	e := newExpat(t)
	e.bundleWith("local", asDeployer, configMap("local"))
	e.awaitReady("local")
	e.awaitCollector()
	e.controller.stop()
	e.start(withDefaultAccount)

	// The garbage collector cleans up inside the namespace.
	e.removeBundle("local")
	e.awaitGone("ConfigMap/local")

	// Nothing else would delete the objects outside it, so the Bundle waits.
	e.remove("Bundle/app")
	e.awaitState("app", "away", v1.StateError, v1.ReasonForbidden, allowBundles)
	e.assertAbroad(true)
	assert.Empty(t, e.requests().on("configmaps", "priorityclasses").only("delete"))

	e.annotate("ServiceAccount/deployer", v1.AnnotationAllowBundles, "true")
	e.awaitGone("Bundle/app")
	e.assertAbroad(false)
}

func TestAnInstanceNeedsAnAccountThatAllowsBundlesToo(t *testing.T) {
	t.Parallel()
	p := newPlatform(t, 0)
	p.controller.stop()
	p.start("--namespace=", "--enable-templates", "--template-groups", templatecrd.DefaultGroup, withDefaultAccount)
	p.permit(p.account("deployer"), "ConfigMap")
	p.publish(templateManifest("App", appInputs, quickRollout, asDeployer, own("config", "one")), v1.ReasonReady)
	p.apply(instanceManifest("App/a", "", ""))
	p.awaitReason("App/a", v1.ReasonForbidden, allowBundles)
	assert.False(t, p.exists("ConfigMap/a-config"))

	p.annotate("ServiceAccount/deployer", v1.AnnotationAllowBundles, "true")
	p.awaitReason("App/a", v1.ReasonReady)
}

func TestThePackedAccountAllowsBundlesAlsoOnceItIsAdopted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.start(withDefaultAccount)
	const manifests = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: deployer}}\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"
	w.applyAnywhere(w.offline(0, manifests, "pack", "app", "-n", w.ns, "-f", "-", "--service-account", "deployer").stdout)
	w.awaitReady("app")
	assert.Equal(t, "true", w.get("ServiceAccount/deployer").GetAnnotations()[v1.AnnotationAllowBundles])
}
