package bundlec

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/bundle/readiness"
	"sheaf.dev/sheaf/internal/status/pods"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Pods are not watched, since that would cost memory while all is well. The pause between two looks at those of an unchanged workload grows from the first to the last.
const firstPodPause, lastPodPause = 4 * time.Second, 2 * time.Minute

// podLook is the last look at a workload's pods.
type podLook struct {
	problem *pods.Problem
	version string
	at      time.Time
	pauses  wait.Backoff
}

// podLooks are those of one pass, and of the pass before it.
type podLooks struct {
	earlier map[types.UID]podLook
	mu      sync.Mutex
	present map[types.UID]podLook
}

// namePod adds to the message of a workload that is not ready which of its pods is the cause. It looks only in the Bundle's
// namespace, since those who read the Bundle may have no rights in another.
func (l liveCluster) namePod(ctx context.Context, t execute.Target, o plan.Outcome) plan.Outcome {
	if o.Unknown || o.Live == nil || t.Key.Namespace != l.bundle.Namespace || !slices.Contains([]v1.Reason{v1.ReasonProgressing, v1.ReasonFailed, v1.ReasonTimeout}, o.Record.Reason) {
		return o
	} else if _, isWorkload := readiness.RolloutOf(o.Live); !isWorkload {
		return o
	}
	// A workload that its controller has never seen has no pods yet. The first status brings the next pass.
	if t.Key.Kind.Group == appsv1.GroupName && drift.Field("status", "observedGeneration").Get(o.Live.Object) == nil {
		return o
	}
	look, now := l.pods.earlier[o.Live.GetUID()], l.clock.Now()
	if look.version != o.Live.GetResourceVersion() {
		look.pauses = wait.Backoff{Duration: firstPodPause, Factor: 2, Cap: lastPodPause, Steps: math.MaxInt}
	}
	due := look.at.Add(look.pauses.Duration)
	if since := o.Record.UnreadySince; look.at.IsZero() && since != nil {
		due = since.Add(firstPodPause)
	}
	// The pods of a Job that has ended do not change.
	ended := t.Key.Kind.Kind == "Job" && plan.Finished(o.Live)
	if ended && look.version != o.Live.GetResourceVersion() || !ended && !now.Before(due) {
		t.Key.Kind = schema.GroupKind{Group: t.Key.Kind.String(), Kind: "Pod"} // A failure must not share the backoff of the workload.
		_ = l.requests.Do(ctx, t, "list", func(ctx context.Context) error {
			problem, err := pods.Find(ctx, l.server, o.Live)
			if err == nil {
				look.problem, look.version, look.at = problem, o.Live.GetResourceVersion(), now
				look.pauses.Step()
			}
			return err
		}) // Without the pod, the message still holds.
		due = look.at.Add(look.pauses.Duration)
	}
	if !ended && due.After(now) {
		l.requests.WakeAt(due)
	}
	l.pods.mu.Lock()
	defer l.pods.mu.Unlock()
	l.pods.present[o.Live.GetUID()] = look
	if look.problem != nil {
		v := verdict.Of(o.Record)
		v.Message = strings.TrimSuffix(v.Message, ".") + ". " + look.problem.String()
		o = o.With(v)
		o.Record.Pod = look.problem.Name
	}
	return o
}
