package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestUnderADefaultAccountAnotherMustAllowBundles(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		w.start(withDefaultAccount)
		tenant := w.Account("tenant")
		w.Permit(tenant, "ConfigMap")
		w.Permit(tenant, "Bundle")
		w.Permit(w.Account("deployer"), "Secret")
		w.keepPassword("closed")

		w.BundleWith("usual", "serviceAccountName: tenant", ConfigMap("usual"))
		w.BundleWith("app", AsDeployer, copyOfSecret(w.NS, "closed"))
		w.BundleWith("dropped", AsDeployer, Having(Resource("closed", `{apiVersion: v1, kind: Secret, metadata: {name: closed}}`), Adopt))
		w.Bundle("parent", Resource("child", `{apiVersion: sheaf.dev/v1, kind: Bundle, metadata: {name: child}, spec: {`+AsDeployer+`,
		resources: [{name: secret, spec: {object: {apiVersion: v1, kind: Secret, metadata: {name: nested}}}}]}}`))
		w.AwaitReady("usual")
		for _, name := range []string{"app", "dropped", "child"} {
			w.AwaitStalled(name, v1.ReasonForbidden, "deployer", AllowBundles)
		}
		w.RemoveBundle("dropped")
		w.Annotate("ServiceAccount/deployer", v1.AnnotationAllowBundles, "false")
		w.settle()
		assert.Empty(t, w.Requests().On("secrets").Only("get", "create", "patch", "delete"))

		w.Annotate("ServiceAccount/deployer", v1.AnnotationAllowBundles, "true")
		w.AwaitReady("app")
		w.AwaitReady("parent")

		w.Annotate("ServiceAccount/deployer", v1.AnnotationAllowBundles, "false")
		w.AwaitStalled("app", v1.ReasonForbidden, AllowBundles)
		assert.True(t, w.Exists("Secret/copy-closed"))
	})
}

func TestAnInstanceNeedsAnAccountThatAllowsBundlesToo(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t, withDefaultAccount)
		p.Permit(p.Account("deployer"), "ConfigMap")
		p.Publish(TemplateManifest("App", AppInputs, QuickRollout, AsDeployer, Own("config", "one")), v1.ReasonReady)
		p.Apply(InstanceManifest("App/a", "", ""))
		p.AwaitReason("App/a", v1.ReasonForbidden, AllowBundles)
		assert.False(t, p.Exists("ConfigMap/a-config"))

		p.Annotate("ServiceAccount/deployer", v1.AnnotationAllowBundles, "true")
		p.AwaitReason("App/a", v1.ReasonReady)
	})
}
