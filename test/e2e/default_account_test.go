package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

const withDefaultAccount = "--default-service-account=tenant"

func TestADeletedBundleActsAsNoAccountThatDoesNotAllowIt(t *testing.T) {
	t.Parallel()
	e := newExpat(t)
	e.BundleWith("local", AsDeployer, ConfigMap("local"))
	e.AwaitReady("local")
	e.awaitCollector()
	e.controller.stop()
	e.start(withDefaultAccount)

	// The garbage collector cleans up inside the namespace.
	e.RemoveBundle("local")
	e.AwaitGone("ConfigMap/local")

	// Nothing else would delete the objects outside it, so the Bundle waits.
	e.Remove("Bundle/app")
	e.AwaitState("app", "away", v1.StateError, v1.ReasonForbidden, AllowBundles)
	e.assertAbroad(true)
	assert.Empty(t, e.Requests().On("configmaps", "priorityclasses").Only("delete"))

	e.Annotate("ServiceAccount/deployer", v1.AnnotationAllowBundles, "true")
	e.AwaitGone("Bundle/app")
	e.assertAbroad(false)
}

func TestThePackedAccountAllowsBundlesAlsoOnceItIsAdopted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.start(withDefaultAccount)
	const manifests = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: deployer}}\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"
	w.applyAnywhere(w.Offline(0, manifests, "pack", "app", "-n", w.NS, "-f", "-", "--service-account", "deployer").Stdout)
	w.AwaitReady("app")
	assert.Equal(t, "true", w.Get("ServiceAccount/deployer").GetAnnotations()[v1.AnnotationAllowBundles])
}
