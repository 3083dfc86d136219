package bundlec

import (
	"errors"
	"slices"

	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/access"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/disruption/pdb"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
	"sheaf.dev/sheaf/pkg/watch"
)

var (
	claimKind      = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	storageClasses = store.Source{Kind: storagev1.SchemeGroupVersion.WithKind("StorageClass")}
)

type resolved struct {
	kind kube.Kind
	err  error
}

// target is where a record's object lives.
type target struct {
	key  kube.Key
	kind kube.Kind
	// barred says why the object is out of reach, if it is.
	barred verdict.Verdict
	// extinct says that no object of the kind can exist.
	extinct bool
	// external says that the object is only read.
	external bool
	// bookkeeping says that the object is Sheaf's own, and no Bundle declares it.
	bookkeeping bool
}

// resolveKinds looks each kind up once, so that the whole pass sees the same answer.
func (p *pass) resolveKinds(statuses ...v1.BundleStatus) {
	p.identity = inventory.NewIdentity(p.bundle.Namespace)
	p.kinds = map[schema.GroupVersionKind]resolved{}
	var keys []store.Key
	for _, s := range statuses {
		for _, r := range inventory.Records(s) {
			gvk := inventory.KindOf(r)
			p.kinds[gvk], p.kinds[gvk.GroupKind().WithVersion("")] = resolved{}, resolved{}
			keys = append(keys, store.Key{Kind: gvk.GroupKind()})
		}
	}
	// The Bundle is in the index before it looks, so no change after the look is missed.
	if name := client.ObjectKeyFromObject(p.bundle); p.memory.subscribed != p.bundle.Generation {
		p.index.Set(name, keys)
	}
	for gvk := range p.kinds {
		kind, err := p.watches.Resolve(gvk)
		p.kinds[gvk] = resolved{kube.Kind(kind), err}
		p.identity.Learn(kube.Kind(kind))
	}
}

func (p *pass) locate(r v1.ResourceStatus) target {
	return p.locateAs(r, inventory.KindOf(r))
}

// locateAnyVersion is locate for teardown, which any served version will do for.
func (p *pass) locateAnyVersion(r v1.ResourceStatus) target {
	gvk := inventory.KindOf(r)
	if errors.Is(p.kinds[gvk].err, watch.ErrKindNotServed) {
		gvk.Version = ""
	}
	return p.locateAs(r, gvk)
}

func (p *pass) locateAs(r v1.ResourceStatus, gvk schema.GroupVersionKind) target {
	found := p.kinds[gvk]
	t := target{key: p.identity.Key(r), kind: found.kind, external: r.External, extinct: errors.Is(found.err, watch.ErrKindNotFound)}
	switch {
	case errors.Is(found.err, watch.ErrKindNotEnabled):
		t.barred = verdict.Blocked(v1.ReasonKindNotEnabled, "%v; run \"sheaf enable %s\", which annotates it %s=true and grants the rights", found.err, t.kind.CRD, v1.AnnotationEnabled)
	case found.err != nil:
		t.barred = verdict.Blocked(v1.ReasonKindNotFound, "%v; install it, or correct the apiVersion and kind", found.err)
	case p.account == nil:
		t.barred = access.Confine(p.bundle.Namespace, t.kind, t.key.Namespace)
	}
	return t
}

// labelled is the source of the objects of the target's kind that carry Sheaf's label.
func (p *pass) labelled(t target) store.Source {
	src := p.watches.Standing(watch.Kind(t.kind))
	if src.Namespace != "" {
		src.Namespace = t.key.Namespace
	}
	return src
}

// whole is the source of all objects of the target's kind.
func (p *pass) whole(t target) store.Source {
	src := p.labelled(t)
	src.Selector = ""
	return src
}

// named is the source of the target alone.
func (t target) named() store.Source {
	return store.Source{Kind: t.kind.GroupVersionKind, Namespace: t.key.Namespace, Name: t.key.Name}
}

// subscribe asks for the informers that the inventory needs, and for a pass on their events.
func (p *pass) subscribe() {
	var keys []store.Key
	sources, unlabelled := sets.New[store.Source](), sets.New[kube.Key]()
	follow := func(r v1.ResourceStatus, t target) {
		if keys = append(keys, store.Key(t.key)); !t.barred.IsZero() {
			return
		}
		switch {
		case t.external:
			sources.Insert(t.named())
		case p.unlabelled.Has(t.key) || r.Reason == v1.ReasonNotOwned:
			sources.Insert(t.named(), p.labelled(t))
			unlabelled.Insert(t.key)
		default:
			sources.Insert(p.labelled(t))
		}
		if t.key.Kind == claimKind {
			sources.Insert(storageClasses)
			keys = append(keys, store.Key{Kind: storageClasses.Kind.GroupKind()})
		}
	}
	for _, r := range slices.Concat(p.status.Resources, p.status.Pruning) {
		if r.ObjectName != "" {
			follow(r, p.locateAnyVersion(r))
		}
	}
	for _, b := range p.status.DisruptionBudgets {
		t := p.locate(inventory.OfBudget(b))
		if keys = append(keys, store.Key(t.key), store.Key{Kind: t.key.Kind, Namespace: t.key.Namespace}); t.barred.IsZero() {
			sources.Insert(p.whole(t)).Insert(p.workloadSources(t)...)
			for _, kind := range pdb.Workloads {
				keys = append(keys, store.Key{Kind: kind.GroupKind()})
			}
		}
	}
	if p.account != nil {
		sources.Insert(p.accountSource())
		keys = append(keys, store.Change{Source: p.accountSource()}.Key())
	}
	if p.needsMarker() {
		follow(v1.ResourceStatus{}, p.marker())
	}

	name := client.ObjectKeyFromObject(p.bundle)
	p.index.Set(name, keys)
	p.watches.Want(name, sources)
	p.memory.subscribed = p.bundle.Generation
	p.memory.unlabelled, p.unlabelled = unlabelled, unlabelled.Clone()
}

// cached returns the target's object from the store, or nil if it is absent
// there. An object that has lost Sheaf's label may look absent.
func (p *pass) cached(t target) (*unstructured.Unstructured, error) {
	src := p.labelled(t)
	if t.external || p.memory.unlabelled.Has(t.key) {
		src = t.named()
	}
	return p.store.Get(src, t.key.Namespace, t.key.Name)
}

// saw notes whether the object, which may be nil, needs a watch of its own.
func (p *pass) saw(t target, live *unstructured.Unstructured) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if live != nil && inventory.BundleUID(live) == "" {
		p.unlabelled.Insert(t.key)
	} else {
		p.unlabelled.Delete(t.key)
	}
}

// bindsLate reports whether a storage class waits for the first consumer. If the
// controller may not read classes it says yes: a consumer that starts early
// only waits, and one that is held back for such a claim never starts.
func (p *pass) bindsLate(name string) bool {
	class, err := p.store.Get(storageClasses, "", name)
	return apierrors.IsForbidden(err) ||
		class != nil && class.Object["volumeBindingMode"] == string(storagev1.VolumeBindingWaitForFirstConsumer)
}

// unreadable turns the store's error into a verdict, unless it is nil or store.ErrUnknown.
func unreadable(t target, err error) (verdict.Verdict, error) {
	if err == nil || errors.Is(err, store.ErrUnknown) {
		return verdict.Verdict{}, err
	}
	return watchFailed(t, err), nil
}

func watchFailed(t target, err error) verdict.Verdict {
	resource := t.kind.GroupVersionResource().GroupResource()
	if apierrors.IsForbidden(err) {
		return verdict.Blocked(v1.ReasonWatchFailed,
			`cannot watch %s: %v; create a ClusterRole labelled %s=true with the rule {apiGroups: [%q], resources: [%q], verbs: [get, list, watch, create, patch, delete]}`,
			resource, err, v1.LabelAggregate, resource.Group, resource.Resource)
	}
	return verdict.Blocked(v1.ReasonWatchFailed, "cannot watch %s: %v; trying again", resource, err)
}
