// Demo starts a control plane and the controller, and tours the webapp example,
// checking each step. Run it with "make demo", which builds what it needs.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"sheaf.dev/sheaf/internal/testcluster"
)

func main() {
	keep := flag.Bool("keep", false, "leave the cluster up after the tour, until Ctrl-C")
	flag.Parse()
	if err := run(*keep); err != nil {
		fmt.Fprintln(os.Stderr, "\ndemo:", err)
		os.Exit(1)
	}
}

func run(keep bool) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	fmt.Println("\nStarting etcd, the API server, the controller manager, the scheduler and two kwok nodes.")
	cluster, err := testcluster.Start(ctx, testcluster.Options{Nodes: 2, Progress: os.Stdout})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	controllerLog := filepath.Join(cluster.Dir, "sheaf.log")

	for i, step := range tour {
		fmt.Printf("\n== %d. %s\n", i+1, step.title)
		t := &terminal{ctx: ctx, cluster: cluster}
		step.play(t)
		if t.err == nil {
			continue
		}
		// Stop removes the log, so this is the last chance to see it.
		if log, err := os.ReadFile(controllerLog); err == nil && ctx.Err() == nil {
			fmt.Fprintf(os.Stderr, "\nThe controller's log:\n%s", log)
		}
		return fmt.Errorf("step %d: %w", i+1, t.err)
	}

	if !keep {
		fmt.Println("\nEvery step passed. Stopping the cluster; \"make demo KEEP=1\" leaves it up.")
		return nil
	}
	fmt.Printf(`
Every step passed. The cluster stays up until Ctrl-C. In another terminal:

  export KUBECONFIG=%q
  export PATH=%q:"$PATH"
  kubectl get bundles
  tail -f %q
`, cluster.Kubeconfig, filepath.Dir(cluster.Kubectl), controllerLog)
	<-ctx.Done()
	return nil
}
