package fair

import "context"

// Shares divides the time of all the controllers of a process.
type Shares struct {
	workers, lane *Gate
}

// NewShares returns the Shares of so many workers.
func NewShares(workers int) *Shares { return &Shares{NewGate(workers), NewGate(1)} }

// Work waits for a worker, as Gate.Enter does.
func (s *Shares) Work(ctx context.Context, namespace string) (leave func(), err error) {
	return s.workers.Enter(ctx, namespace)
}

// Compute is Work for a task that keeps a core busy. One such task runs at a time. The caller must hold no worker.
func (s *Shares) Compute(ctx context.Context, namespace string) (leave func(), err error) {
	leaveLane, _ := s.lane.Enter(ctx, namespace) // If it fails, so does the next.
	leaveWorker, err := s.workers.enter(ctx, namespace, true)
	return func() { leaveWorker(); leaveLane() }, err
}

// Busy reports whether work has had to wait in the last seconds, because every worker was taken.
func (s *Shares) Busy() bool { return s.workers.wasCrowded() }
