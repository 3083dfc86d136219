// Package explore plays random sequences of steps on the harness of package bubble, and checks the guarantees against a model after
// each step. Its other tests are sequences about rollbacks and rollouts, written in the same terms.
package explore
