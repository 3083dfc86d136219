package bundlec

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/kube/apierror"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	requestTimeout = 35 * time.Second // just over the longest that a webhook may take
	slowRequest    = time.Second
	firstRetry     = 200 * time.Millisecond
	lastRetry      = time.Minute
	// attempts is how often one pass tries an object that keeps changing under it.
	attempts = 5
)

// noWarnings spares the server a second, strict reading of each write, whose
// warnings nobody would see. An apply with an unknown field fails all the same.
const noWarnings = metav1.FieldValidationIgnore

// errStale means that the cluster no longer holds what a decision was based on.
var errStale = errors.New("the object keeps changing")

// errDeleted is errStale after Sheaf's own delete.
var errDeleted = fmt.Errorf("%w", errStale)

// refused is a verdict that ends a request, to be tried again like a failure.
type refused struct{ verdict.Verdict }

func (r refused) Error() string { return r.Message }

// failure is a request that was refused, and is not made again until retryAt.
type failure struct {
	request string
	verdict verdict.Verdict
	delay   time.Duration
	retryAt time.Time
}

// persist calls act with the object as last seen, which may be nil, and again
// with a fresh one each time that act returns errStale.
func (p *pass) persist(ctx context.Context, t target, live *unstructured.Unstructured, act func(*unstructured.Unstructured) (verdict.Verdict, error)) verdict.Verdict {
	for range attempts {
		v, err := act(live)
		if err == nil {
			return v
		}
		if live, v = p.fetch(ctx, t); !v.IsZero() {
			return v
		}
	}
	p.wakeAt(p.clock.Now().Add(time.Second))
	return apierror.Verdict(errStale)
}

// fetch reads an object from the server. It is nil if it is absent or the verdict is set.
func (p *pass) fetch(ctx context.Context, t target) (live *unstructured.Unstructured, v verdict.Verdict) {
	v, _ = p.request(ctx, t, "get", func(ctx context.Context, objects dynamic.ResourceInterface) (err error) {
		if live, err = objects.Get(ctx, t.key.Name, metav1.GetOptions{}); err != nil {
			live = nil
		}
		if apierror.Absent(err) {
			return nil
		}
		return err
	})
	return live, v
}

// confirmCurrent asks the server whether the Bundle still is as the pass sees
// it. The cache may show an orphaned object before it shows the deletion, or
// miss that a pruned resource has been put back.
func (p *pass) confirmCurrent(ctx context.Context) error {
	var b metav1.PartialObjectMetadata
	b.SetGroupVersionKind(v1.BundleKind)
	if err := p.server.Get(ctx, client.ObjectKeyFromObject(p.bundle), &b); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading the Bundle: %w", err)
	}
	if b.UID != p.bundle.UID || b.Generation != p.bundle.Generation || b.DeletionTimestamp != nil {
		return errors.New("the Bundle has just changed")
	}
	return nil
}

// request runs send, unless the same request failed and its backoff has not run
// out: an event on one object must not retry another. A change of the Bundle or
// the CRD makes it a new request. The only error is errStale, or errDeleted, which wraps it.
func (p *pass) request(ctx context.Context, t target, what string, send func(context.Context, dynamic.ResourceInterface) error) (verdict.Verdict, error) {
	request := fmt.Sprint(what, p.bundle.Generation, t.kind.Generation, p.bundle.Annotations[v1.AnnotationRetry])
	last := p.memory.failures[t.key]
	if last.request != request {
		last = failure{request: request}
	}
	if !p.clock.Now().Before(last.retryAt) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		// A webhook that hangs must not take the workers from other Bundles.
		defer time.AfterFunc(slowRequest, p.yield).Stop()
		switch err := send(ctx, p.clientFor(t)); {
		case err == nil:
			return verdict.Verdict{}, nil
		case errors.Is(err, errStale):
			return verdict.Verdict{}, err
		case apierror.Stale(err):
			return verdict.Verdict{}, errStale
		default:
			last.verdict = apierror.Verdict(err)
			if own, ok := errors.AsType[refused](err); ok {
				last.verdict = own.Verdict
			}
			last.delay = min(max(2*last.delay, firstRetry), lastRetry)
			last.retryAt = p.clock.Now().Add(last.delay)
		}
	}

	p.wakeAt(last.retryAt)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failures == nil {
		p.failures = map[kube.Key]failure{}
	}
	p.failures[t.key] = last
	return last.verdict, nil
}
