// Kubebin fetches the programs of the test cluster into the cache, and prints
// the folder that holds the control plane and kubectl. Running it ahead of the
// tests keeps a cold build out of their time limit.
//
//	go run ./hack/kubebin [-version 1.24.3]
package main

import (
	"context"
	"flag"
	"fmt"
	"os"

	"sheaf.dev/sheaf/internal/testcluster"
)

func main() {
	version := flag.String("version", "", "Kubernetes version (default: 1.34 from conda-forge, or else 1.37 from source)")
	flag.Parse()

	bin, err := testcluster.Fetch(context.Background(), testcluster.Options{Version: *version, Progress: os.Stderr})
	if err != nil {
		fmt.Fprintln(os.Stderr, "kubebin:", err)
		os.Exit(1)
	}
	fmt.Println(bin.Dir)
}
