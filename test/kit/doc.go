// Package kit is the vocabulary that the tests in test/integration and test/e2e share: a World, with methods to write
// objects and to wait for their states, and functions that build manifests. Those tests import it with a dot.
package kit
