package bubble

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/dynamic"

	"sheaf.dev/sheaf/internal/testcluster"
)

// Superusers is the group of the users who may do anything.
const Superusers = user.SystemPrivilegedGroup

// Cluster is the server during one test. Its methods fail the test on any error.
type Cluster struct {
	*journal
	T *testing.T
	// MostChanges crashes a controller that writes without end. It would never be idle, so the clock could not move.
	MostChanges int

	controllers []*Controller
	standIn     dynamic.Interface
	// seen counts the changes that the stand-ins have acted on.
	seen int
	// rollouts are the pod templates that each Deployment has had, in order.
	rollouts map[types.UID][]corev1.PodTemplateSpec

	// The journal's lock guards these. They are by user name.
	requests     map[string][]testcluster.Request
	interceptors map[string]Interceptor
}

// Run runs a test in a bubble, and then empties the server. The test can have no subtests, and cannot be parallel.
func Run(t *testing.T, test func(*Cluster)) {
	t.Helper()
	ctx := context.Background()
	revision, err := server.Revision(ctx)
	require.NoError(t, err)
	defer func() { require.NoError(t, server.reset(ctx, revision)) }()
	now := time.Now()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(now)) // The server's timestamps must not be in the controller's future.
		c := &Cluster{
			journal: newJournal(), T: t, MostChanges: 3000, rollouts: map[types.UID][]corev1.PodTemplateSpec{},
			requests: map[string][]testcluster.Request{}, interceptors: map[string]Interceptor{},
		}
		c.standIn = dynamic.NewForConfigOrDie(c.Config(Kubernetes, Superusers))
		defer c.end()
		test(c)
	})
}

func (c *Cluster) end() {
	c.showLog()
	for _, controller := range c.controllers {
		controller.Stop()
	}
	c.endLog()
	// Only a deletion frees a node port.
	for _, k := range c.Keys() {
		if k.Resource == services {
			c.remove(k)
		}
	}
	time.Sleep(time.Minute) // The controllers' last goroutines end.
}

// Settle returns when every watch that is not held has caught up, and no work is due. It takes no time.
func (c *Cluster) Settle() {
	for synctest.Wait(); len(c.Since(c.seen)) > 0; synctest.Wait() {
		changes := c.Since(c.seen)
		c.seen += len(changes)
		c.playKubernetes(changes)
	}
}

// Advance moves the clock, and settles on the way.
func (c *Cluster) Advance(d time.Duration) {
	const step = 500 * time.Millisecond
	for c.Settle(); d > 0; d -= step {
		time.Sleep(min(d, step))
		c.Settle()
	}
}

// Poll moves the clock until the assertions of check hold.
func (c *Cluster) Poll(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	const patience = 5 * time.Minute
	start := time.Now()
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		if waited := time.Since(start); waited < patience {
			c.Advance(min(waited/4, 5*time.Second))
			// No wait of the controller is this long, so a cache of the server may be behind.
			if waited > time.Minute {
				pause(200 * time.Millisecond)
			}
		}
		check(collect)
	}, patience+6*time.Second, 100*time.Millisecond)
	time.Sleep(time.Millisecond) // Sheaf tells two writes of an object apart by their times.
}

// Accompany runs a task that may wait, such as a command, and moves the clock until it ends.
func (c *Cluster) Accompany(task func()) {
	var ended atomic.Bool
	go func() {
		defer ended.Store(true)
		task()
	}()
	for c.Settle(); !ended.Load(); {
		c.Advance(100 * time.Millisecond)
	}
}

// PollServer is Poll for what only the server's own caches hold up. The clock almost stands still.
func (c *Cluster) PollServer(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	const tries, interval = 6000, 10 * time.Millisecond
	var wait time.Duration
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		c.Settle()
		pause(wait)
		wait = interval
		check(collect)
	}, tries*time.Microsecond, time.Microsecond)
}

// Serve starts a server on loopback for the API server to call. The handler runs outside the bubble, so it must use no channel of the test.
func (*Cluster) Serve(t *testing.T, handler http.Handler) (s *httptest.Server) {
	outside(func() { s = httptest.NewTLSServer(handler) })
	t.Cleanup(func() { outside(s.Close) })
	return s
}
