// Command sheaf is the Sheaf controller and its command line.
package main

import (
	"os"

	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"sheaf.dev/sheaf/internal/cli"
)

func main() {
	os.Exit(cli.Run(signals.SetupSignalHandler(), os.Args, os.Stdin, os.Stdout, os.Stderr))
}
