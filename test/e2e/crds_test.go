package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/server/crdinstall"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

// editBundleCRD replaces the Bundle CRD, as another release of Sheaf would.
func (w *world) editBundleCRD(revision string, edit func(*CRD)) {
	w.T.Helper()
	c := ReadInto[CRD](w.T, w, BundleCRD)
	c.Annotations[crdinstall.AnnotationRevision] = revision
	edit(c)
	client, _ := w.Locate(BundleCRD)
	_, err := client.Update(w.Ctx, w.Parse(Inline(c)), metav1.UpdateOptions{})
	require.NoError(w.T, err)
}

func (w *world) crdWrites() Requests { return w.Requests().On("customresourcedefinitions").Writes() }

// Each step starts from what the one before left.
func TestTheControllerInstallsItsOwnCRD(t *testing.T) {
	t.Parallel()
	w := newWorldOn(t, privateCluster(t))
	const description = `.spec.versions[?(@.name=="v1")].schema.openAPIV3Schema.description`
	describe := func(text string) func(*CRD) {
		return func(c *CRD) { c.Spec.Versions[0].Schema.OpenAPIV3Schema.Description = text }
	}
	step := func(name string, test func(*testing.T, *world)) {
		if !t.Run(name, func(t *testing.T) { test(t, w.in(t)) }) {
			t.FailNow()
		}
	}

	step("a check alone fails without it", func(t *testing.T, w *world) {
		c := w.launch("--install-crds=false")
		assert.Equal(t, 1, c.wait())
		AssertSays(t, c.log(), "bundles.sheaf.dev", "not installed")
		assert.Empty(t, w.crdWrites())
	})
	step("replicas start together", func(t *testing.T, w *world) {
		for _, c := range []*controller{w.launch(), w.launch(), w.launch()} {
			c.awaitReady()
		}
		assert.Equal(t, "True", w.Field(BundleCRD, `.status.conditions[?(@.type=="Established")].status`))
		assert.EqualValues(t, 1, w.Get(BundleCRD).GetGeneration())
	})
	revision, described := w.Field(BundleCRD, CRDRevision), w.Field(BundleCRD, description)
	require.NotEmpty(t, revision)

	step("a second start writes nothing", func(t *testing.T, w *world) {
		before := w.crdWrites()
		w.start()
		w.start("--install-crds=false")
		assert.Equal(t, before, w.crdWrites())
	})
	step("annotations are merged", func(t *testing.T, w *world) {
		w.Annotate(BundleCRD, "theirs", "kept")
		w.start("--crd-annotation", "ours=set")
		assert.Equal(t, "kept", w.Field(BundleCRD, ".metadata.annotations.theirs"))
		assert.Equal(t, "set", w.Field(BundleCRD, ".metadata.annotations.ours"))
	})
	step("an older revision is upgraded and keeps its stored version", func(t *testing.T, w *world) {
		w.Bundle("survivor")
		w.editBundleCRD("0", func(c *CRD) {
			describe("older")(c)
			WithVersion("v1alpha1", true)(c)
			c.Spec.Versions[0].Storage, c.Spec.Versions[1].Storage = true, false
		})
		assert.Equal(t, 1, w.launch("--install-crds=false").wait())

		w.start()
		assert.Equal(t, revision, w.Field(BundleCRD, CRDRevision))
		assert.Equal(t, described, w.Field(BundleCRD, description))
		assert.Equal(t, "v1 v1alpha1", w.Field(BundleCRD, ".spec.versions[*].name"))
		assert.Equal(t, "true false", w.Field(BundleCRD, ".spec.versions[*].storage"))
		w.AwaitReady("survivor")
	})
	step("a newer revision stays", func(t *testing.T, w *world) {
		w.editBundleCRD("1000000", describe("newer"))
		before := w.crdWrites()
		w.start()
		w.barrier()
		assert.Equal(t, before, w.crdWrites())
		assert.Equal(t, "newer", w.Field(BundleCRD, description))
	})
}

func TestKubectlShowsABundlesState(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Bundle("app", ConfigMap("a"), Widget("db"))
	assert.Equal(t, "-1", w.Field("Bundle/app", ".status.observedGeneration"), "a Bundle that no controller has seen")
	w.start()
	w.AwaitState("app", "a", v1.StateReady, "")

	assert.Regexp(t, `NAME +READY +RESOURCES +REASON +AGE\napp +False +1/2 +KindNotFound `, w.kubectl("get", "bdl"))
}
