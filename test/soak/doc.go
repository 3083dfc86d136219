// Package soak tests the controller under seeded faults, against a model. See docs/fault-testing.md.
package soak
