package kit

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func (w *World) AwaitObject(id string) (obj *unstructured.Unstructured) {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) {
		var err error
		obj, err = w.Read(id)
		require.NoError(c, err)
	})
	return obj
}

func (w *World) AwaitField(id, path, want string) {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) {
		obj, err := w.Read(id)
		require.NoError(c, err)
		assert.Equal(c, want, PrintPath(c, obj, path), "%s of %s", path, id)
	})
}

func (w *World) AwaitGone(id string) {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) {
		_, err := w.Read(id)
		assert.True(c, apierrors.IsNotFound(err), "%s is not gone (error: %v)", id, err)
	})
}

// AwaitReplaced waits until the name belongs to another object than old.
func (w *World) AwaitReplaced(id string, old types.UID) (obj *unstructured.Unstructured) {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) {
		var err error
		obj, err = w.Read(id)
		require.NoError(c, err)
		assert.NotEqual(c, old, obj.GetUID(), "%s is not replaced", id)
	})
	return obj
}

// AssertLetGo checks that an object is there, and that the garbage collector has no reason to take it.
func (w *World) AssertLetGo(id string) {
	w.T.Helper()
	obj := w.Get(id)
	assert.Nil(w.T, obj.GetDeletionTimestamp(), id)
	assert.Empty(w.T, obj.GetOwnerReferences(), id)
}

// AssertLeft is assertLetGo for an object that has left its Bundle.
func (w *World) AssertLeft(id string) {
	w.T.Helper()
	w.AssertLetGo(id)
	assert.Equal(w.T, "true", w.Get(id).GetLabels()[v1.LabelRetained], id)
}

// AwaitOverQuota waits until a quota refuses an object, since admission reads quotas from a cache.
func (w *World) AwaitOverQuota(manifest string) {
	w.T.Helper()
	obj := w.Parse(manifest)
	client, _ := w.Locate(obj.GetKind())
	w.EventuallyOnServer(func(c *assert.CollectT) {
		_, err := client.Create(w.Ctx, obj, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		assert.ErrorContains(c, err, "exceeded quota")
	})
}
