package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

// withAPI adds fields, in flow style, to a template's api.
func withAPI(template, fields string) string {
	return strings.Replace(template, "api: {", "api: {"+fields+", ", 1)
}

// withStatus gives a template the fields of a status, in flow style.
func withStatus(template, fields string) string {
	return strings.Replace(template, "\n  bundle:", "\n  status: {"+fields+"}\n  bundle:", 1)
}

func TestAKindChangesItsVersion(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		const definition, served = "CustomResourceDefinition/stores.apps.sheaf.dev", ".spec.versions[?(@.served==true)].name"
		store := TemplateManifest("Store", AppInputs, QuickRollout, "", Having(Claim("data", p.LateClass()), Discard), Own("main", "!{inputs.text}"))
		old := func(text string) string {
			return strings.Replace(InstanceManifest("Store/a", "", "items: [kept], text: "+text), "/v1", "/v1alpha1", 1)
		}
		p.Publish(withAPI(store, "version: v1alpha1"), v1.ReasonReady)
		p.Apply(old("first"))
		p.AwaitReason("Store/a", v1.ReasonReady)
		claim := p.UID(DataClaim)

		both := withAPI(store, "version: v1, olderVersions: [v1alpha1], shortNames: [st], categories: [platform]")
		AssertSays(t, p.Diff(1, both).Stdout, "spec.api", "+version: v1")
		assert.EqualValues(t, 1, p.Publish(both, v1.ReasonReady).Revision)
		assert.Equal(t, "v1 v1alpha1 true platform", p.Field(definition, served+"} {.spec.versions[1].deprecated} {.spec.names.categories[0]"))
		p.AwaitServed("Store")
		p.Offline(0, both+"\n---\n"+old("second"), "validate", "-f", "-")
		_, err := p.Dynamic.Resource(p.Kinds["Store"].GroupResource().WithVersion("v1alpha1")).Namespace(p.NS).Apply(p.Ctx, "a", p.Parse(old("second")), metav1.ApplyOptions{FieldManager: Tester})
		require.NoError(t, err)
		p.AwaitField("ConfigMap/a-main", ".data.key", "second")

		// A change that is rejected leaves the API as it is.
		p.Publish(strings.Replace(withAPI(store, "version: v2"), "items: {type: array", "list: {type: array", 1), v1.ReasonRejected)
		assert.Equal(t, "v1 v1alpha1", p.Field(definition, served))
		p.Publish(withAPI(store, `columns: [{name: A, path: ".status["}]`), v1.ReasonInvalid, "columns[0].path")

		p.Publish(store, v1.ReasonReady)
		assert.Equal(t, "v1", p.Field(definition, served))
		assert.Equal(t, "apps.sheaf.dev/v1", p.Field("Bundle/a", ".metadata.ownerReferences[0].apiVersion"))
		p.Instance("Store/a", "text: third")
		assert.Equal(t, claim, p.UID(DataClaim))

		for _, api := range []string{"{kind: Shop}", "{kind: Store, group: example.org}", "{kind: Store, plural: others}"} {
			_, err := p.TryApply(Tester, p.Parse(strings.Replace(store, "{kind: Store}", api, 1)))
			assert.True(t, apierrors.IsInvalid(err), "%s: %v", api, err)
		}
	})
}

func TestAVersionIsServedWhileABundleNamesIt(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		store := TemplateManifest("Store", AppInputs, "", "", Own("main", ""))
		p.Publish(store, v1.ReasonReady)
		p.Instance("Store/a", "")
		cluster.Hold("bundles")
		p.Publish(withAPI(store, "version: v2"), v1.ReasonProgressing, "version v1 is served until")
		cluster.Hold()
		p.AwaitReason("BundleTemplate/store", v1.ReasonReady)
		assert.Equal(t, "apps.sheaf.dev/v2", p.Field("Bundle/a", ".metadata.ownerReferences[0].apiVersion"))
	})
}

func TestAnInstanceShowsTheFieldsOfItsTemplatesStatus(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		p.Define("Widget", WithStatus)
		release := func(status string) string {
			return withAPI(withStatus(TemplateManifest("Site", AppInputs, QuickRollout, KeepHistory, Widget("db"),
				Own("main", "!{inputs.text + '@' + resources.db.status.host}"), Own("late", "x-!{resources.db.status.?late}")), status), "columns: [{name: URL, path: .status.url}]")
		}
		const status = `url: "https://!{inputs.extra}", ready: true, database: {host: "!{resources.db.status.host}", late: "!{resources.db.status.late}"}`
		p.Publish(release(status), v1.ReasonReady)
		assert.Equal(t, "Ready Reason URL Revision Age Message", p.Field("CustomResourceDefinition/sites.apps.sheaf.dev", ".spec.versions[0].additionalPrinterColumns[*].name"))
		p.Apply(InstanceManifest("Site/a", "", "extra: one"))
		p.AwaitField("Site/a", ".status.url} {.status.database", "https://one ")

		p.Report("Widget/db", "{host: pg}")
		p.AwaitField("Site/a", ".status.database", `{"host":"pg"}`)
		p.ReportReady("Widget/db", "True")
		p.AwaitReason("Site/a", v1.ReasonReady)
		assert.Equal(t, "hello@pg", p.Field("ConfigMap/a-main", ".data.key"))
		assert.Empty(t, p.Field("ConfigMap/a-late", ".data.key"))
		p.Patch("Widget/db", "status: {late: now}", "status")
		p.AwaitField("ConfigMap/a-late", ".data.key", "x-now")
		AssertSays(t, p.Sheaf(0, "status", "site/a").Stdout, `url: "https://one"`)
		assert.Empty(t, p.cost(func() { p.controller.Stop(); p.start(withTemplates) }).Writes())

		// The fields describe what runs.
		p.Instance("Site/a", "extra: two")
		p.Sheaf(0, "rollback", "site/a")
		p.AwaitField("Site/a", ".status.url", "https://one")
		p.Instance("Site/a", "")
		assert.Empty(t, p.Field("Site/a", ".status.url"))
		p.Publish(release(`name: "!{resources.main.metadata.name}"`), v1.ReasonReady)
		p.AwaitField("Site/a", ".status.name} {.status.database", "a-main ")

		assert.Regexp(t, `1 +\S+ +0 +rolled out\n2 +\S+ +1 +rolled out`, p.Sheaf(0, "history", "bundletemplate/site").Stdout)
		AssertSays(t, p.Sheaf(0, "history", "bundletemplate/site", "1", "2").Stdout, "-  url:", "+  name:")

		secret := withStatus(TemplateManifest("Leak", "", "", "", Generated("{key: password}", "")), `password: "!{resources.login.data.password}"`)
		AssertSays(t, p.Offline(1, secret, "validate", "-f", "-").Stderr, "could expose a Secret's value")
	})
}
