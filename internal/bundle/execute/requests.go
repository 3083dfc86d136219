package execute

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/clock"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/kube/apierror"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	// RequestTimeout is just over the longest time that a webhook may take.
	RequestTimeout = 35 * time.Second
	// FirstRetry is the shortest backoff of a request that fails.
	FirstRetry = 200 * time.Millisecond
	// LastRetry is the longest.
	LastRetry = time.Minute

	// retrySpacing, times the number of a Bundle's failing requests, is their shortest backoff.
	retrySpacing = 100 * time.Millisecond
	// manyFailures is how many retries of one Bundle a pass sends, on average, at most.
	manyFailures = 32
	slowRequest  = time.Second
)

// errStale means that the cluster no longer holds what a decision was based on.
var errStale = errors.New("the object keeps changing")

// ErrOutdated is the error of a write that was not sent, because the Bundle has changed since the pass began.
var ErrOutdated = errors.New("the Bundle has just changed")

// staleError is the errStale of one request, with the server's answer.
type staleError struct {
	request string
	cause   error
}

func (staleError) Error() string { return errStale.Error() }
func (staleError) Unwrap() error { return errStale }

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
	// recovering says that one of many failed requests has succeeded.
	recovering bool
}

// Requests gives the requests of one pass their backoff, and knows when the next pass is due.
type Requests struct {
	clock.PassiveClock
	bundle *v1.Bundle
	onSlow func()
	// earlier are the last pass's failures. Those that this pass does not meet again are forgotten.
	earlier    map[kube.Key]failure
	recovering bool
	turn       sync.Mutex

	// mu guards what follows against resources that are handled concurrently.
	mu     sync.Mutex
	memory *Memory
	// Wake is when the next pass is due, or the zero time. Read it when the pass is over.
	Wake time.Time
}

// NewRequests starts a pass. It calls onSlow when a request takes long, as behind a webhook that hangs.
func NewRequests(b *v1.Bundle, m *Memory, c clock.PassiveClock, onSlow func()) *Requests {
	r := &Requests{PassiveClock: c, bundle: b, onSlow: onSlow, earlier: m.failures, recovering: m.recovering, memory: m}
	m.failures, m.recovering = nil, false
	return r
}

// Do calls send, unless the same request has failed and its backoff has not run
// out: an event on one object must not retry another. A change of the Bundle or
// the CRD makes it a new request. The error is a Refusal, unless it is a conflict.
func (r *Requests) Do(ctx context.Context, t Target, what string, send func(context.Context) error) error {
	request := fmt.Sprint(what, r.bundle.Generation, t.Kind.Generation, r.bundle.Annotations[v1.AnnotationRetry], r.bundle.Status.RolledBackTo)
	last := r.earlier[t.Key]
	retry := last.request == request
	switch {
	case retry && !r.recovering && r.Now().Before(last.retryAt):
		return r.remember(t, last)
	case retry && !r.sampled():
		return r.backOff(t, request, last.verdict)
	}
	defer r.awaitTurn()()
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	defer time.AfterFunc(slowRequest, r.onSlow).Stop()
	switch err := send(ctx); {
	case err == nil:
		if retry {
			r.recovered()
		}
		return nil
	case errors.Is(err, errStale) || apierror.Stale(err):
		return staleError{request, err}
	case errors.Is(err, ErrOutdated):
		return Refusal{verdict.Progressing("%v", ErrOutdated)}
	default:
		return r.backOff(t, request, verdictOf(err))
	}
}

// sampled picks the retries to send. When hundreds of requests fail, they mostly do for one cause, so a sample shows whether it has passed.
func (r *Requests) sampled() bool { return r.recovering || rand.N(len(r.earlier)) < manyFailures }

// recovered makes every failed request due in the next pass.
func (r *Requests) recovered() {
	if len(r.earlier) > manyFailures && !r.recovering {
		r.WakeAt(r.Now())
		r.mu.Lock()
		defer r.mu.Unlock()
		r.memory.recovering = true
	}
}

// awaitTurn makes a Bundle with many failures send one request at a time. A slow request does not hold up the next.
func (r *Requests) awaitTurn() (done func()) {
	if r.failing() <= manyFailures {
		return func() {}
	}
	r.turn.Lock()
	unlock := sync.OnceFunc(r.turn.Unlock)
	timer := time.AfterFunc(slowRequest, unlock)
	return func() {
		timer.Stop()
		unlock()
	}
}

// failing returns how many of the Bundle's requests are known to fail.
func (r *Requests) failing() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.recovering {
		return len(r.memory.failures)
	}
	return max(len(r.earlier), len(r.memory.failures))
}

// unlessChanged takes the result of a request, and the object as it was before and after. A conflict
// on an object that has not changed is a refusal, as from a webhook, and gets a backoff. Otherwise the result is nil.
func (r *Requests) unlessChanged(t Target, result error, before, after *unstructured.Unstructured) error {
	stale, conflicted := errors.AsType[staleError](result)
	if !conflicted || (before == nil) != (after == nil) || before != nil && before.GetResourceVersion() != after.GetResourceVersion() {
		return nil
	}
	return r.backOff(t, stale.request, verdictOf(stale.cause))
}

// backOff doubles the delay of a request that has failed.
func (r *Requests) backOff(t Target, request string, why verdict.Verdict) error {
	delay, longest := FirstRetry, LastRetry
	if last := r.earlier[t.Key]; last.request == request {
		delay = 2 * last.delay
	}
	if why.Reason == v1.ReasonInUse && !inventory.DeletesContents(t.Key.Kind) {
		longest = plan.UnwatchedRecheck
	}
	failing := r.failing()
	for delay < time.Duration(failing)*retrySpacing {
		delay *= 2
	}
	delay = min(delay, longest)
	// Retries fall on a grid, so that one pass serves many. Each Bundle has its own grid.
	origin := r.bundle.CreationTimestamp.Time
	retryAt := origin.Add(r.Now().Add(delay).Sub(origin).Truncate(delay / 2))
	if failing <= 1 {
		retryAt = r.Now().Add(delay)
	}
	return r.remember(t, failure{request, why, delay, retryAt})
}

func (r *Requests) remember(t Target, f failure) error {
	r.WakeAt(f.retryAt)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.memory.failures == nil {
		r.memory.failures = map[kube.Key]failure{}
	}
	r.memory.failures[t.Key] = f
	return Refusal{f.verdict}
}

// WakeAt asks for another pass by then, unless that is the zero time.
func (r *Requests) WakeAt(t time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !t.IsZero() && (r.Wake.IsZero() || t.Before(r.Wake)) {
		r.Wake = t
	}
}
