package e2e

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"sheaf.dev/sheaf/internal/testcluster"
	. "sheaf.dev/sheaf/test/kit"
)

// outageWatcher counts the times that a workload's last ready pod went. It reads
// one watch, which has every change in order, so no gap is too short for it.
type outageWatcher struct {
	p *pool

	// mu guards the rest against the goroutine that reads the watch.
	mu      sync.Mutex
	ready   map[string]sets.Set[types.UID] // by the label app
	outages map[string]int
	marks   sets.Set[string]
	// seen are all the pods that there have been.
	seen sets.Set[types.UID]
}

func (p *pool) watchOutages() *outageWatcher {
	p.T.Helper()
	stream, err := p.Client.CoreV1().Pods(p.NS).Watch(p.Ctx, metav1.ListOptions{})
	require.NoError(p.T, err)
	o := &outageWatcher{p: p, ready: map[string]sets.Set[types.UID]{}, outages: map[string]int{}, marks: sets.New[string](), seen: sets.New[types.UID]()}
	var reader sync.WaitGroup
	reader.Go(func() {
		for event := range stream.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok {
				o.see(pod, event.Type == watch.Deleted)
			}
		}
	})
	p.T.Cleanup(func() { stream.Stop(); reader.Wait() })
	o.take()
	return o
}

func (o *outageWatcher) see(pod *corev1.Pod, gone bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	name := pod.Labels["app"]
	if name != "" {
		o.seen.Insert(pod.UID)
	}
	if o.ready[name] == nil {
		o.ready[name] = sets.New[types.UID]()
	}
	isReady := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }
	switch ready := o.ready[name]; {
	case name == "":
		o.marks.Insert(pod.Name)
	case !gone && pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, isReady):
		ready.Insert(pod.UID)
	case ready.Has(pod.UID) && ready.Delete(pod.UID).Len() == 0:
		o.outages[name]++
	}
}

// pods counts the pods that there have been, as of the last take.
func (o *outageWatcher) pods() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.seen)
}

var outageMarks atomic.Int32

// take returns the outages since the last call, by workload. A pod that is never
// scheduled marks the present, so a watch that lags or has ended cannot pass.
func (o *outageWatcher) take() map[string]int {
	o.p.T.Helper()
	mark := fmt.Sprintf("mark-%d", outageMarks.Add(1))
	o.p.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: ` + mark + `}, spec: {schedulerName: none, ` + PodSpec + `}}`)
	o.p.Eventually(func(c *assert.CollectT) {
		o.mu.Lock()
		defer o.mu.Unlock()
		assert.True(c, o.marks.Has(mark), "the watch has not caught up")
	})
	o.mu.Lock()
	defer o.mu.Unlock()
	defer clear(o.outages)
	return maps.Clone(o.outages)
}

// startDelay is the least time that a slow pod takes to turn ready.
const startDelay = 250 * time.Millisecond

// startSlowly lets the pool's pods of fate PodPending start, after startDelay and
// while the result is false. Pods that are ready at once would hide an early eviction.
func (p *pool) startSlowly() (paused *atomic.Bool) {
	paused = new(atomic.Bool)
	pods := p.Client.CoreV1().Pods(p.NS)
	release := fmt.Appendf(nil, `{"metadata":{"labels":{%q:null}}}`, testcluster.PodLabel)
	var due []corev1.Pod
	var starter sync.WaitGroup
	starter.Go(func() {
		wait.UntilWithContext(p.T.Context(), func(ctx context.Context) {
			for _, pod := range due {
				if !paused.Load() {
					_, _ = pods.Patch(ctx, pod.Name, types.MergePatchType, release, metav1.PatchOptions{}) // It is gone, or is listed again.
				}
			}
			if list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: testcluster.PodLabel}); err == nil {
				due = list.Items
			}
		}, startDelay)
	})
	p.T.Cleanup(starter.Wait)
	return paused
}
