package crdinstall

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/rest"

	"sheaf.dev/sheaf/internal/crds"
)

func TestAChangedCRDHasANewRevision(t *testing.T) {
	byKind, err := crds.ByKind()
	require.NoError(t, err)
	assert.Len(t, history, len(byKind))
	for kind, c := range byKind {
		spec, err := json.Marshal(c.Spec)
		require.NoError(t, err)
		digest := fmt.Sprintf("%.8x", sha256.Sum256(spec))
		if past := history[kind]; len(past) == 0 || past[len(past)-1] != digest {
			t.Errorf("The CRD of %s has changed. In history.go, append this line to history[%[1]q]:\n\t%q,", kind, digest)
		}
	}
}

// installed returns a target at revision 2, and the CRD that it creates.
func installed(t *testing.T) (target, *crd) {
	t.Helper()
	byKind, err := crds.ByKind()
	require.NoError(t, err)
	want := target{name: byKind["Bundle"].Name, spec: byKind["Bundle"].Spec, revision: 2}
	live, changed := want.merge(&crd{})
	require.True(t, changed)
	return want, live
}

func TestASpecIsReplacedUnlessItMatchesOrIsNewer(t *testing.T) {
	for _, c := range []struct {
		name, revision, wantRevision string
		edited, changed, replaced    bool
	}{
		{name: "the same", revision: "2", wantRevision: "2"},
		{name: "the same, applied by another tool", wantRevision: "2", changed: true},
		{name: "edited by hand", revision: "2", wantRevision: "2", edited: true, changed: true, replaced: true},
		{name: "older", revision: "1", wantRevision: "2", edited: true, changed: true, replaced: true},
		{name: "garbled", revision: "x", wantRevision: "2", edited: true, changed: true, replaced: true},
		{name: "newer", revision: "10", wantRevision: "10", edited: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			want, live := installed(t)
			live.Annotations[AnnotationRevision] = c.revision
			if c.edited {
				live.Spec.Versions[0].Schema.OpenAPIV3Schema.Description = "edited"
			}
			next, changed := want.merge(live)
			assert.Equal(t, c.changed, changed)
			assert.Equal(t, c.wantRevision, next.Annotations[AnnotationRevision])
			if c.replaced {
				assert.Equal(t, want.spec, next.Spec)
			} else {
				assert.Equal(t, live.Spec, next.Spec)
			}
		})
	}
}

func TestAnnotationsAreMergedButCannotSetTheRevision(t *testing.T) {
	want, live := installed(t)
	live.Annotations["theirs"] = "kept"
	want.annotations = map[string]string{"ours": "set", AnnotationRevision: "99"}
	next, changed := want.merge(live)
	assert.True(t, changed)
	assert.Equal(t, map[string]string{"theirs": "kept", "ours": "set", AnnotationRevision: "2"}, next.Annotations)
}

func TestMissingRulesAreWrittenOnlyToAServerThatKeepsThem(t *testing.T) {
	want, live := installed(t)
	dropRules(live.Spec.Versions[0].Schema.OpenAPIV3Schema)
	stored, err := json.Marshal(live)
	require.NoError(t, err)
	require.NotContains(t, string(stored), "x-kubernetes-validations")

	_, changed := want.merge(live)
	assert.True(t, changed)
	want.dropsRules = true
	_, changed = want.merge(live)
	assert.False(t, changed)
}

func TestAStoredVersionIsKeptAndAnUnusedOneIsDropped(t *testing.T) {
	want, live := installed(t)
	live.Spec.Versions = []apiextv1.CustomResourceDefinitionVersion{{Name: "v1alpha1", Served: true, Storage: true}, {Name: "v1alpha2"}}
	live.Status.StoredVersions = []string{"v1alpha1"}

	next, _ := want.merge(live)
	assert.Equal(t, []apiextv1.CustomResourceDefinitionVersion{want.spec.Versions[0], {Name: "v1alpha1", Served: true}}, next.Spec.Versions)
	_, changed := want.merge(next)
	assert.False(t, changed)
}

func TestANewerRevisionMustStillServeOurVersion(t *testing.T) {
	want, live := installed(t)
	live.Annotations[AnnotationRevision] = "3"
	live.Spec.Versions[0].Served = false
	assert.ErrorContains(t, (&installer{target: want}).verify(live), "no longer serves v1")
}

func TestAnUnknownKindIsAnError(t *testing.T) {
	assert.ErrorContains(t, Ensure(t.Context(), &rest.Config{}, Options{Kinds: []string{"Parcel"}}), `"Parcel"`)
}
