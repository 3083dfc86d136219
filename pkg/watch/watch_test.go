package watch_test

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"sheaf.dev/sheaf/pkg/store"
	"sheaf.dev/sheaf/pkg/watch"
)

var (
	widgets    = store.Source{Kind: schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Widget"}}
	configMaps = store.Source{Kind: schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}}
	alice, bob = types.NamespacedName{Name: "alice"}, types.NamespacedName{Name: "bob"}
)

// fixture is a running Manager, with its store and its server.
type fixture struct {
	*watch.Manager
	t      *testing.T
	server *fakeServer
	store  *store.Store
	// stop returns when Run has.
	stop func()
}

func start(t *testing.T, o watch.Options) *fixture {
	f := &fixture{t: t, server: newFakeServer(), store: store.New(func(store.Change) {})}
	t.Cleanup(f.server.Close)
	o.Enabled = func(_ string, annotations map[string]string) bool { return annotations["enabled"] == "true" }
	var err error
	f.Manager, err = watch.NewManager(f.server.config(), f.store, o)
	require.NoError(t, err)

	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, f.Run(ctx)) })
	f.stop = func() { cancel(); running.Wait() }
	t.Cleanup(f.stop)
	select {
	case <-f.Synced():
	case <-time.After(time.Minute):
		t.Fatal("the Manager does not sync")
	}
	return f
}

func (f *fixture) await(what string, condition func() bool) {
	f.t.Helper()
	require.Eventually(f.t, condition, time.Minute, 5*time.Millisecond, what)
}

func (f *fixture) awaitWatches(resource string, want int) {
	f.t.Helper()
	f.await("open watches on "+resource, func() bool { return f.server.openWatches(resource) == want })
}

func (f *fixture) awaitObject(src store.Source, name string) (obj *unstructured.Unstructured) {
	f.t.Helper()
	f.await("the store has "+name, func() bool {
		obj, _ = f.store.Get(src, "shop", name)
		return obj != nil
	})
	return obj
}

func (f *fixture) readError(src store.Source) error {
	_, err := f.store.List(src, "shop")
	return err
}

func TestAStandingSourceFollowsItsCRD(t *testing.T) {
	t.Parallel()
	var changes atomic.Int32
	f := start(t, watch.Options{OnKindChange: func(schema.GroupKind) { changes.Add(1) }})
	f.server.send(apiwatch.Added, "widgets", object("example.com/v1", "Widget", "blue"))
	pending := widgetCRD(true)
	pending.Status.Conditions = nil

	for i, step := range []struct {
		event apiwatch.EventType
		crd   *apiextv1.CustomResourceDefinition
		want  error
	}{
		{apiwatch.Added, pending, watch.ErrKindNotServed},
		{apiwatch.Modified, widgetCRD(true), nil},
		{apiwatch.Modified, widgetCRD(false), watch.ErrKindNotEnabled},
		{apiwatch.Modified, widgetCRD(true), nil},
		{apiwatch.Deleted, widgetCRD(true), watch.ErrKindNotFound},
	} {
		f.server.send(step.event, crds, step.crd)
		f.await("OnKindChange is called", func() bool { return int(changes.Load()) == i+1 })
		_, err := f.Resolve(widgets.Kind)
		require.ErrorIs(t, err, step.want, "step %d", i)
		if step.want == nil {
			f.awaitObject(widgets, "blue")
			f.awaitWatches("widgets", 1)
		} else {
			require.ErrorIs(t, f.readError(widgets), store.ErrUnknown, "step %d", i)
			f.awaitWatches("widgets", 0)
		}
	}
}

func TestOnlyARecreatedCRDRestartsItsInformer(t *testing.T) {
	t.Parallel()
	var changes atomic.Int32
	f := start(t, watch.Options{OnKindChange: func(schema.GroupKind) { changes.Add(1) }})
	crd := widgetCRD(true)
	f.server.send(apiwatch.Added, crds, crd)
	f.awaitWatches("widgets", 1)
	// No list has this object, so it lasts only as long as the informer.
	marker := object("example.com/v1", "Widget", "marker")
	marker.SetResourceVersion("100")
	f.store.Assume(widgets, marker)
	markerAfterUpdate := func(change int32) *unstructured.Unstructured {
		f.server.send(apiwatch.Modified, crds, crd)
		f.await("the source is synced", func() bool { return changes.Load() == change && f.readError(widgets) == nil })
		obj, err := f.store.Get(widgets, "shop", "marker")
		require.NoError(t, err)
		return obj
	}

	crd.Generation++
	assert.NotNil(t, markerAfterUpdate(2))
	crd.UID = "second"
	assert.Nil(t, markerAfterUpdate(3))
	f.awaitWatches("widgets", 1)
}

func TestUsersShareAnInformerUntilTheLastOneLeaves(t *testing.T) {
	t.Parallel()
	f := start(t, watch.Options{})
	f.Want(alice, sets.New(configMaps))
	f.Want(bob, sets.New(configMaps))
	f.awaitWatches("configmaps", 1)

	f.Want(alice, nil)
	require.NoError(t, f.readError(configMaps))
	assert.Len(t, f.server.requestsFor("configmaps"), 2, "one list and one watch")
	f.Want(bob, nil)
	assert.Empty(t, f.store.Sources())
	f.awaitWatches("configmaps", 0)
}

func TestAWantedSourceStartsWhenItsCRDArrivesAndSendsItsSelectors(t *testing.T) {
	t.Parallel()
	f := start(t, watch.Options{Namespace: "home", Selector: "mine"})
	f.Want(alice, sets.New(store.Source{Kind: widgets.Kind, Namespace: "shop", Name: "blue"}))
	assert.Empty(t, f.store.Sources())

	f.server.send(apiwatch.Added, crds, widgetCRD(true))
	f.awaitWatches("widgets", 2)
	asked := sets.New[[3]string]()
	for _, u := range f.server.requestsFor("widgets") {
		asked.Insert([3]string{u.Path, u.Query().Get("labelSelector"), u.Query().Get("fieldSelector")})
		assert.Equal(t, u.Query().Has("watch"), u.Query().Has("resourceVersion"), "a list is a consistent read")
	}
	assert.Equal(t, sets.New(
		[3]string{"/apis/example.com/v1/namespaces/home/widgets", "mine", ""},
		[3]string{"/apis/example.com/v1/namespaces/shop/widgets", "", "metadata.name=blue"},
	), asked)
}

func TestListedAndWatchedObjectsAreTrimmed(t *testing.T) {
	t.Parallel()
	f := start(t, watch.Options{Trim: func(obj *unstructured.Unstructured) { delete(obj.Object, "data") }})
	for _, step := range []struct {
		event apiwatch.EventType
		name  string
	}{{apiwatch.Added, "listed"}, {apiwatch.Added, "added"}, {apiwatch.Modified, "modified"}} {
		obj := object("v1", "ConfigMap", step.name)
		obj.Object["data"] = map[string]any{"key": "value"}
		f.server.send(step.event, "configmaps", obj)
		f.Want(alice, sets.New(configMaps))
		assert.NotContains(t, f.awaitObject(configMaps, step.name).Object, "data", step.name)
	}
}

func TestASourceFailsAtOnceUntilItHasSyncedAndThenOnTheThirdError(t *testing.T) {
	t.Parallel()
	var f *fixture
	// Each value is the error of a read just before a failed request is counted.
	reads := make(chan error, 100)
	f = start(t, watch.Options{OnError: func(src store.Source, _ error) { reads <- f.readError(src) }})
	forbidden := func() bool { return apierrors.IsForbidden(f.readError(configMaps)) }
	f.server.fail("configmaps", http.StatusForbidden)
	f.Want(alice, sets.New(configMaps))
	f.await("the source fails", forbidden)
	require.ErrorIs(t, <-reads, store.ErrUnknown)

	f.server.fail("configmaps", 0)
	f.await("the source recovers", func() bool { return f.readError(configMaps) == nil })
	for len(reads) > 0 {
		require.True(t, apierrors.IsForbidden(<-reads))
	}

	f.server.fail("configmaps", http.StatusForbidden)
	f.server.CloseClientConnections()
	f.await("the source fails again", forbidden)
	require.GreaterOrEqual(t, len(reads), 3)
	for range 3 {
		require.NoError(t, <-reads)
	}
}

func TestAMissedBuiltinKindIsRediscoveredOnceAndAfterAReconnect(t *testing.T) {
	t.Parallel()
	changes := make(chan schema.GroupKind, 100)
	f := start(t, watch.Options{OnKindChange: func(gk schema.GroupKind) { changes <- gk }})
	assert.Empty(t, changes, "the first discovery is no change")
	f.awaitWatches(crds, 1)

	f.server.serveKind("bindings", "Binding", "create")
	f.server.serveKind("replicationcontrollers", "ReplicationController", "watch")
	f.server.serveKind("replicationcontrollers/scale", "Scale", "get")
	kind, err := f.Resolve(schema.GroupVersionKind{Kind: "ReplicationController"})
	require.NoError(t, err)
	assert.Equal(t, []string{"spec", "replicas"}, kind.Replicas)
	assert.Equal(t, kind.GroupKind(), <-changes)
	_, err = f.Resolve(schema.GroupVersionKind{Kind: "Binding"})
	require.ErrorIs(t, err, watch.ErrKindNotFound, "it cannot be watched")
	_, err = f.Resolve(schema.GroupVersionKind{Version: "v2", Kind: "ConfigMap"})
	require.ErrorIs(t, err, watch.ErrKindNotServed)

	secrets := store.Source{Kind: schema.GroupVersionKind{Version: "v1", Kind: "Secret"}}
	f.Want(alice, sets.New(secrets))
	f.server.serveKind("secrets", "Secret", "watch")
	f.server.CloseClientConnections()
	f.awaitWatches("secrets", 1)
	assert.Equal(t, secrets.Kind.GroupKind(), <-changes)
}

func TestNoInformerRunsAfterRunReturns(t *testing.T) {
	t.Parallel()
	f := start(t, watch.Options{})
	f.Want(alice, sets.New(configMaps))
	f.awaitWatches("configmaps", 1)
	f.stop()
	f.awaitWatches("configmaps", 0)
	f.awaitWatches(crds, 0)

	late := store.Source{Kind: configMaps.Kind, Name: "late"}
	f.Want(bob, sets.New(late))
	assert.NotContains(t, f.store.Sources(), late)
}

func TestKindOfDescribesTheStorageVersionUnlessAnotherIsNamed(t *testing.T) {
	crd := widgetCRD(false)
	withStatus := func(status apiextv1.JSONSchemaProps) *apiextv1.CustomResourceValidation {
		return &apiextv1.CustomResourceValidation{OpenAPIV3Schema: &apiextv1.JSONSchemaProps{Properties: map[string]apiextv1.JSONSchemaProps{"status": status}}}
	}
	subresources := &apiextv1.CustomResourceSubresources{
		Status: &apiextv1.CustomResourceSubresourceStatus{},
		Scale:  &apiextv1.CustomResourceSubresourceScale{SpecReplicasPath: ".spec.size"},
	}
	crd.Spec.Versions = []apiextv1.CustomResourceDefinitionVersion{
		{Name: "v3"},
		{Name: "v2", Served: true, Subresources: subresources, Schema: withStatus(apiextv1.JSONSchemaProps{XPreserveUnknownFields: new(true)})},
		{Name: "v1", Served: true, Storage: true, Subresources: subresources, Schema: withStatus(apiextv1.JSONSchemaProps{})},
	}
	original := crd.DeepCopy()

	kind, err := watch.KindOf(crd, "")
	require.NoError(t, err)
	assert.Equal(t, "v1", kind.Version)
	assert.Equal(t, []string{"spec", "size"}, kind.Replicas)
	assert.False(t, kind.HasConditions)
	kind, err = watch.KindOf(crd, "v2")
	require.NoError(t, err)
	assert.True(t, kind.HasConditions)
	_, err = watch.KindOf(crd, "v3")
	require.ErrorIs(t, err, watch.ErrKindNotServed)
	require.ErrorContains(t, err, "it serves [v1, v2]")
	assert.Equal(t, original, crd)

	crd.DeletionTimestamp = new(metav1.Now())
	_, err = watch.KindOf(crd, "")
	require.ErrorIs(t, err, watch.ErrKindNotFound)
}
