package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestObjectsThatWereSavedFromTheClusterSettleAndCanBeReleased(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.kubectl("create", "deployment", "web", "--image=example.invalid/app:1")
	w.kubectl("create", "job", "seed", "--image=example.invalid/app:1")
	w.AwaitField("Job/seed", ".status.succeeded", "1")
	w.AwaitField("Deployment/web", ".status.readyReplicas", "1")
	seed := w.UID("Job/seed")
	packed := w.Offline(0, w.kubectl("get", "deployment,job", "-o", "yaml"), "pack", "app", "-f", "-", "--adopt")
	w.Apply(packed.Stdout)
	w.AwaitReady("app")
	assert.Equal(t, seed, w.UID("Job/seed"))

	w.Apply(strings.ReplaceAll(packed.Stdout, "app:1", "app:2"))
	second := w.AwaitReplaced("Job/seed", seed).GetUID()
	w.AwaitReady("app")
	assert.Equal(t, "example.invalid/app:2", w.Field("Deployment/web", FirstImage))
	w.Annotate("Bundle/app", v1.AnnotationRetry, "1")
	w.AwaitField("Job/seed", `.metadata.annotations.sheaf\.dev/retry`, "1")
	assert.Empty(t, w.cost(func() { w.Nudge("app") }))
	assert.Equal(t, second, w.UID("Job/seed"))
	assert.Equal(t, "3", w.Field("Deployment/web", RolloutsPath), "the first, the adoption and the release")
}
