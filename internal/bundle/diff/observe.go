package diff

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/access"
	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/disruption/pdb"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Authorize has nothing to check, because each read goes to the server with the user's own rights.
func (*dryRun) Authorize(context.Context, execute.Target) error { return nil }

// RecordAhead has nothing to store.
func (*dryRun) RecordAhead(context.Context) error { return nil }

func (d *dryRun) Observe(ctx context.Context, t execute.Target, facts *plan.Facts) (err error) {
	facts.Guess = func(ref *reference.Reference, source map[string]any) (any, bool) {
		return d.guess(d.change(t), ref, source)
	}
	facts.AssumeFinished = true
	facts.Live, err = d.Get(ctx, t)
	return err
}

// guess returns an example or a placeholder for a value that its source does not hold yet.
func (d *dryRun) guess(c *Change, ref *reference.Reference, source map[string]any) (any, bool) {
	if !d.unsettled.HasAny(reference.Sources(ref.Reference)...) {
		return nil, false
	}
	if _, err := ref.Find(d.meter, source); !errors.Is(err, reference.ErrNoValue) {
		return nil, false
	}
	c.guessed = true
	if example := reference.Literal(ref.Example); example != nil {
		c.note("!{%s} is not known until %s is Ready; its example is used instead", ref.Name, ref.Resource)
		return example, true
	}
	c.note("!{%s} is not known until %s is Ready", ref.Name, ref.Resource)
	return fmt.Sprintf("(%s: not yet known)", ref.Name), true
}

// Review notes what blocks a resource, and then lets its dependents and the pruning go on as if it were Ready.
func (d *dryRun) Review(_ context.Context, t execute.Target, o plan.Outcome) plan.Outcome {
	c := d.change(t)
	d.secrets.Merge(o.Secrets)
	if !o.Secrets.Empty() {
		d.tainted.Insert(t.Resource)
	}
	if t.Kind.Deprecation != "" {
		d.warnings = append(d.warnings, fmt.Sprintf("resource %q: %s", t.Resource, t.Kind.Deprecation))
	}
	if o.Record.ManualEdits != "" && o.Current {
		d.manualEdits = append(d.manualEdits, ManualEdit{c.Resource, c.Kind, c.Namespace, c.Name, o.Record.ManualEdits})
	}
	switch v := verdict.Of(o.Record); {
	case v.State == v1.StateSkipped:
		c.unchecked = true
		return o
	case o.Current, o.Record.Job.Outcome != "" && c.before == nil:
	case v.Stalls():
		c.Action, c.after, c.Notes = Fail, nil, append(c.Notes, v.Message)
	case c.Action == "":
		c.Action, c.Notes, c.unavailable = Wait, append(c.Notes, v.Message), !t.Unreachable.IsZero()
	}
	if b := d.plan.Bundle; c.Action != "" && b.Spec.ServiceAccountName == "" && t.Kind.Resource != "" {
		if v := access.Confine(b.Namespace, t.Kind, t.Key.Namespace); !v.IsZero() {
			c.note("forbidden unless the controller has a default account: %s", v.Message)
		}
	}
	if !o.Open || c.Action == Create || c.Action == Replace {
		d.unsettled.Insert(t.Resource)
	}
	if o.Live == nil {
		o.Live = &unstructured.Unstructured{Object: map[string]any{}}
	}
	o.Open = true
	return o.With(verdict.Ready)
}

func (d *dryRun) ObservePDBs(ctx context.Context, t execute.Target, facts *plan.PDBFacts) error {
	if facts.Workload == nil || facts.Workload.GetName() == "" {
		facts.Workload = nil
	} else if facts.Workload.GetUID() == "" {
		facts.Workload = facts.Workload.DeepCopy()
		facts.Workload.SetCreationTimestamp(d.now)
	}
	all, err := d.list(ctx, t.Kind.GroupVersionKind, t.Key.Namespace)
	d.fail(err)
	index := pdb.NewIndex()
	index.Add(all...)
	// A kind of workload that the user may not list is skipped.
	for _, kind := range pdb.Workloads {
		workloads, err := d.list(ctx, kind, t.Key.Namespace, client.HasLabels{v1.LabelBundleUID})
		if !apierrors.IsForbidden(err) {
			d.fail(err)
		}
		index.Add(workloads...)
	}
	facts.Observe(index)
	facts.Server = pdb.Server{Version: t.Kind.Version, HasEvictionPolicy: d.hasEvictionPolicy}
	if c := d.change(t); c.Action == "" {
		c.before = facts.SameName
	}
	return err
}

// list returns the objects of a kind as the changes so far would leave them.
func (d *dryRun) list(ctx context.Context, kind schema.GroupVersionKind, namespace string, options ...client.ListOption) (all []*unstructured.Unstructured, err error) {
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(kind)
	err = d.reader.List(ctx, &list, append(options, client.InNamespace(namespace))...)
	for i, obj := range list.Items {
		if c := d.byKey[changeKey{Key: kube.Key{Kind: kind.GroupKind(), Namespace: namespace, Name: obj.GetName()}}]; c == nil || c.after == nil && !c.deleted {
			all = append(all, &list.Items[i])
		}
	}
	for key, c := range d.byKey {
		if key.Kind == kind.GroupKind() && key.Namespace == namespace && c.after != nil {
			all = append(all, c.after)
		}
	}
	return all, err
}
