package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/server/crdinstall"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	bundleCRD   = "CustomResourceDefinition/bundles.sheaf.dev"
	crdRevision = `.metadata.annotations.sheaf\.dev/crd-revision`
)

// editBundleCRD replaces the Bundle CRD, as another release of Sheaf would.
func (w *world) editBundleCRD(revision string, edit func(*crd)) {
	w.t.Helper()
	c := readInto[crd](w.t, w, bundleCRD)
	c.Annotations[crdinstall.AnnotationRevision] = revision
	edit(c)
	client, _ := w.locate(bundleCRD)
	_, err := client.Update(w.ctx, w.parse(inline(c)), metav1.UpdateOptions{})
	require.NoError(w.t, err)
}

func (w *world) crdWrites() requests { return w.requests().on("customresourcedefinitions").writes() }

// Each step starts from what the one before left.
func TestTheControllerInstallsItsOwnCRD(t *testing.T) {
	t.Parallel()
	w := newWorldOn(t, privateCluster(t))
	const description = `.spec.versions[?(@.name=="v1")].schema.openAPIV3Schema.description`
	describe := func(text string) func(*crd) {
		return func(c *crd) { c.Spec.Versions[0].Schema.OpenAPIV3Schema.Description = text }
	}
	step := func(name string, test func(*testing.T, *world)) {
		if !t.Run(name, func(t *testing.T) { test(t, w.in(t)) }) {
			t.FailNow()
		}
	}

	step("a check alone fails without it", func(t *testing.T, w *world) {
		c := w.launch("--install-crds=false")
		assert.Equal(t, 1, c.wait())
		assertSays(t, c.log(), "bundles.sheaf.dev", "not installed")
		assert.Empty(t, w.crdWrites())
	})
	step("replicas start together", func(t *testing.T, w *world) {
		for _, c := range []*controller{w.launch(), w.launch(), w.launch()} {
			c.awaitReady()
		}
		assert.Equal(t, "True", w.field(bundleCRD, `.status.conditions[?(@.type=="Established")].status`))
		assert.EqualValues(t, 1, w.get(bundleCRD).GetGeneration())
	})
	revision, described := w.field(bundleCRD, crdRevision), w.field(bundleCRD, description)
	require.NotEmpty(t, revision)

	step("a second start writes nothing", func(t *testing.T, w *world) {
		before := w.crdWrites()
		w.start()
		w.start("--install-crds=false")
		assert.Equal(t, before, w.crdWrites())
	})
	step("annotations are merged", func(t *testing.T, w *world) {
		w.annotate(bundleCRD, "theirs", "kept")
		w.start("--crd-annotation", "ours=set")
		assert.Equal(t, "kept", w.field(bundleCRD, ".metadata.annotations.theirs"))
		assert.Equal(t, "set", w.field(bundleCRD, ".metadata.annotations.ours"))
	})
	step("an older revision is upgraded and keeps its stored version", func(t *testing.T, w *world) {
		w.bundle("survivor")
		w.editBundleCRD("0", func(c *crd) {
			describe("older")(c)
			withVersion("v1alpha1", true)(c)
			c.Spec.Versions[0].Storage, c.Spec.Versions[1].Storage = true, false
		})
		assert.Equal(t, 1, w.launch("--install-crds=false").wait())

		w.start()
		assert.Equal(t, revision, w.field(bundleCRD, crdRevision))
		assert.Equal(t, described, w.field(bundleCRD, description))
		assert.Equal(t, "v1 v1alpha1", w.field(bundleCRD, ".spec.versions[*].name"))
		assert.Equal(t, "true false", w.field(bundleCRD, ".spec.versions[*].storage"))
		w.awaitReady("survivor")
	})
	step("a newer revision stays", func(t *testing.T, w *world) {
		w.editBundleCRD("1000000", describe("newer"))
		before := w.crdWrites()
		w.start()
		w.barrier()
		assert.Equal(t, before, w.crdWrites())
		assert.Equal(t, "newer", w.field(bundleCRD, description))
	})
}

func TestEveryFieldOfABundleHasADescription(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var walk func(path string, s *apiextv1.JSONSchemaProps)
	walk = func(path string, s *apiextv1.JSONSchemaProps) {
		if s.Items != nil {
			walk(path, s.Items.Schema)
		}
		for name, field := range s.Properties {
			// The server describes metadata itself.
			if path != "" || name != "metadata" {
				assert.NotEmpty(t, field.Description, "%s.%s", path, name)
				walk(path+"."+name, &field)
			}
		}
	}
	root := readInto[crd](t, w, bundleCRD).Spec.Versions[0].Schema.OpenAPIV3Schema
	require.Contains(t, root.Properties, "spec")
	walk("", root)
}

func TestKubectlShowsABundlesState(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.bundle("app", configMap("a"), widget("db"))
	assert.Equal(t, "-1", w.field("Bundle/app", ".status.observedGeneration"), "a Bundle that no controller has seen")
	w.start()
	w.awaitState("app", "a", v1.StateReady, "")

	assert.Regexp(t, `NAME +READY +RESOURCES +REASON +AGE\napp +False +1/2 +KindNotFound `, w.kubectl("get", "bdl"))
}
