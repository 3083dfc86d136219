// Package e2e tests what needs the sheaf binary, kubectl, Helm or the controllers of Kubernetes, on a whole control plane and in real time.
//
// The harness_*_test.go files are the harness, and each other file tests one
// feature. A test starts with newWorld, which gives it a namespace, an API
// group and a user of its own, so most tests run side by side.
//
// SHEAF_KUBE_VERSION picks the Kubernetes version.
package e2e
