package diff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"

	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/bundle/redact"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/kube/apierror"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// dryRun is the execute.Cluster that changes nothing. It remembers each write, and
// serves later reads as if it had happened. It is not safe for concurrent use.
type dryRun struct {
	Cluster
	server execute.Server
	plan   *plan.Plan
	now    metav1.Time
	meter  *limit.Meter

	changes []*Change
	byKey   map[changeKey]*Change
	// unsettled are the resources whose objects are new or not ready, so that a referenced value may be missing.
	// tainted are those whose objects hold a secret value.
	unsettled, tainted sets.Set[string]
	secrets            redact.Secrets
	manualEdits        []ManualEdit
	warnings           []string
	// err is what makes the whole result unreliable.
	err error
}

type changeKey struct {
	kube.Key
	external bool
}

func newDryRun(c Cluster, p *plan.Plan) *dryRun {
	server := execute.Server{Client: func(execute.Target) dynamic.Interface { return c.objects }, DryRun: []string{metav1.DryRunAll}}
	return &dryRun{Cluster: c, server: server, plan: p, now: metav1.Now(), byKey: map[changeKey]*Change{}, unsettled: sets.New[string](), tainted: sets.New[string]()}
}

func (d *dryRun) fail(err error) { d.err = errors.Join(d.err, err) }

// change returns the change of a target. It has no Action while nothing would happen.
func (d *dryRun) change(t execute.Target) *Change {
	key := changeKey{t.Key, t.External}
	if d.byKey[key] == nil {
		c := &Change{Resource: t.Resource, Kind: t.Key.Kind.Kind, Name: t.Key.Name}
		if t.Key.Namespace != d.plan.Bundle.Namespace {
			c.Namespace = t.Key.Namespace
		}
		d.byKey[key], d.changes = c, append(d.changes, c)
	}
	return d.byKey[key]
}

func (c *Change) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(c.Notes, text) {
		c.Notes = append(c.Notes, text)
	}
}

func (d *dryRun) Direct() execute.Server { return d.server }

func (d *dryRun) FromExtensionServer(gvk schema.GroupVersionKind) bool {
	return execute.FromExtensionServer(d.discovery, gvk)
}

func (d *dryRun) preview(t execute.Target, result *unstructured.Unstructured, note string) *unstructured.Unstructured {
	c := d.change(t)
	c.Action, c.after = Update, result
	c.note("%s", note)
	return result
}

func (d *dryRun) Get(ctx context.Context, t execute.Target) (*unstructured.Unstructured, error) {
	c := d.change(t)
	if t.Marker || c.deleted || c.after != nil {
		return c.after, nil
	}
	live, err := d.server.Get(ctx, t)
	c.before = live
	d.secrets.Merge(redact.In(live))
	d.fail(err)
	if at := slices.IndexFunc(d.beside, func(obj *unstructured.Unstructured) bool { return d.isObjectOf(t, obj) }); t.External && err == nil && at >= 0 {
		live = d.applyBeside(ctx, t, d.beside[at])
	}
	return live, err
}

func (d *dryRun) isObjectOf(t execute.Target, obj *unstructured.Unstructured) bool {
	return obj.GroupVersionKind().GroupKind() == t.Key.Kind && obj.GetName() == t.Key.Name &&
		(t.Key.Namespace == "" || cmp.Or(obj.GetNamespace(), d.plan.Bundle.Namespace) == t.Key.Namespace)
}

// applyBeside returns an external object as it would be after its manifest is applied. If the dry run fails, it returns the manifest.
func (d *dryRun) applyBeside(ctx context.Context, t execute.Target, obj *unstructured.Unstructured) *unstructured.Unstructured {
	obj = obj.DeepCopy()
	plan.RemoveServerFields(obj.Object)
	d.secrets.Merge(redact.In(obj))
	if answer, err := d.server.Apply(ctx, t, nil, &plan.Write{Object: obj}); err == nil {
		obj = answer
	}
	d.secrets.Merge(redact.In(obj))
	return obj
}

func (d *dryRun) Apply(ctx context.Context, t execute.Target, live *unstructured.Unstructured, w *plan.Write) (*unstructured.Unstructured, error) {
	c := d.change(t)
	// What a dry run assigns to a new object, such as a UID or an address, will be different later.
	declared := w.Object.DeepCopy()
	plan.RemoveServerFields(declared.Object)
	switch {
	case t.Marker:
		return declared, nil
	case c.deleted:
		// The live object is left out of the diff, because the server's defaults would show as removed fields.
		c.Action, c.before, c.after, c.deleted = Replace, nil, declared, false
		return declared, nil
	case live == nil && declared.GetAnnotations()[v1.AnnotationBudgetFor] != "":
		c.Action, c.after = Create, declared
		return declared, nil
	}

	// Drop the precondition: the object's status may have changed since it was read, and a dry run can harm nothing.
	if live != nil {
		w.Object.SetResourceVersion("")
	}
	answer, err := d.server.Apply(ctx, t, live, w)
	switch c.refused = apierror.Refused(err); {
	case err == nil:
	case apierror.Stale(err), (w.Replacement != nil || w.Growth != nil) && apierror.Immutable(err):
		return nil, err
	// Its CRD is still to be changed, or its namespace to be created.
	case c.guessed, d.replacesAnother(t), d.definition(t.Key.Kind) != nil, apierrors.IsNotFound(err):
		c.before, c.unchecked, answer = nil, true, declared
		c.note("the server cannot check it yet; this is the whole object as declared")
	// The user's own permissions say nothing about the controller's, but a quota or a policy refuses both.
	case apierror.Verdict(err).Stalls() && !apierror.Unauthorised(err):
		return nil, err
	default:
		d.fail(fmt.Errorf("resource %q: %w", t.Resource, err))
		return nil, err
	}

	if live == nil {
		if w.Empty {
			c.note("it is created empty; the data that it held does not come back")
		}
		c.Action, c.after = Create, declared
		return declared, nil
	}
	if w.Adopts && inventory.BundleUID(live) != string(d.plan.Bundle.UID) {
		c.note("the existing object is adopted")
	}
	c.Action, c.after = Update, answer
	return answer, nil
}

// replacesAnother reports that the server still sees an object that will be gone when the target is written.
func (d *dryRun) replacesAnother(t execute.Target) bool {
	at := slices.IndexFunc(d.plan.Resources, func(r *plan.Resource) bool { return r.Name == t.Resource })
	return at >= 0 && slices.ContainsFunc(d.changes, func(c *Change) bool {
		return c.Action == Prune && slices.Contains(d.plan.Resources[at].Replaces, c.Resource)
	})
}

func (d *dryRun) PatchMetadata(_ context.Context, t execute.Target, live *unstructured.Unstructured, patch kube.MetadataPatch) (*unstructured.Unstructured, error) {
	c := d.change(t)
	c.Action, c.after = Update, live.DeepCopy()
	if value, changes := patch.Labels[v1.LabelRetained]; changes && value == nil {
		c.note("the object was left behind, and is taken back")
	}
	patch.ApplyTo(c.after)
	return c.after, nil
}

func (d *dryRun) CheckReplacement(ctx context.Context, t execute.Target, replacement *unstructured.Unstructured) error {
	c := d.change(t)
	if c.unchecked = c.guessed; c.unchecked {
		return nil
	}
	err := d.server.CheckReplacement(ctx, t, replacement)
	c.refused = apierror.Refused(err)
	return err
}

func (d *dryRun) Delete(_ context.Context, t execute.Target, _ *unstructured.Unstructured, why execute.Purpose) error {
	c := d.change(t)
	c.Action, c.after, c.deleted = Replace, nil, true
	switch why {
	case execute.ForRemoval:
		c.Action = Prune
	case execute.ForCancellation:
		c.Action = Prune
		c.note("the Job has not started, and is deleted so that it cannot start later")
	case execute.ForRerun:
		c.note("the failed Job runs again")
	case execute.ForReplacement, execute.ForExpansion:
		c.note("an immutable field changes, so the object is deleted and created again")
	}
	return nil
}
