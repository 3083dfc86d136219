// Command sheaf runs the Sheaf controller.
package main

import (
	"os"

	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"sheaf.dev/sheaf/internal/cli"
)

func main() {
	if err := cli.New().ExecuteContext(signals.SetupSignalHandler()); err != nil {
		os.Exit(1)
	}
}
