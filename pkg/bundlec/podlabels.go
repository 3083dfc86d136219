package bundlec

import (
	"maps"
	"slices"
	"sync"

	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/disruption/pdb"
	"sheaf.dev/sheaf/pkg/store"
)

// podLabelIndex has the pod labels of the managed workloads in each namespace that has
// been asked about. One workload's PodDisruptionBudget can select another's pods, and
// decoding all workloads in each pass would cost too much.
type podLabelIndex struct {
	// mu is held while a namespace is listed, so that no change is missed in between.
	mu     sync.Mutex
	labels map[store.Key]map[string]map[string]string // by kind and namespace, then by name
}

// in returns the pod labels of a source's workloads in a namespace. Its errors are the store's.
func (x *podLabelIndex) in(s *store.Store, src store.Source, namespace string) ([]map[string]string, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if _, err := s.Get(src, "", ""); err != nil {
		return nil, err
	}
	key := store.Key{Kind: src.Kind.GroupKind(), Namespace: namespace}
	if x.labels[key] == nil {
		workloads, err := s.List(src, namespace)
		if err != nil || len(workloads) == 0 {
			return nil, err
		}
		x.labels[key] = map[string]map[string]string{}
		for _, w := range workloads {
			x.labels[key][w.GetName()] = pdb.PodLabels(w)
		}
	}
	return slices.Collect(maps.Values(x.labels[key])), nil
}

// update applies a change of a workload, and reports whether the pod labels may differ now.
func (x *podLabelIndex) update(change store.Change) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	changed := change.Key()
	key := store.Key{Kind: changed.Kind, Namespace: changed.Namespace}
	known := x.labels[key]
	switch before, had := known[changed.Name]; {
	case changed.Name == "":
		maps.DeleteFunc(x.labels, func(k store.Key, _ map[string]map[string]string) bool { return k.Kind == key.Kind })
		return false // Every user of the kind is requeued anyway.
	case known == nil:
	case change.New == nil && had && len(known) == 1:
		delete(x.labels, key)
	case change.New == nil:
		delete(known, changed.Name)
	case had && maps.Equal(before, pdb.PodLabels(change.New)):
		return false
	default:
		known[changed.Name] = pdb.PodLabels(change.New)
	}
	return true
}

// workloadSources are the sources of the managed workloads beside a PodDisruptionBudget.
func (c *controller) workloadSources(budget execute.Target) (sources []store.Source) {
	for _, kind := range pdb.Workloads {
		src := c.labelled(budget)
		src.Kind = kind
		sources = append(sources, src)
	}
	return sources
}
