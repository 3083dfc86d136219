// Package watch starts and cancels the informers that feed a store.Store.
//
// An informer runs for a source while the source is wanted and its kind is
// installed and enabled. For a custom kind, that means that its CRD is opted
// in, Established and NamesAccepted, and then its standing source is always
// wanted. Any other source is wanted while some user names it in Want.
//
// No method waits for an informer to start or stop, except Run, which returns
// when the last one has ended.
package watch

import (
	"context"
	"sync"
	"unique"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"sheaf.dev/sheaf/internal/kube/codec"
	"sheaf.dev/sheaf/internal/kube/roundtrip"
	"sheaf.dev/sheaf/internal/kube/shallow"
	"sheaf.dev/sheaf/pkg/store"
)

// Options configure a Manager. The callbacks must not block.
type Options struct {
	// Enabled says whether a CRD, given its name and annotations, is opted in. Required.
	Enabled func(name string, annotations map[string]string) bool
	// Catalog is shared with other Managers. Default: one of its own.
	Catalog *Catalog
	// Namespace confines standing sources. Default: all namespaces.
	Namespace string
	// Selector is the label selector of standing sources. Default: everything.
	Selector string
	// Trim may change an object before it is stored, to save memory. Default: none.
	Trim func(*unstructured.Unstructured)
	// OnKindChange is called when Resolve's answer for a kind may have changed. Default: none.
	OnKindChange func(schema.GroupKind)
	// OnError is called for each failed list or watch. Default: none.
	OnError func(store.Source, error)
}

// Manager owns the informers of all sources.
type Manager struct {
	options Options
	store   *store.Store
	client  dynamic.Interface
	catalog *Catalog
	// partialClient is for partial sources.
	partialClient dynamic.Interface

	// mu keeps a CRD event and a Want from both starting one source's informer.
	mu        sync.Mutex
	ctx       context.Context // nil unless Run is running
	wants     map[types.NamespacedName][]unique.Handle[store.Source]
	kinds     map[schema.GroupKind]map[store.Source]*slot
	informers sync.WaitGroup
	// named counts, for each namespace, the wanted sources that watch a single object by name.
	named map[string]int
}

// slot is a wanted source.
type slot struct {
	users    int
	standing bool
	informer *informer // nil while the kind is not installed and enabled
}

// NewManager returns a Manager that feeds s. It makes no request until Run.
func NewManager(cfg *rest.Config, s *store.Store, o Options) (*Manager, error) {
	client, err := codec.NewDynamic(shallow.Config(cfg))
	if err == nil && o.Catalog == nil {
		o.Catalog, err = NewCatalog(cfg)
	}
	if err != nil {
		return nil, err
	}
	if o.Trim == nil {
		o.Trim = func(*unstructured.Unstructured) {}
	}
	m := &Manager{
		options: o,
		store:   s,
		client:  client,
		catalog: o.Catalog,

		partialClient: dynamic.NewForConfigOrDie(roundtrip.Wrap(cfg, askForMetadata)), // The configuration has just worked.

		wants: map[types.NamespacedName][]unique.Handle[store.Source]{},
		kinds: map[schema.GroupKind]map[store.Source]*slot{},
		named: map[string]int{},
	}
	m.catalog.listeners = append(m.catalog.listeners, m.kindChanged)
	return m, nil
}

// Run watches until ctx ends, then waits for every informer to stop. Call it once.
func (m *Manager) Run(ctx context.Context) error {
	m.mu.Lock()
	m.ctx = ctx
	// Another Manager may have started the Catalog already.
	for _, sources := range m.kinds {
		for src := range sources {
			m.adjust(src)
		}
	}
	m.mu.Unlock()

	err := m.catalog.run(ctx)

	m.mu.Lock()
	m.ctx = nil // From here on no informer may start.
	m.mu.Unlock()
	m.informers.Wait()
	return err
}

// Synced is closed once the Manager knows all kinds. Call Resolve and Want only after that.
func (m *Manager) Synced() <-chan struct{} { return m.catalog.synced }

// Standing returns the standing source of a kind: the objects that Options.Namespace and Options.Selector select.
func (m *Manager) Standing(kind Kind) store.Source {
	src := store.Source{Kind: kind.GroupVersionKind, Selector: m.options.Selector}
	if kind.Namespaced {
		src.Namespace = m.options.Namespace
	}
	return src
}

// Want replaces the sources that a user needs. With none, the user is
// forgotten.
func (m *Manager) Want(user types.NamespacedName, sources sets.Set[store.Source]) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := sets.New[store.Source]()
	for _, src := range m.wants[user] {
		before.Insert(src.Value())
	}
	// Most users want the same few sources, so they share one copy of each.
	delete(m.wants, user)
	for src := range sources {
		m.wants[user] = append(m.wants[user], unique.Make(src))
	}
	for src := range sources.Difference(before) {
		m.slot(src).users++
		m.adjust(src)
	}
	for src := range before.Difference(sources) {
		m.slot(src).users--
		m.adjust(src)
	}
}

// Named returns how many watches by name are wanted in a namespace, and how many of the given sources are not wanted yet.
func (m *Manager) Named(namespace string, sources []store.Source) (wanted, fresh int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, src := range sources {
		if m.kinds[src.Kind.GroupKind()][src] == nil {
			fresh++
		}
	}
	return m.named[namespace], fresh
}

func (m *Manager) countNamed(src store.Source, change int) {
	if src.Name != "" {
		m.named[src.Namespace] += change
	}
	if m.named[src.Namespace] == 0 {
		delete(m.named, src.Namespace)
	}
}

func (m *Manager) kindChanged(gk schema.GroupKind) {
	m.mu.Lock()
	for _, s := range m.kinds[gk] {
		s.standing = false
	}
	if kind, err := m.lookup(gk.WithVersion("")); err == nil && kind.CRD != "" {
		m.slot(m.Standing(kind)).standing = true
	}
	for src := range m.kinds[gk] {
		m.adjust(src)
	}
	m.mu.Unlock()

	if m.options.OnKindChange != nil {
		m.options.OnKindChange(gk)
	}
}

func (m *Manager) slot(src store.Source) *slot {
	gk := src.Kind.GroupKind()
	if m.kinds[gk] == nil {
		m.kinds[gk] = map[store.Source]*slot{}
	}
	if m.kinds[gk][src] == nil {
		m.kinds[gk][src] = &slot{}
		m.countNamed(src, 1)
	}
	return m.kinds[gk][src]
}

// adjust starts, replaces or cancels a source's informer.
func (m *Manager) adjust(src store.Source) {
	s := m.slot(src)
	kind, err := m.lookup(src.Kind)
	wanted := s.users > 0 || s.standing
	run := wanted && err == nil && m.ctx != nil

	if s.informer != nil && (!run || !s.informer.kind.sameStorage(kind)) {
		s.informer.stop()
		s.informer = nil
	}
	if s.informer == nil && run {
		s.informer = m.start(src, kind)
	}
	if !wanted {
		gk := src.Kind.GroupKind()
		delete(m.kinds[gk], src)
		m.countNamed(src, -1)
		if len(m.kinds[gk]) == 0 {
			delete(m.kinds, gk)
		}
	}
}

// Relist starts the informers of a kind again, so that their objects are unknown until they have been listed anew.
// The server sends no event when a change of the schema alters what a read of an object returns.
func (m *Manager) Relist(gk schema.GroupKind) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for src, s := range m.kinds[gk] {
		if s.informer != nil {
			s.informer.stop()
			s.informer = nil
		}
		m.adjust(src)
	}
}
