package bundlec

import (
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/summary"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
)

// memory is what one pass over a Bundle leaves for the next. Losing it costs
// some requests and nothing else.
type memory struct {
	uid types.UID
	// writtenAt is when the status was last written.
	writtenAt time.Time
	// draft is nil unless a status waits to be written.
	draft *draft

	// subscribed is the release whose objects and kinds are in the index.
	subscribed release
	// unlabelled are the objects that only a watch by name can see.
	unlabelled sets.Set[kube.Key]
	// readable are the objects that the Bundle's service account was last allowed to read.
	readable sets.Set[kube.Key]
	// namespaceWatches replace the watches by name, where the Bundle would need too many.
	namespaceWatches sets.Set[store.Source]
	requests         execute.Memory
	results          limit.Results
	history          historyMemory
	podLooks         map[types.UID]podLook
	// repairEvents limits the events about repairs. postponed are the messages of those that wait, once they are announced.
	repairEvents *rate.Limiter
	postponed    sets.Set[string]

	// busy says that the current generation is not Ready. Informers read it.
	busy atomic.Bool
	// resources counts the Bundle's resources, as a measure of the work of a pass. Informers read it.
	resources atomic.Int32
	// notReady is the reason of a Bundle that is not Ready, or nil. A scrape reads it.
	notReady atomic.Pointer[string]
	// state is where sheaf_bundles counts the Bundle.
	state string
	// rolledBack says that sheaf_bundles_rolled_back counts it.
	rolledBack bool
	// failingSince is when a failed request became the Bundle's worst problem, if one is.
	failingSince time.Time
	// unreadySince is when a generation that has not been Ready yet was first seen.
	unreadySince time.Time
}

func (c *controller) memoryOf(b *v1.Bundle) *memory {
	name := client.ObjectKeyFromObject(b)
	if stored, ok := c.memories.Load(name); ok && stored.(*memory).uid == b.UID {
		return stored.(*memory)
	} else if ok {
		stored.(*memory).count("", false)
	}
	m := &memory{uid: b.UID}
	c.memories.Store(name, m)
	return m
}

// resume returns the status to go on from.
func (m *memory) resume(b *v1.Bundle, now time.Time) v1.BundleStatus {
	// Another controller may have written the status since, and then the draft is out of date.
	if m.draft != nil && !equality.Semantic.DeepEqual(m.draft.replaces, b.Status) {
		m.draft = nil
	}
	status := b.Status
	if m.draft != nil {
		status = m.draft.BundleStatus
	}
	m.resources.Store(int32(min(len(b.Spec.Resources), v1.MaxResources)))
	m.busy.Store(!summary.IsReady(b.Status, b.Generation))
	if m.unreadySince.IsZero() && status.ObservedGeneration != b.Generation {
		m.unreadySince = now
	}
	return *status.DeepCopy()
}
