package bundlec

import (
	"context"
	"errors"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/disruption/pdb"
	"sheaf.dev/sheaf/pkg/store"
)

// pdbIndexes holds an index for each namespace that a pass has asked about.
type pdbIndexes struct {
	// mu is held while a namespace is listed, so that no change is missed in between.
	mu          sync.Mutex
	byNamespace map[string]pdbIndex
}

type pdbIndex struct {
	*pdb.Index
	// source is that of the PodDisruptionBudgets.
	source store.Source
}

func (l liveCluster) ObservePDBs(_ context.Context, t execute.Target, facts *plan.PDBFacts) error {
	if _, err := l.store.Get(l.whole(t), "", ""); err != nil {
		return watchFailure(t, err)
	}
	for _, src := range l.workloadSources(t) {
		if _, err := l.store.Get(src, "", ""); errors.Is(err, store.ErrUnknown) {
			return err
		}
	}
	facts.Server = pdb.Server{Version: t.Kind.Version, HasEvictionPolicy: pdb.HasEvictionPolicy(l.serverVersion)}
	l.pdbs.mu.Lock()
	defer l.pdbs.mu.Unlock()
	x, known := l.pdbs.byNamespace[t.Key.Namespace]
	if !known {
		x = pdbIndex{pdb.NewIndex(), l.whole(t)}
		for _, src := range append(l.workloadSources(t), x.source) {
			objects, _ := l.store.List(src, t.Key.Namespace) // A source that fails is skipped, and its recovery drops the index.
			x.Add(objects...)
		}
		l.pdbs.keep(t.Key.Namespace, x)
	}
	facts.Observe(x.Index)
	return nil
}

// workloadSources are the sources of the managed workloads beside a PodDisruptionBudget, which can select the pods of any of them.
func (c *controller) workloadSources(budget execute.Target) (sources []store.Source) {
	for _, kind := range pdb.Workloads {
		src := c.labelled(budget)
		src.Kind = kind
		sources = append(sources, src)
	}
	return sources
}

// pdbChanged reads the PodDisruptionBudget from the store, since Sheaf's own writes and their events come in any order.
func (c *controller) pdbChanged(key store.Key) {
	c.updatePDBIndex(key, func(x pdbIndex) *unstructured.Unstructured {
		budget, _ := c.store.Get(x.source, key.Namespace, key.Name) // The recovery of a source drops the index.
		return budget
	})
}

// updatePDBIndex stores an object, and requeues the Bundles of the workloads that its change can concern.
func (c *controller) updatePDBIndex(key store.Key, read func(pdbIndex) *unstructured.Unstructured) {
	c.pdbs.mu.Lock()
	defer c.pdbs.mu.Unlock()
	x, known := c.pdbs.byNamespace[key.Namespace]
	switch {
	case key.Name == "":
		c.pdbs.byNamespace = nil // Every Bundle with a workload is requeued anyway.
	case known:
		for _, workload := range x.Update(pdb.ID{Kind: key.Kind, Name: key.Name}, read(x)) {
			c.requeue(0, c.index.ForObject(store.Key{Kind: workload.Kind, Namespace: key.Namespace, Name: workload.Name}))
		}
		c.pdbs.keep(key.Namespace, x)
	}
}

// keep stores an index unless it is empty. The first workload's own event brings the pass that builds it again.
func (p *pdbIndexes) keep(namespace string, x pdbIndex) {
	if p.byNamespace == nil {
		p.byNamespace = map[string]pdbIndex{}
	}
	p.byNamespace[namespace] = x
	if x.IsEmpty() {
		delete(p.byNamespace, namespace)
	}
}
