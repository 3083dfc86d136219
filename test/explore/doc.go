// Package explore runs the controller inside the test's process, against a real API server, on a clock that only the test moves.
//
// Each test runs in a bubble of testing/synctest. The controller's requests leave the bubble for the server. Its watches
// are served inside the bubble, from the server's answers to every write, so a test can hold them, and knows when all is quiet.
// The explorer plays random sequences of steps on that harness, and a model checks the guarantees after each step.
package explore
