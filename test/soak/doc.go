// Package soak tests the controller under seeded faults, against a model. See docs/faults.md.
package soak
