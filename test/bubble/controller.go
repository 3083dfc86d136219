package bubble

import (
	"context"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/labels"

	sheaf "sheaf.dev/sheaf/internal/server"
)

// Controller is one life of Sheaf's controller.
type Controller struct {
	gate   *gate
	cancel context.CancelFunc
	ended  chan struct{}
}

// Start runs a controller as a user, and gives it the time to fill its caches. It serves no port.
func (c *Cluster) Start(o sheaf.Options, user string, groups ...string) *Controller {
	ctx, cancel := context.WithCancel(context.Background())
	controller := &Controller{c.newGate(user, groups), cancel, make(chan struct{})}
	controller.gate.mostChanges = c.MostChanges
	o.MetricsAddress, o.PprofAddress = "0", "0"
	if o.BundleSelector == nil {
		o.BundleSelector = labels.Everything()
	}
	go func() {
		defer close(controller.ended)
		assert.NoError(c.T, sheaf.Run(ctx, controller.gate.config(), o))
		assert.Error(c.T, ctx.Err(), "the controller ended by itself")
	}()
	c.controllers = append(c.controllers, controller)
	c.Advance(time.Second)
	return controller
}

// Stop is a crash: no further request reaches the server.
func (c *Controller) Stop() {
	c.gate.cluster.mu.Lock()
	c.gate.crashed = true
	c.gate.cluster.mu.Unlock()
	c.cancel()
	<-c.ended
}

// CrashAfter makes the controller's nth write from now its last. That write reaches the server, and its answer is lost.
func (c *Controller) CrashAfter(n int) {
	c.gate.cluster.mu.Lock()
	defer c.gate.cluster.mu.Unlock()
	c.gate.writesLeft = n
}

// Crashed reports whether the controller is cut off from the server.
func (c *Controller) Crashed() bool { return c.gate.hasCrashed() }
