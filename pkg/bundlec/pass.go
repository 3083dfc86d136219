package bundlec

import (
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/access"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/summary"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// memory is what one pass over a Bundle leaves for the next. Losing it costs
// some requests and nothing else.
type memory struct {
	uid types.UID
	// written is the server's answer to the last write of the Bundle, until the cache has it.
	written   *v1.Bundle
	writtenAt time.Time
	// draft is a status that is not stored yet. It follows from base.
	draft, base *v1.BundleStatus
	draftedAt   time.Time
	// subscribed is the generation whose objects and kinds the index holds.
	subscribed int64
	// unlabelled are objects that only a watch by name can see.
	unlabelled sets.Set[kube.Key]
	failures   map[kube.Key]failure
	conflicts  map[kube.Key]conflict // guarded by the pass's mu

	// busy says that the Bundle is not Ready as it stands. Informers read it.
	busy atomic.Bool
	// state is where sheaf_bundles counts the Bundle.
	state string
	// unreadySince is when a generation was first seen that has not been Ready yet.
	unreadySince time.Time
}

// pass is one reconcile of one Bundle.
type pass struct {
	*controller
	memory *memory
	now    time.Time
	// yield gives the pass's slot to another Bundle, once.
	yield func()

	// bundle is the Bundle as stored; status is the one being worked out.
	bundle *v1.Bundle
	status v1.BundleStatus

	// account is nil if the Bundle has none.
	account  *access.Account
	plan     *plan.Plan
	identity inventory.Identity
	kinds    map[schema.GroupVersionKind]resolved
	// markerKept is keepMarker, run once.
	markerKept func() (verdict.Verdict, error)
	// guarded counts the declared workloads, whose budgets come first in status.
	guarded int
	// unknown says that an informer that the Bundle needs has not synced.
	unknown bool
	// causes are troubles beside those that status records.
	causes []verdict.Verdict

	// mu guards what follows against resources that are handled side by side.
	mu         sync.Mutex
	unlabelled sets.Set[kube.Key]
	failures   map[kube.Key]failure
	wake       time.Time
	abandoned  []abandoned
}

func (c *controller) newPass(cached *v1.Bundle) *pass {
	name := client.ObjectKeyFromObject(cached)
	stored, _ := c.memories.Load(name)
	m, _ := stored.(*memory)
	if m == nil || m.uid != cached.UID {
		if m != nil {
			m.count("")
		}
		m = &memory{uid: cached.UID, unlabelled: sets.New[kube.Key](), conflicts: map[kube.Key]conflict{}}
		c.memories.Store(name, m)
	}

	p := &pass{controller: c, memory: m, now: c.clock.Now(), bundle: cached, unlabelled: m.unlabelled.Clone()}
	if m.written != nil {
		if order, err := resourceversion.CompareResourceVersion(m.written.ResourceVersion, cached.ResourceVersion); err == nil && order > 0 {
			p.bundle = m.written
		} else {
			m.written = nil
		}
	}
	// Another controller may have written the status since, and then the draft is void.
	if m.draft != nil && !equality.Semantic.DeepEqual(*m.base, p.bundle.Status) {
		m.draft, m.base = nil, nil
	}
	if p.status = *p.bundle.Status.DeepCopy(); m.draft != nil {
		p.status = *m.draft.DeepCopy()
	}
	m.busy.Store(!summary.IsReady(p.bundle.Status, p.bundle.Generation))
	if m.unreadySince.IsZero() && p.status.ObservedGeneration != p.bundle.Generation {
		m.unreadySince = p.now
	}
	return p
}

// wrote takes the server's answer to a write of the Bundle.
func (p *pass) wrote(b *v1.Bundle) {
	b.ManagedFields = nil
	p.bundle, p.memory.written = b, b
}

// remember ends the pass. Failures that it did not meet again are forgotten.
func (p *pass) remember() {
	p.measure()
	p.memory.failures = p.failures
	if !p.unlabelled.Equal(p.memory.unlabelled) {
		p.subscribe()
	}
}

func (c *controller) forget(name types.NamespacedName) {
	if m, ok := c.memories.LoadAndDelete(name); ok {
		m.(*memory).count("")
	}
	c.index.Set(name, nil)
	c.watches.Want(name, nil)
}

// wakeAt asks for another pass by then, unless that is the zero time.
func (p *pass) wakeAt(t time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !t.IsZero() && (p.wake.IsZero() || t.Before(p.wake)) {
		p.wake = t
	}
}
