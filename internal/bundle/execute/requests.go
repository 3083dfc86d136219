package execute

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/kube/apierror"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	// RequestTimeout is just over the longest time that a webhook may take.
	RequestTimeout = 35 * time.Second
	// FirstRetry and LastRetry bound the backoff of a request that fails.
	FirstRetry, LastRetry = 200 * time.Millisecond, time.Minute

	slowRequest = time.Second
)

// errStale means that the cluster no longer holds what a decision was based on.
var errStale = errors.New("the object keeps changing")

// Refusal is an error that is already a verdict.
type Refusal struct{ verdict.Verdict }

func (r Refusal) Error() string { return r.Message }

// NoAccount is the error of a Bundle whose service account does not exist.
type NoAccount struct{ Refusal }

func (n NoAccount) Unwrap() error { return n.Refusal }

func verdictOf(err error) verdict.Verdict {
	if refusal, ok := errors.AsType[Refusal](err); ok {
		return refusal.Verdict
	}
	return apierror.Verdict(err)
}

// failure is a request that has failed, and is not sent again until retryAt.
type failure struct {
	request string
	verdict verdict.Verdict
	delay   time.Duration
	retryAt time.Time
}

// Memory is what one pass over a Bundle leaves for the next. Its zero value is empty.
type Memory struct {
	failures  map[kube.Key]failure
	conflicts map[kube.Key]conflict
}

// Requests gives the requests of one pass their backoff, and knows when the next pass is due.
type Requests struct {
	clock.PassiveClock
	bundle *v1.Bundle
	onSlow func()
	// earlier are the last pass's failures. Those that this pass does not meet again are forgotten.
	earlier map[kube.Key]failure

	// mu guards what follows against resources that are handled concurrently.
	mu     sync.Mutex
	memory *Memory
	// Wake is when the next pass is due, or the zero time. Read it when the pass is over.
	Wake time.Time
}

// NewRequests starts a pass. It calls onSlow when a request takes long, as behind a webhook that hangs.
func NewRequests(b *v1.Bundle, m *Memory, c clock.PassiveClock, onSlow func()) *Requests {
	r := &Requests{PassiveClock: c, bundle: b, onSlow: onSlow, earlier: m.failures, memory: m}
	m.failures = nil
	return r
}

// Do calls send, unless the same request has failed and its backoff has not run
// out: an event on one object must not retry another. A change of the Bundle or
// the CRD makes it a new request. The error is a Refusal, unless the object has changed.
func (r *Requests) Do(ctx context.Context, t Target, what string, send func(context.Context) error) error {
	request := fmt.Sprint(what, r.bundle.Generation, t.Kind.Generation, r.bundle.Annotations[v1.AnnotationRetry])
	last := r.earlier[t.Key]
	if last.request != request {
		last = failure{request: request}
	}
	if !r.Now().Before(last.retryAt) {
		ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
		defer cancel()
		defer time.AfterFunc(slowRequest, r.onSlow).Stop()
		err := send(ctx)
		if err == nil {
			return nil
		} else if errors.Is(err, errStale) || apierror.Stale(err) {
			return errStale
		}
		last.verdict, last.delay = verdictOf(err), min(max(2*last.delay, FirstRetry), LastRetry)
		last.retryAt = r.Now().Add(last.delay)
	}

	r.WakeAt(last.retryAt)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.memory.failures == nil {
		r.memory.failures = map[kube.Key]failure{}
	}
	r.memory.failures[t.Key] = last
	return Refusal{last.verdict}
}

// WakeAt asks for another pass by then, unless that is the zero time.
func (r *Requests) WakeAt(t time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !t.IsZero() && (r.Wake.IsZero() || t.Before(r.Wake)) {
		r.Wake = t
	}
}
