package testcluster

import (
	"context"
	"errors"
	"os"
)

// RestartAPIServer kills the API server, starts it on the same port with the
// flags added, and waits until it serves. Calls must not overlap.
func (c *Cluster) RestartAPIServer(ctx context.Context, flags ...string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	c.processes.kill("kube-apiserver")
	return c.runAPIServer(ctx, flags...)
}

// SaveEtcd takes a backup of etcd. It restarts the API server, as RestoreEtcd does.
func (c *Cluster) SaveEtcd(ctx context.Context) error { return c.copyEtcd(ctx, "etcd", "etcd-backup") }

// RestoreEtcd puts etcd back to the last backup, so that resource versions go backwards. It restarts Kubernetes' controllers, whose caches would be blind.
func (c *Cluster) RestoreEtcd(ctx context.Context) error {
	for name := range c.controllers {
		c.processes.kill(name)
	}
	err := c.copyEtcd(ctx, "etcd-backup", "etcd")
	for name, command := range c.controllers {
		err = errors.Join(err, c.Run(name, command[0], command[1:]...))
	}
	return err
}

func (c *Cluster) copyEtcd(ctx context.Context, from, to string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	c.processes.kill("kube-apiserver")
	c.processes.terminate("etcd")
	if err := errors.Join(os.RemoveAll(c.path(to)), os.CopyFS(c.path(to), os.DirFS(c.path(from))), c.runEtcd()); err != nil {
		return err
	}
	return c.runAPIServer(ctx)
}
