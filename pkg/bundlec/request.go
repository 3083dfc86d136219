package bundlec

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"sheaf.dev/sheaf/internal/drift"
	"sheaf.dev/sheaf/internal/inventory"
	"sheaf.dev/sheaf/internal/plan"
	"sheaf.dev/sheaf/internal/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
)

const (
	requestTimeout = 35 * time.Second // just over the longest that a webhook may take
	firstRetry     = 200 * time.Millisecond
	lastRetry      = time.Minute
	// attempts is how often one pass tries an object that keeps changing under it.
	attempts = 5
)

// errStale means that the cluster no longer holds what a decision was based on.
var errStale = errors.New("the object keeps changing")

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
	return refusal(errStale)
}

// fetch reads an object from the server. It is nil if it is absent or the verdict is set.
func (p *pass) fetch(ctx context.Context, t target) (live *unstructured.Unstructured, v verdict.Verdict) {
	v, _ = p.request(ctx, t, "get", func(ctx context.Context, objects dynamic.ResourceInterface) (err error) {
		if live, err = objects.Get(ctx, t.key.Name, metav1.GetOptions{}); err != nil {
			live = nil
		}
		return client.IgnoreNotFound(err)
	})
	return live, v
}

// apply sends a write. It returns the server's answer, or a verdict, or errStale.
func (p *pass) apply(ctx context.Context, t target, live *unstructured.Unstructured, w *plan.Write) (answer *unstructured.Unstructured, v verdict.Verdict, err error) {
	v, err = p.request(ctx, t, "apply "+w.Marks.Digest, func(ctx context.Context, objects dynamic.ResourceInterface) (err error) {
		if live != nil && !inventory.Tied(p.bundle, live) && inventory.Tied(p.bundle, w.Object) {
			if err := p.confirmAlive(ctx); err != nil {
				return err
			}
		}
		answer, err = objects.Apply(ctx, t.key.Name, w.Object, metav1.ApplyOptions{FieldManager: v1.FieldManager, Force: true})
		if live == nil && err != nil && strings.Contains(err.Error(), "resourceVersion should not be set on objects to be created") {
			// So says an old server of a Service, once it has found it absent. Without
			// force, one that has appeared since keeps its fields.
			plain := w.Object.DeepCopy()
			plain.SetResourceVersion("")
			answer, err = objects.Apply(ctx, t.key.Name, plain, metav1.ApplyOptions{FieldManager: v1.FieldManager})
		}
		return err
	})
	if err != nil || !v.IsZero() {
		return nil, v, err
	}
	log.FromContext(ctx).Info("Applied", "action", w.Action, "kind", t.kind.Kind, "object", t.key.Name)

	drift.Trim(answer)
	p.store.Assume(t.named(), answer)
	p.store.Assume(p.whole(t), answer)
	if inventory.BundleUID(answer) != "" {
		p.store.Assume(p.labelled(t), answer)
	}
	return answer, v, nil
}

// confirmAlive asks the server whether the Bundle is being deleted. An object
// that has lost its owner reference may have been orphaned, and the cache may
// show that before it shows the deletion.
func (p *pass) confirmAlive(ctx context.Context) error {
	var b v1.Bundle
	if err := p.server.Get(ctx, client.ObjectKeyFromObject(p.bundle), &b); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading the Bundle: %w", err)
	}
	if b.UID != p.bundle.UID || b.DeletionTimestamp != nil {
		return errors.New("the Bundle is being deleted")
	}
	return nil
}

// request runs send, unless the same request failed and its backoff has not run
// out: an event on one object must not retry another. A change of the Bundle or
// the CRD makes it a new request. The only error is errStale.
func (p *pass) request(ctx context.Context, t target, what string, send func(context.Context, dynamic.ResourceInterface) error) (verdict.Verdict, error) {
	request := fmt.Sprint(what, p.bundle.Generation, t.kind.Generation)
	last := p.memory.failures[t.key]
	if last.request != request {
		last = failure{request: request}
	}
	if !p.clock.Now().Before(last.retryAt) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		switch err := send(ctx, p.objects.Resource(t.kind.GroupVersionResource()).Namespace(t.key.Namespace)); {
		case err == nil:
			return verdict.Verdict{}, nil
		case isStale(err):
			return verdict.Verdict{}, errStale
		default:
			last.verdict, last.delay = refusal(err), min(max(2*last.delay, firstRetry), lastRetry)
			last.retryAt = p.clock.Now().Add(last.delay)
		}
	}

	p.wakeAt(last.retryAt)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failures == nil {
		p.failures = map[store.Key]failure{}
	}
	p.failures[t.key] = last
	return last.verdict, nil
}

// isStale recognises a failed precondition. That of a UID is reported as an invalid field.
func isStale(err error) bool {
	cause, invalid := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid)
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || invalid && cause.Field == "metadata.uid"
}

// refusal tells a user's fault from a passing one.
func refusal(err error) verdict.Verdict {
	switch {
	case apierrors.IsForbidden(err):
		return verdict.Error(v1.ReasonForbidden, "%v", err)
	// The server answers 500 to an apply with an unknown field, or a value of the wrong type.
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsRequestEntityTooLargeError(err),
		strings.Contains(err.Error(), "failed to create typed patch object"),
		strings.Contains(err.Error(), "failed to convert new object"),
		strings.Contains(err.Error(), "unable to convert unstructured object"):
		return verdict.Error(v1.ReasonInvalid, "the server refused it: %v", err)
	}
	return verdict.Error(v1.ReasonRequestFailed, "%v; trying again", err)
}
