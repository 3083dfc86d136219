// Package diff shows what the controller would do with a Bundle. It runs the
// controller's executor against a dry run, as if each object then became Ready.
package diff

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/bundle/history"
	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/disruption/pdb"
	"sheaf.dev/sheaf/internal/kube/apierror"
	"sheaf.dev/sheaf/internal/kube/shallow"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/watch"
)

// newUID stands in for the UID of a Bundle that is not created yet.
const newUID = "00000000-0000-0000-0000-000000000000"

var errStalls = errors.New("the Bundle would stall")

// Action is what would happen to an object.
type Action string

// Actions.
const (
	Create  Action = "create"
	Update  Action = "change"
	Replace Action = "replace"
	Prune   Action = "prune"
	// Release removes an object from the Bundle, and keeps it.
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
	Rolls bool `json:"rollsPods,omitempty"`
	// LosesData says that data would be deleted: the object itself, or something that goes with it. A child that could not be checked counts.
	LosesData bool     `json:"losesData,omitempty"`
	Notes     []string `json:"notes,omitempty"`
	// Diff is a unified diff of the object's YAML, with secrets masked.
	Diff string `json:"diff,omitempty"`

	before, after *unstructured.Unstructured
	// unavailable says that the object's kind is not installed or not enabled.
	unavailable bool
	// guessed says that the object holds a placeholder or an example for an unknown value, which the server may refuse.
	guessed, deleted bool
	// refused says that the server has rejected the object as invalid. unchecked says that the server has not validated it.
	refused, unchecked bool
}

// ManualEdit names the fields that people have added to an object, and that would stay.
type ManualEdit struct {
	Resource  string `json:"resource"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Fields    string `json:"fields"`
}

// Result is what applying a Bundle would do.
type Result struct {
	// Changes are in the controller's order.
	Changes     []Change     `json:"changes"`
	ManualEdits []ManualEdit `json:"manualEdits,omitempty"`
	// Warnings name the resources whose API versions are deprecated.
	Warnings []string `json:"warnings,omitempty"`
}

// Refusal returns the first reason for which the result could not be carried out, or "".
func (r Result) Refusal() string {
	for _, c := range r.Changes {
		if c.Action == Fail || c.unavailable {
			return fmt.Sprintf("resource %q: %s", c.Resource, strings.Join(c.Notes, "; "))
		}
	}
	return ""
}

// Cluster is the cluster to compare Bundles with.
type Cluster struct {
	reader            client.Client
	objects           dynamic.Interface
	discovery         discovery.DiscoveryInterface
	hasEvictionPolicy bool
	// confined says that Bundles have no service account. A user cannot know: the controller may have a default one.
	confined bool
	// beside are objects that are created or changed together with the Bundles.
	beside []*unstructured.Unstructured
}

// With returns the cluster as it is once more objects are applied, for the Bundles that read them.
func (c Cluster) With(beside []*unstructured.Unstructured) Cluster {
	c.beside = beside
	return c
}

// Confined returns the cluster of a controller that has no default service account.
func (c Cluster) Confined() Cluster {
	c.confined = true
	return c
}

// As returns the cluster of a controller that writes through objects. The reader must have no cache.
func As(objects dynamic.Interface, confined bool, reader client.Client, server discovery.DiscoveryInterface, v *version.Version) Cluster {
	return Cluster{reader, objects, server, pdb.HasEvictionPolicy(v), confined, nil}
}

// NewReader returns a client with no cache that knows the types which a dry run reads.
func NewReader(c cluster.Cluster) (client.Client, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(v1.AddToScheme(scheme), corev1.AddToScheme(scheme), apiextv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	return client.New(c.GetConfig(), client.Options{Scheme: scheme, Mapper: c.GetRESTMapper(), HTTPClient: c.GetHTTPClient()})
}

// Connect returns the cluster of a configuration. The reader must have no cache.
func Connect(cfg *rest.Config, reader client.Client) (Cluster, error) {
	cfg = shallow.Config(cfg)
	cfg.QPS, cfg.WarningHandlerWithContext = -1, rest.NoWarnings{} // A warning may quote a secret value.
	objects, err := dynamic.NewForConfig(cfg)
	if err != nil {
		return Cluster{}, err
	}
	server := discovery.NewDiscoveryClientForConfigOrDie(cfg) // The configuration has just worked.
	v, err := pdb.ServerVersion(server)
	if err != nil {
		return Cluster{}, err
	}
	return As(objects, false, reader, server, v), nil
}

// Bundle returns what applying b would do. It writes nothing.
func (c Cluster) Bundle(ctx context.Context, b *v1.Bundle) (Result, error) {
	stored := &v1.Bundle{ObjectMeta: metav1.ObjectMeta{UID: newUID}}
	if err := c.reader.Get(ctx, client.ObjectKeyFromObject(b), stored); client.IgnoreNotFound(err) != nil {
		return Result{}, err
	}
	b = b.DeepCopy()
	// A label or annotation that the file does not mention survives its apply.
	b.UID, b.Annotations, b.Labels = stored.UID, labels.Merge(stored.Annotations, b.Annotations), labels.Merge(stored.Labels, b.Labels)
	b.Generation, b.OwnerReferences, b.Status = stored.Generation, stored.OwnerReferences, stored.Status
	if plan.SpecDigest(b.Spec) != plan.SpecDigest(stored.Spec) {
		b.Generation++
	}
	if s := history.Refresh(b, stored.Status); s.RolledBackTo != 0 {
		return Result{}, fmt.Errorf("the Bundle would stay stalled, because it is rolled back from this same spec: %s", history.Describe(s, verdict.Verdict{}).Message)
	}
	d := c.run(ctx, stored, b)
	d.describeChildren(ctx)
	return d.result(stored)
}

// Change returns what the controller would do if a stored Bundle became b. If the dry run fails,
// the error is an execute.Refusal, whose verdict says whether a retry can help.
func (c Cluster) Change(ctx context.Context, stored, b *v1.Bundle) (Result, error) {
	return c.run(ctx, stored, b).result(stored)
}

func (d *dryRun) result(stored *v1.Bundle) (Result, error) {
	if d.err != nil {
		why := apierror.Verdict(d.err)
		if errors.Is(d.err, errStalls) {
			why.Reason = v1.ReasonInvalid
		}
		why.Message = d.secrets.Scrub(d.err.Error())
		return Result{}, execute.Refusal{Verdict: why}
	}
	changes, err := d.describe(plan.Compile(stored))
	return Result{append([]Change{}, changes...), d.manualEdits, d.warnings}, err
}

// run makes the controller's pass over b as a dry run.
func (c Cluster) run(ctx context.Context, stored, b *v1.Bundle) *dryRun {
	d := newDryRun(c, plan.Compile(b))
	d.meter = limit.Alone(ctx)
	x := &execute.Executor{Plan: d.plan, Cluster: d, Reader: c.reader, Width: 1, Preview: d.preview, Meter: d.meter, Requests: execute.NewRequests(b, &execute.Memory{}, clock.RealClock{}, func() {})}
	if name := b.Spec.ServiceAccountName; name != "" {
		x.Accounts = []string{name}
	}
	x.Kinds = execute.ResolveKinds(b, c.confined, d.plan.Kinds(stored.Status), func(gvk schema.GroupVersionKind) (watch.Kind, error) { return d.resolve(ctx, gvk) })
	x.Inventory = d.plan.Inventory(stored.Status, x.Kinds.Identity)
	for _, invalid := range d.plan.Errors {
		d.fail(fmt.Errorf("%w: %s", errStalls, invalid))
	}
	if d.err == nil {
		d.fail(x.Reconcile(ctx))
	}
	if d.err == nil && !b.Spec.Suspend {
		// The controller's next pass does this: a pruned PodDisruptionBudget may make room for another.
		d.fail(x.ApplyPDBs(ctx))
		d.describeRemovals(ctx, x)
		d.describeLosses(ctx, x)
	}
	for _, cause := range x.Causes {
		if cause.Stalls() {
			d.fail(fmt.Errorf("%w: %s", errStalls, cause.Message))
		}
	}
	return d
}
