package limit

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/fair"
)

const (
	// Cost bounds all evaluations of one pass, in the units of CEL in Kubernetes. That is about a second.
	Cost = 2_500_000
	// An evaluation that runs for costlyTime uses up the whole Cost. That stops one whose cost CEL underestimates.
	costlyTime = 10 * time.Second
	// An evaluation that takes longer than quickOne, or comes after quickAll in its pass, waits for the slow lane.
	quickOne, quickAll = 5 * time.Millisecond, 50 * time.Millisecond
	// A result is cached if its cost is above worthRemembering and its size is below largestRemembered.
	worthRemembering, largestRemembered = 200, 4 << 10
)

var errCost = Errorf("the Bundle's expressions and paths together cost more than the limit of %d, about a second; loop over less, or split the Bundle", Cost)

// Evaluation runs an expression or a path. It stops soon after ctx ends, and returns its cost.
type Evaluation func(ctx context.Context) (value any, cost uint64, err error)

// Results are the costly evaluations of a pass, for the next pass to use. The zero value is empty.
type Results map[input]result

// input is an expression and one version of an object.
type input struct{ source, uid, version string }

type result struct {
	value any
	cost  uint64
	err   error
}

// Lane lets one costly evaluation run at a time, so that all of them together take one core at most.
type Lane struct {
	Shares *fair.Shares
	// Namespace is charged for the time.
	Namespace string
}

// Meter counts the evaluations of one pass against Cost. It is safe for concurrent use. A nil Meter counts nothing.
type Meter struct {
	ctx     context.Context
	lane    Lane
	onWait  func()
	earlier Results

	// mu is held during an evaluation, so that concurrent ones cannot all start within the limit.
	mu    sync.Mutex
	spent uint64
	quick time.Duration
	// Results is for the next Meter. Read it when the pass is over.
	Results Results
}

// NewMeter starts a pass. Evaluations end with ctx. It calls onWait before it waits for the lane.
func NewMeter(ctx context.Context, lane Lane, earlier Results, onWait func()) *Meter {
	return &Meter{ctx: ctx, lane: lane, earlier: earlier, onWait: onWait}
}

// Alone returns a Meter that shares its lane with nobody.
func Alone(ctx context.Context) *Meter {
	return NewMeter(ctx, Lane{Shares: fair.NewShares(1)}, nil, func() {})
}

// Run evaluates source on an object, unless the result for that version of the object is cached. A cached result
// is charged its original cost, so that the verdict does not depend on the cache.
func (m *Meter) Run(source string, obj map[string]any, evaluate Evaluation) (any, error) {
	if m == nil {
		value, _, err := evaluate(context.Background())
		return value, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.spent > Cost {
		return nil, errCost
	}
	meta := unstructured.Unstructured{Object: obj}
	in := input{source, string(meta.GetUID()), meta.GetResourceVersion()}
	r, known := m.Results[in]
	if !known {
		r, known = m.earlier[in]
	}
	if !known {
		r = m.evaluate(evaluate)
	}
	if m.ctx.Err() != nil {
		return nil, errors.New("its evaluation was cancelled, because its Bundle or instance has changed")
	}
	m.spent += r.cost
	if in.version != "" && r.cost > worthRemembering && Size(r.value) < largestRemembered {
		if m.Results == nil {
			m.Results = Results{}
		}
		m.Results[in] = r
	}
	return r.value, r.err
}

// evaluate runs an evaluation with a short timeout, and runs it again in the lane if that is not enough. The
// short timeout decides only where the evaluation runs, and never its result.
func (m *Meter) evaluate(evaluate Evaluation) (r result) {
	within := func(timeout time.Duration) (elapsed time.Duration, finished bool) {
		ctx, cancel := context.WithTimeout(m.ctx, timeout)
		defer cancel()
		start := time.Now()
		r.value, r.cost, r.err = evaluate(ctx)
		return time.Since(start), r.err == nil || ctx.Err() == nil
	}
	if m.quick < quickAll {
		elapsed, finished := within(quickOne)
		m.quick += elapsed
		if finished {
			return r
		}
	}
	m.onWait()
	leave, err := m.lane.Shares.Compute(m.ctx, m.lane.Namespace)
	defer leave()
	if err != nil {
		return r
	}
	elapsed, finished := within(costlyTime)
	if !finished {
		return result{cost: Cost + 1, err: errCost}
	}
	r.cost = max(r.cost, uint64(Cost*elapsed/costlyTime))
	return r
}
