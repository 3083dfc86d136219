// Package upgrade checks that the work tree can replace each released version:
// it takes over what that version stored, and keeps every name that it offered.
// The tests have the build tag "upgrade"; run them with "make test-upgrade".
package upgrade
