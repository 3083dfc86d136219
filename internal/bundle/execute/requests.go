package execute

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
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

	// retrySpacing, times the number of a Bundle's failing requests, is the least time between its passes that retry them.
	retrySpacing = 100 * time.Millisecond
	// mostRetries is how many failed requests of one Bundle a pass retries. When hundreds of requests fail, they usually have one cause.
	mostRetries = 32
	slowRequest = time.Second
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
	// verdict is shared, because a webhook gives many objects the same long answer.
	verdict unique.Handle[verdict.Verdict]
	backoff wait.Backoff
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
	// due are those of them that this pass retries.
	due sets.Set[kube.Key]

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
	due := slices.DeleteFunc(slices.Collect(maps.Keys(r.earlier)), func(key kube.Key) bool { return r.earlier[key].retryAt.After(r.Now()) })
	slices.SortFunc(due, func(a, b kube.Key) int { return r.earlier[a].retryAt.Compare(r.earlier[b].retryAt) })
	r.due = sets.New(due[:min(len(due), mostRetries)]...)
	return r
}

// FailsWidely reports whether more requests failed in the last pass than one pass retries.
func (r *Requests) FailsWidely() bool { return len(r.earlier) > mostRetries }

// Do calls send, unless the same request has failed and its backoff has not ended: an event on one object must not retry
// another. A change of the Bundle or the CRD makes it a new request. The error is a Refusal, or wraps errStale after a conflict.
func (r *Requests) Do(ctx context.Context, t Target, what string, send func(context.Context) error) error {
	request := fmt.Sprint(what, r.bundle.Generation, t.Kind.Generation, r.bundle.Annotations[v1.AnnotationRetry], r.bundle.Status.RolledBackTo)
	last := r.earlier[t.Key]
	retry := last.request == request
	if retry && !r.due.Has(t.Key) {
		return r.remember(t, last)
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	defer time.AfterFunc(slowRequest, r.onSlow).Stop()
	switch err := send(ctx); {
	case err == nil:
		if retry && r.FailsWidely() {
			r.WakeAt(r.Now()) // The cause may be gone for the other requests too.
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

// unlessChanged returns an error only if result is a conflict, and the object is the same before and after the
// request. Such a conflict is a refusal, as from a webhook, so the request gets a backoff.
func (r *Requests) unlessChanged(t Target, result error, before, after *unstructured.Unstructured) error {
	stale, conflicted := errors.AsType[staleError](result)
	if !conflicted || (before == nil) != (after == nil) || before != nil && before.GetResourceVersion() != after.GetResourceVersion() {
		return nil
	}
	return r.backOff(t, stale.request, verdictOf(stale.cause))
}

// backOff doubles the delay of a request that has failed.
func (r *Requests) backOff(t Target, request string, why verdict.Verdict) error {
	f := r.earlier[t.Key]
	if f.request != request {
		f = failure{request: request, backoff: doubling(FirstRetry, LastRetry)}
	}
	delay := f.backoff.Step()
	if why.Reason == v1.ReasonInUse && !inventory.DeletesContents(t.Key.Kind) {
		delay = min(delay, plan.UnwatchedRecheck)
	}
	f.verdict, f.retryAt = unique.Make(why), r.Now().Add(delay)
	return r.remember(t, f)
}

func doubling(first, last time.Duration) wait.Backoff {
	return wait.Backoff{Duration: first, Factor: 2, Cap: last, Steps: math.MaxInt}
}

func (r *Requests) remember(t Target, f failure) error {
	spacing := min(time.Duration(len(r.earlier))*retrySpacing, LastRetry)
	r.WakeAt(r.Now().Add(max(f.retryAt.Sub(r.Now()), spacing)))
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.memory.failures == nil {
		r.memory.failures = map[kube.Key]failure{}
	}
	r.memory.failures[t.Key] = f
	return Refusal{f.verdict.Value()}
}

// WakeAt asks for another pass by then, unless that is the zero time.
func (r *Requests) WakeAt(t time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !t.IsZero() && (r.Wake.IsZero() || t.Before(r.Wake)) {
		r.Wake = t
	}
}
