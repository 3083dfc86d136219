// Package bubble runs the controller inside a test's process, against a real API server, on a clock that only the test moves.
//
// Each test runs in a bubble of testing/synctest. Requests leave the bubble for the server through a gate. Watches are
// served inside the bubble, from a journal of the server's answers to every write, so a test can hold them, and knows
// when all is quiet. Small stand-ins play the controllers of Kubernetes. Tests take turns, and each starts on an empty server.
package bubble
