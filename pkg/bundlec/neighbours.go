package bundlec

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sheaf.dev/sheaf/internal/disruption/pdb"
	"sheaf.dev/sheaf/pkg/store"
)

// neighbours knows the pod labels of the managed workloads in each namespace that
// has been asked about. One workload's budget can catch another's pods, and
// decoding them all in each pass would cost too much.
type neighbours struct {
	// mu is held while a namespace is listed, so that no change slips in between.
	mu     sync.Mutex
	places map[store.Key]map[string]map[string]string // by kind and namespace, then by name
}

// in returns the pod labels of a source's workloads in a namespace. Its errors are the store's.
func (n *neighbours) in(s *store.Store, src store.Source, namespace string) ([]map[string]string, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, err := s.Get(src, "", ""); err != nil {
		return nil, err
	}
	place := store.Key{Kind: src.Kind.GroupKind(), Namespace: namespace}
	if n.places[place] == nil {
		workloads, err := s.List(src, namespace)
		if err != nil || len(workloads) == 0 {
			return nil, err
		}
		n.places[place] = map[string]map[string]string{}
		for _, w := range workloads {
			n.places[place][w.GetName()] = pdb.PodLabels(w)
		}
	}
	return slices.Collect(maps.Values(n.places[place])), nil
}

// follow takes in a change of a workload, and reports whether the pods' labels may differ now.
func (n *neighbours) follow(change store.Change) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	place := change.Key()
	name := place.Name
	if place.Name = ""; name == "" {
		n.forget(place.Kind)
		return false // Whoever uses the kind gets a pass as it is.
	}
	known := n.places[place]
	switch before, had := known[name]; {
	case known == nil:
	case change.New == nil:
		if delete(known, name); len(known) == 0 {
			delete(n.places, place)
		}
	case had && maps.Equal(before, pdb.PodLabels(change.New)):
		return false
	default:
		known[name] = pdb.PodLabels(change.New)
	}
	return true
}

func (n *neighbours) forget(kind schema.GroupKind) {
	maps.DeleteFunc(n.places, func(place store.Key, _ map[string]map[string]string) bool { return place.Kind == kind })
}

// workloadSources are where the neighbours of a budget are found.
func (p *pass) workloadSources(budget target) (sources []store.Source) {
	for _, kind := range pdb.Workloads {
		src := p.labelled(budget)
		src.Kind = kind
		sources = append(sources, src)
	}
	return sources
}

// neighboursOf passes over a kind that cannot be watched. The error is store.ErrUnknown or nil.
func (p *pass) neighboursOf(budget target) (all []map[string]string, err error) {
	for _, src := range p.workloadSources(budget) {
		labels, err := p.neighbours.in(p.store, src, budget.key.Namespace)
		if errors.Is(err, store.ErrUnknown) {
			return nil, err
		}
		all = append(all, labels...)
	}
	return all, nil
}
