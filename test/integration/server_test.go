package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

// eachStorage runs a test on a built-in and on a custom kind. Both manifests hold data.key.
func eachStorage(t *testing.T, test func(t *testing.T, w *world, obj *unstructured.Unstructured)) {
	for kindName, apiVersion := range map[string]string{"ConfigMap": "v1", "Widget": "$GROUP/v1"} {
		subtest(t, kindName, func(t *testing.T) {
			w := newWorld(t)
			if kindName == "Widget" {
				w.Define(kindName, NotOptedIn)
			}
			test(t, w, w.Parse(fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: a}, data: {key: value}}`, apiVersion, kindName)))
		})
	}
}

func TestAnApplyAtResourceVersionOneCreatesButNeverTakesOver(t *testing.T) {
	eachStorage(t, func(t *testing.T, w *world, obj *unstructured.Unstructured) {
		obj.SetResourceVersion("1")
		_, err := w.TryApply(v1.FieldManager, obj)
		require.NoError(t, err)
		_, err = w.TryApply(v1.FieldManager, obj)
		assert.True(t, apierrors.IsConflict(err), "want 409, got %v", err)
	})
}

func TestAnApplyWithAUIDReachesOnlyThatObject(t *testing.T) {
	eachStorage(t, func(t *testing.T, w *world, obj *unstructured.Unstructured) {
		live, err := w.TryApply(v1.FieldManager, obj)
		require.NoError(t, err)
		pinned := obj.DeepCopy()
		pinned.SetUID(live.GetUID())
		_, err = w.TryApply(v1.FieldManager, pinned)
		require.NoError(t, err)

		w.Remove(obj.GetKind() + "/a")
		_, err = w.TryApply(v1.FieldManager, pinned)
		assert.True(t, apierrors.IsConflict(err), "want 409, got %v", err)

		_, err = w.TryApply(Tester, obj)
		require.NoError(t, err)
		_, err = w.TryApply(v1.FieldManager, pinned)
		assert.True(t, apierrors.IsInvalid(err), "want 422, got %v", err)
	})
}

func TestOurManagedFieldsChangeOnlyWhenOneOfOurFieldsDoes(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		service := w.Parse(`
apiVersion: v1
kind: Service
metadata: {name: a}
spec: {type: LoadBalancer, selector: {app: a, tier: web}, ports: [{port: 80, protocol: TCP}]}`)
		ours := func() string {
			return w.Field("Service/a", `.metadata.managedFields[?(@.manager=="sheaf")].fieldsV1`)
		}
		apply := func() {
			_, err := w.TryApply(v1.FieldManager, service)
			require.NoError(t, err)
		}
		apply()
		applied := ours()
		require.Contains(t, applied, "f:selector")

		w.Patch("Service/a", `{metadata: {labels: {theirs: "1"}}, spec: {sessionAffinity: ClientIP}}`)
		w.Report("Service/a", "{loadBalancer: {ingress: [{hostname: lb.example.com}]}}")
		assert.Equal(t, applied, ours(), "after a default, a status and another's field changed")

		for _, edit := range []string{"spec: {selector: {app: edited}}", "spec: {selector: null}"} {
			w.Patch("Service/a", edit)
			assert.NotEqual(t, applied, ours(), edit)
			apply()
			assert.Equal(t, applied, ours())
		}
	})
}
