package bundlec

import (
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/status/summary"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// objectVersion is one state of one object. Its zero value stands for any other cause of a pass.
type objectVersion struct {
	uid             types.UID
	resourceVersion string
}

func versionOf(obj metav1.Object) objectVersion {
	return objectVersion{obj.GetUID(), obj.GetResourceVersion()}
}

// echoes spares a new Bundle the pass that only the events of its own writes would cause, once it has settled.
// An event can arrive before or after the response to its write. A Bundle without an entry always gets its pass.
type echoes struct {
	mu       sync.Mutex
	byBundle map[types.NamespacedName]*ownWrites
}

type ownWrites struct {
	// written are the writes of the last pass, and heard are the events that arrived while it ran.
	written, heard sets.Set[objectVersion]
	settled        bool
}

// begin reports whether a pass is needed. Call it before the pass reads any cache.
func (e *echoes) begin(name types.NamespacedName) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if last := e.byBundle[name]; last != nil && last.settled {
		return false
	}
	e.byBundle[name] = &ownWrites{written: sets.New[objectVersion](), heard: sets.New[objectVersion]()}
	return true
}

// expect notes a write of the running pass whose event needs no further pass.
func (e *echoes) expect(name types.NamespacedName, write objectVersion) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if own := e.byBundle[name]; own != nil {
		own.written.Insert(write)
	}
}

// hear notes why a Bundle is about to be queued.
func (e *echoes) hear(name types.NamespacedName, event objectVersion) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch own := e.byBundle[name]; {
	case own == nil:
	case !own.settled && event != objectVersion{}:
		own.heard.Insert(event)
	case own.written.Has(event):
		own.strike(event)
	default:
		delete(e.byBundle, name)
	}
}

// end closes a pass. Unless it has settled the Bundle, and has heard only its own writes, the next event brings another.
func (e *echoes) end(name types.NamespacedName, settled bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	own := e.byBundle[name]
	if own == nil || !settled || !own.written.IsSuperset(own.heard) {
		delete(e.byBundle, name)
		return
	}
	own.strike(own.heard.UnsortedList()...)
	own.heard, own.settled = nil, true
}

// strike removes the writes whose events have arrived. An empty set is dropped, since it would keep its memory.
func (w *ownWrites) strike(events ...objectVersion) {
	if w.written.Delete(events...).Len() == 0 {
		w.written = nil
	}
}

// hasSettled reports whether a pass that began with a status has left nothing for the next one to do. That is certain only if it has
// created every object itself, and they are Ready. For an object that existed, some steps wait until the status is stored, as a Job's TTL does.
func (p *pass) hasSettled(before v1.BundleStatus) bool {
	b := p.status.bundle
	existed := func(r v1.ResourceStatus) bool { return r.UID != "" }
	notCreated := func(r v1.ResourceStatus) bool {
		_, created := p.created.Load(r.UID)
		return !created && !r.External
	}
	return summary.IsReady(b.Status, b.Generation) && b.DeletionTimestamp == nil && !p.executor.Unknown && p.executor.Requests.Wake.IsZero() &&
		len(before.Pruning)+len(before.Retained) == 0 && !inventory.HasObject(before, existed) && !inventory.HasObject(b.Status, notCreated)
}
