// Package testcluster runs a real Kubernetes control plane on loopback for the
// demo, the tests and the benchmark: etcd, kube-apiserver,
// kube-controller-manager and kube-scheduler, with nodes played by kwok.
//
// It runs on Linux and macOS, from a working directory inside this module. See
// [Fetch] for where the programs come from, and [PodLabel] for pods that
// misbehave.
package testcluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// startTimeout bounds a start once the programs are at hand. It is generous
// because several clusters may start at once on a small machine.
const startTimeout = 3 * time.Minute

// Options shape a cluster.
type Options struct {
	// Version is a Kubernetes version such as "1.24.3" or "1.37". The default is
	// 1.34 from conda-forge, or else 1.37 from source.
	Version string
	// Nodes is how many nodes to start with, named node-1, node-2 and so on.
	Nodes int
	// ServerOnly starts nothing but etcd and the API server.
	ServerOnly bool
	// ServerFlags are added to those of the API server, and override them.
	ServerFlags []string
	// Progress, if not nil, is told of downloads and builds.
	Progress io.Writer
}

// Cluster is a running control plane. Its methods are safe for concurrent use.
type Cluster struct {
	// Config is the administrator's, with no client rate limit.
	Config *rest.Config
	// Kubeconfig is the path of the administrator's kubeconfig.
	Kubeconfig string
	// Dir holds each program's log and the audit log, until Stop.
	Dir string
	// Kubectl is the path of a kubectl of the server's version.
	Kubectl string

	server string
	etcd   string
	// These are a program and its flags.
	apiServer, etcdCommand []string
	controllers            map[string][]string
	client                 kubernetes.Interface
	authority              *authority
	processes              *processGroup
	audit                  *auditLog
}

// Start returns a cluster that is ready for use. The context bounds only the
// start: the cluster runs until Stop, or until this process ends in any way.
func Start(ctx context.Context, o Options) (*Cluster, error) {
	bin, err := Fetch(ctx, o)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()

	// Another process can take a free port before the server binds it.
	const attempts = 3
	for attempt := 1; ; attempt++ {
		c, err := start(ctx, bin, o)
		if !errors.Is(err, errPortTaken) || attempt == attempts {
			return c, err
		}
	}
}

func start(ctx context.Context, bin Binaries, o Options) (_ *Cluster, err error) {
	dir, err := os.MkdirTemp("", "sheaf-cluster-")
	if err != nil {
		return nil, err
	}
	processes, err := newProcessGroup(dir)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	c := &Cluster{Dir: dir, Kubectl: bin.path("kubectl"), processes: processes, controllers: map[string][]string{}}
	c.audit = newAuditLog(c.path("audit.log"))
	defer func() {
		if err != nil {
			err = errors.Join(err, c.Stop())
		}
	}()

	if err := c.startAPIServer(ctx, bin, o.ServerFlags); err != nil {
		return nil, err
	}
	if o.ServerOnly {
		return c, nil
	}
	if err := c.startControllers(ctx, bin); err != nil {
		return nil, err
	}
	names := make([]string, o.Nodes)
	for i := range names {
		names[i] = fmt.Sprintf("node-%d", i+1)
	}
	if err := c.AddNodes(ctx, names...); err != nil {
		return nil, err
	}
	return c, nil
}

// Run starts a program that lives as long as the cluster. Its output goes to
// name.log in Dir. If it exits, every [Cluster.Await] fails.
func (c *Cluster) Run(name, program string, args ...string) error {
	return c.processes.run(name, program, args...)
}

// Await polls check until it returns nil. It gives up when the context ends,
// with check's last error, or when one of the cluster's programs exits, with
// the end of its log.
func (c *Cluster) Await(ctx context.Context, what string, check func(context.Context) error) error {
	tick := time.NewTicker(100 * time.Millisecond)
	defer tick.Stop()
	var last error
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		// A check that the deadline cut short says less than the one before it.
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-tick.C:
		case <-c.processes.alive.Done():
			return fmt.Errorf("waiting for %s: %w", what, context.Cause(c.processes.alive))
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w: %w", what, ctx.Err(), last)
		}
	}
}

// Stop ends the cluster's programs and removes Dir. It may be called again.
func (c *Cluster) Stop() error {
	c.processes.stop()
	return os.RemoveAll(c.Dir)
}

func (c *Cluster) path(name string) string { return filepath.Join(c.Dir, name) }
