package kit

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
)

const (
	// Tester is the field manager of a test's own writes.
	Tester = "tester"
	// LabelWorld on a namespace holds its name, which old servers put in no label.
	LabelWorld = "test.sheaf.dev/world"
)

var (
	worlds   atomic.Int32
	fullSize = flag.Bool("full-size", false, "run the tests of many objects at their full size")
)

// Size returns how many objects a test of many has.
func Size(usual, full int) int {
	if *fullSize {
		return full
	}
	return usual
}

// World is one test's share of a cluster. Its methods act as the administrator
// and fail the test on any error.
//
// They name an object of the world's namespace as "Kind/name". In YAML text,
// $NS stands for that namespace and $GROUP for the world's API group.
type World struct {
	*Cluster
	T *testing.T
	// Ctx outlives the test's own, so that cleanups can use the world.
	Ctx context.Context

	NS, Group string
	// ControllerUser is who the world's controllers run as, with ControllerKubeconfig.
	ControllerUser, ControllerKubeconfig string
	Kinds                                map[string]Kind
	deniesKinds                          bool
}

// NewWorld creates a namespace, and a user with the controller's rights.
func NewWorld(t *testing.T, c *Cluster) *World {
	t.Helper()
	ns := fmt.Sprintf("world-%d", worlds.Add(1))
	w := &World{
		Cluster: c, T: t, Ctx: context.WithoutCancel(t.Context()),
		NS: ns, Group: ns + ".example.com", ControllerUser: "sheaf-" + ns, Kinds: maps.Clone(c.builtin),
	}
	w.Apply(`{apiVersion: v1, kind: Namespace, metadata: {name: $NS, labels: {` + LabelWorld + `: $NS}}}`)
	w.admit()
	w.AwaitObject("ServiceAccount/default") // No pod is admitted before it.
	return w
}

// Eventually repeats check until its assertions hold.
func (w *World) Eventually(check func(*assert.CollectT)) { w.T.Helper(); w.Poll(w.T, check) }

// EventuallyOnServer is Eventually for what only the API server's own caches hold up.
func (w *World) EventuallyOnServer(check func(*assert.CollectT)) {
	w.T.Helper()
	w.PollServer(w.T, check)
}
