// Package diff foretells what the controller would do with a Bundle. It takes
// the planner's steps as dry runs, as if each object then turned Ready.
package diff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/bundle/redact"
	"sheaf.dev/sheaf/internal/disruption/pdb"
	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// newUID stands in for the UID of a Bundle that is not created yet.
const newUID = "00000000-0000-0000-0000-000000000000"

// Action is what would happen to an object.
type Action string

// Actions.
const (
	Create  Action = "create"
	Update  Action = "change"
	Replace Action = "replace"
	Prune   Action = "prune"
	// Release lets go of an object, and keeps it.
	Release Action = "release"
	// Wait means that the resource cannot go on yet.
	Wait Action = "wait"
	// Fail means that the resource would stall the Bundle.
	Fail Action = "fail"
)

// Change is what would happen to one object.
type Change struct {
	Action    Action `json:"action"`
	Resource  string `json:"resource"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Rolls says that the object's pods would be replaced.
	Rolls bool     `json:"rollsPods,omitempty"`
	Notes []string `json:"notes,omitempty"`
	// Diff is a unified diff of the object's YAML, with secrets masked.
	Diff string `json:"diff,omitempty"`

	before, after *unstructured.Unstructured
}

type preview struct {
	// cluster makes every write a dry run.
	cluster client.Client
	server  pdb.Server
	now     time.Time

	plan     *plan.Plan
	status   v1.BundleStatus
	identity inventory.Identity
	kinds    map[schema.GroupVersionKind]resolved

	outcomes []plan.Outcome
	// unsettled are the resources whose objects will hold more than can be seen now.
	unsettled sets.Set[string]
	secrets   redact.Secrets
	changes   []Change
}

// Bundle returns the changes that applying b would bring, in the controller's order. It writes nothing.
func Bundle(ctx context.Context, cluster client.Client, server pdb.Server, b *v1.Bundle, now time.Time) ([]Change, error) {
	stored := &v1.Bundle{}
	if err := cluster.Get(ctx, client.ObjectKeyFromObject(b), stored); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	b = b.DeepCopy()
	// An annotation that the file does not mention survives its apply.
	if b.UID, b.Annotations = stored.UID, labels.Merge(stored.Annotations, b.Annotations); b.UID == "" {
		b.UID = newUID
	}

	p := &preview{cluster: client.NewDryRunClient(cluster), server: server, now: now, plan: plan.Compile(b), unsettled: sets.New[string]()}
	if err := p.takeStock(ctx, stored.Status); err != nil {
		return nil, err
	}
	var err error
	p.outcomes = make([]plan.Outcome, len(p.plan.Resources))
	p.plan.Graph.Walk(1, func(i int) {
		if err == nil {
			err = p.resource(ctx, p.plan.Resources[i])
		}
	})
	if err == nil && !b.Spec.Suspend {
		err = errors.Join(p.budgets(ctx), p.prunes(ctx))
	}
	if err != nil {
		return nil, errors.New(p.secrets.Scrub(err.Error()))
	}
	return p.describe(plan.Compile(stored))
}

// takeStock brings the stored inventory up to the new spec.
func (p *preview) takeStock(ctx context.Context, stored v1.BundleStatus) (err error) {
	declared := p.plan.Declared()
	p.identity = inventory.NewIdentity(p.plan.Bundle.Namespace)
	p.kinds = map[schema.GroupVersionKind]resolved{}
	for _, r := range append(inventory.Records(declared), inventory.Records(stored)...) {
		if err := p.resolve(ctx, inventory.KindOf(r)); err != nil {
			return err
		}
	}
	p.status = p.plan.Inventory(stored, p.identity)
	for _, fault := range p.plan.Errors {
		err = errors.Join(err, fmt.Errorf("the Bundle would stall: %s", fault))
	}
	return err
}

func newChange(action Action, r v1.ResourceStatus, notes ...string) Change {
	return Change{Action: action, Resource: r.Name, Kind: r.Kind, Namespace: r.Namespace, Name: r.ObjectName, Notes: notes}
}

// get returns nil if the object, or its kind, is absent.
func (p *preview) get(ctx context.Context, r v1.ResourceStatus) (*unstructured.Unstructured, error) {
	found, key := p.kinds[inventory.KindOf(r)], p.identity.Key(r)
	if found.kind.Resource == "" {
		return nil, nil
	}
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(found.kind.GroupVersionKind)
	if err := p.cluster.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: key.Name}, live); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	p.secrets.Merge(redact.In(live))
	return live, nil
}

func (p *preview) prunes(ctx context.Context) error {
	var declared []v1.ResourceStatus
	for _, o := range p.outcomes {
		declared = append(declared, o.Record)
	}
	for _, r := range p.status.Pruning {
		live, err := p.get(ctx, r)
		if err != nil {
			return err
		} else if live == nil || !inventory.Owns(p.plan.Bundle, r, live) || inventory.Awaits(r, declared) {
			continue
		}
		c := newChange(Prune, r)
		r.DueSince = cmp.Or(r.DueSince, kube.Timestamp(p.now))
		if r.DeletionPolicy == v1.DeletionRetain {
			c = newChange(Release, r, "the object is kept")
		} else if delay := inventory.Delay(&r, live, p.now); !delay.IsZero() {
			c.Notes = []string{delay.Message}
		}
		if kind := inventory.KindOf(r).GroupKind(); c.Action == Prune && (inventory.DeletesContents(kind) || kind == v1.BundleKind.GroupKind()) {
			c.Notes = append(c.Notes, "all that it holds is deleted with it")
		}
		p.changes = append(p.changes, c)
	}
	return nil
}
