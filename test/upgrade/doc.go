// Package upgrade checks that the work tree can replace each released version:
// it takes over what that version stored, and keeps every name that its user docs show.
// The tests have the build tag "upgrade"; run them with "make test-upgrade".
package upgrade
