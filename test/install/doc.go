// Package install tests that Sheaf builds and runs from its source as users get it.
package install
