// Package cluster tests the chart with real pods, on the cluster that
// $KUBECONFIG names. Its tests are behind the build tag "cluster"; run them
// with `make test-cluster`. They need kubectl on the PATH.
package cluster
