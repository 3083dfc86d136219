package testcluster

import (
	"context"
)

// RestartAPIServer kills the API server, starts it on the same port with the
// flags added, and waits until it serves. Calls must not overlap.
func (c *Cluster) RestartAPIServer(ctx context.Context, flags ...string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	c.processes.kill("kube-apiserver")
	return c.runAPIServer(ctx, flags...)
}
