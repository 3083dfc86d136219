package e2e

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestABundleWaitsForItsCRDAndThenForTheOptIn(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", widget("db"), configMap("after", "db"), configMap("apart"))

	w.awaitState("app", "apart", v1.StateReady, "")
	w.awaitState("app", "after", v1.StateBlocked, v1.ReasonDependenciesNotReady, "db")
	s := w.awaitUnready("app", v1.ReasonKindNotFound, `"db"`, "Widget")
	assert.False(t, s.is(v1.ConditionStalled))
	assert.False(t, w.exists("ConfigMap/after"))

	definition := w.define("Widget", notOptedIn)
	s = w.awaitState("app", "db", v1.StateBlocked, v1.ReasonKindNotEnabled, v1.AnnotationEnabled)
	assert.False(t, s.is(v1.ConditionStalled))
	assert.Empty(t, w.requests().on("widgets"))

	w.annotate(definition, v1.AnnotationEnabled, "true")
	assert.Equal(t, "3/3", w.awaitReady("app").Ready)
	assert.True(t, w.exists("Widget/db"))
}

// It runs alone, since every controller watches an opted-in kind.
func TestOptingOutEndsTheWatchAndDeletesNothing(t *testing.T) {
	w := running(t)
	const smith = "smith.atlassian.com/SupportEnabled"
	definition := w.define("Widget", notOptedIn, annotated(smith, "true"))
	w.bundle("app", widget("db"), configMap("after", "db"))
	w.awaitReady("app")
	w.awaitWatches(1)

	w.annotate(definition, smith, "false")
	w.awaitUnready("app", v1.ReasonKindNotEnabled)
	w.awaitWatches(0)
	w.patch("Widget/db", "spec: {size: 9}")

	w.annotate(definition, smith, "true")
	w.awaitField("Widget/db", ".spec.size", "1")
	w.awaitReady("app")
	assert.Empty(t, w.requests().only("delete"))
}

func TestACRDThatIsDeletedWhileWatchedLeavesNoLoopAndMayReturn(t *testing.T) {
	t.Parallel()
	w := running(t)
	definition := w.define("Widget")
	w.bundle("app", widget("db"))
	first := w.awaitReady("app").of("db").UID

	w.remove(definition)
	w.awaitGone(definition)
	w.awaitUnready("app", v1.ReasonKindNotFound)
	assert.Empty(t, w.cost(func() { w.nudge("app") }))

	w.define("Widget")
	assert.NotEqual(t, first, w.awaitReady("app").of("db").UID)
	w.patch("Widget/db", "spec: {size: 9}")
	w.awaitField("Widget/db", ".spec.size", "1")
}

func TestACRDWhoseFirstVersionIsNotServedIsWatchedAtAServedOne(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.define("Widget", withVersion("v2", false))
	w.bundle("app", widget("db"))
	w.bundle("unserved", resource("db", `{apiVersion: $GROUP/v2, kind: Widget, metadata: {name: other}}`))
	w.awaitReady("app")
	w.awaitState("unserved", "db", v1.StateBlocked, v1.ReasonKindNotFound, "v2")

	w.patch("Widget/db", "spec: {size: 9}")
	w.awaitField("Widget/db", ".spec.size", "1")
	for _, r := range w.requests().on("widgets") {
		assert.Contains(t, r.URI, w.group+"/v1/")
	}
}

func TestAKindThatMayNotBeListedHoldsBackOnlyItsUsersAndHeals(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.denyCustomKinds()
	w.define("Widget")
	w.start()
	w.bundle("app", widget("db"), configMap("apart"))

	s := w.awaitState("app", "db", v1.StateBlocked, v1.ReasonWatchFailed, "forbidden", w.user, "cannot list")
	assert.False(t, s.is(v1.ConditionStalled))
	w.awaitState("app", "apart", v1.StateReady, "")

	w.grantCustomKinds()
	w.awaitReady("app")
}

func TestAKindThatHasNotSyncedIsNotTakenForAbsent(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	p := w.proxy()
	c := w.start()
	w.bundle("app", configMap("a"))
	w.awaitReady("app")
	w.settle()
	c.stop()

	release := p.stall("list", "configmaps")
	before := len(w.requests())
	w.start()
	w.settle()
	assert.Empty(t, w.requests()[before:].writes())

	w.remove("ConfigMap/a")
	release()
	w.awaitObject("ConfigMap/a")
}

func TestADeletionThatArrivesAsATombstoneIsADeletion(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	p := w.proxy()
	w.start()
	w.bundle("app", configMap("a"))
	first := w.awaitReady("app").of("a").UID
	w.settle()

	p.removeUnseen("ConfigMap/a", "configmaps")
	assert.NotEqual(t, first, w.awaitObject("ConfigMap/a").GetUID())
}

// It runs alone: the proxy would lose the deletion of any test's CRD.
func TestACRDsDeletionThatArrivesAsATombstoneEndsItsWatch(t *testing.T) {
	w := newWorld(t)
	p := w.proxy()
	w.start()
	definition := w.define("Widget")
	w.bundle("app", widget("db"))
	w.awaitReady("app")

	p.removeUnseen(definition, "customresourcedefinitions")
	w.awaitUnready("app", v1.ReasonKindNotFound, "no CustomResourceDefinition")
	w.awaitWatches(0)
}

func TestABuiltInKindIsWatchedOnlyOnceABundleUsesItAndByLabel(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.barrier()
	assert.Empty(t, w.requests().on("configmaps", "secrets"))

	w.bundle("app", configMap("a"))
	w.awaitReady("app")
	w.settle()
	assert.Empty(t, w.requests().on("secrets"))
	reads := w.requests().on("configmaps").only("get", "list", "watch")
	require.NotEmpty(t, reads)
	for _, r := range reads {
		assert.Contains(t, r.URI, "labelSelector="+url.QueryEscape(v1.LabelBundleUID))
	}
}

func TestABuiltInKindThatAnUpgradeOfTheServerAddsIsTakenUpUnprompted(t *testing.T) {
	t.Parallel()
	w := newWorldOn(t, privateCluster(t))
	require.NoError(t, w.RestartAPIServer(w.ctx, "--runtime-config=autoscaling/v1=false"))
	w.start()
	w.bundle("app", resource("scaler", `{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: web},
		spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`))
	w.awaitState("app", "scaler", v1.StateBlocked, v1.ReasonKindNotFound, "autoscaling/v1")
	w.settle()

	require.NoError(t, w.RestartAPIServer(w.ctx))
	w.awaitReady("app")
}
