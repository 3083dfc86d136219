package drain

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"sheaf.dev/sheaf/internal/disruption/surge"
)

const (
	// answerTimeout is how long the worker waits for an answer before it goes on with other pods.
	answerTimeout = 2 * time.Second
	// requestLifetime is longer than any request takes.
	requestLifetime = 2 * time.Minute
)

// errNoAnswer is the result of a request that is still in flight.
var errNoAnswer = errors.New("the API server has not answered yet, as when an admission webhook on evictions or deletions hangs")

// request is an eviction or a forced action. It runs in its own goroutine, so that a request that hangs does not delay the status.
type request struct {
	deployment types.NamespacedName
	started    time.Time
	// err is set before done is closed.
	err  error
	done chan struct{}
}

func (r *request) inFlight() bool {
	select {
	case <-r.done:
		return false
	default:
		return true
	}
}

// awaitsAnswer reports whether a request is in flight for the pod, or for another pod of
// its Deployment. No decision may assume that such a pod stays.
func (p *pass) awaitsAnswer(pod *corev1.Pod) bool {
	deployment := surge.DeploymentOf(pod)
	for uid, r := range p.requests {
		if (uid == pod.UID || deployment.Name != "" && r.deployment == deployment) && r.inFlight() {
			return true
		}
	}
	return false
}

// send applies a decision's strategy to a pod. If the worker stopped waiting for an earlier request for it, send returns that request's result instead.
func (p *pass) send(d decision, pod *corev1.Pod) error {
	r, s := p.requests[pod.UID], d.strategy
	if r == nil {
		r = &request{deployment: surge.DeploymentOf(pod), started: p.now, done: make(chan struct{})}
		drain := p.drain.DeepCopy()
		go func() {
			ctx, cancel := context.WithTimeout(p.lifetime, requestLifetime/2)
			defer cancel()
			r.err = s.act(p.actor, ctx, pod)
			switch {
			case r.err == nil:
				actions.WithLabelValues(s.name, "success").Inc()
				if d.action == actionForce {
					// The pod gets the event too, because many events on one object are merged and then dropped.
					message := fmt.Sprintf("%s of pod %s/%s on node %s, forced by NodeDrain %s", s.name, pod.Namespace, pod.Name, pod.Spec.NodeName, drain.Name)
					p.recorder.Event(pod, corev1.EventTypeWarning, s.name, message)
					p.recorder.Event(drain, corev1.EventTypeWarning, s.name, message)
				}
			case !podGone(r.err):
				actions.WithLabelValues(s.name, "refused").Inc()
			}
			close(r.done)
		}()
	}
	wait := answerTimeout
	if slices.ContainsFunc(slices.Collect(maps.Values(p.requests)), (*request).inFlight) {
		wait /= 20
	}
	select {
	case <-r.done:
		delete(p.requests, pod.UID)
		return r.err
	case <-time.After(wait):
		p.requests[pod.UID] = r
		return errNoAnswer
	}
}

func (p *pass) forgetOldRequests() {
	maps.DeleteFunc(p.requests, func(_ types.UID, r *request) bool {
		return !r.inFlight() && (r.err == nil || p.now.Sub(r.started) > requestLifetime)
	})
}
