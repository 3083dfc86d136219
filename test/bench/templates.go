package main

import (
	"cmp"
	"context"
	"net"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// Measures of the scenarios with templates.
const (
	instancesReady      = "N instances ready, s"
	cpuPerInstance      = "processor time per new instance, ms"
	requestsPerInstance = "requests per new instance"
	idleWithInstances   = "requests while instances are idle"
	tenfoldInstances    = "10 N instances ready, s"
	rehearsalTime       = "a revision rehearsed on them, s"
	unusedMemory        = "peak memory with all features on and unused, MB"
	unusedRequests      = "requests per new Bundle with them"
	unusedIdle          = "requests while idle with them"
)

func instanceOf(name string) *unstructured.Unstructured {
	return parse(`{"apiVersion": "apps.sheaf.dev/v1", "kind": "App", "metadata": {"name": %q}}`, name)
}

// usualTemplate is paused, so that a change of it is rehearsed and goes no further.
func usualTemplate() *unstructured.Unstructured {
	t := parse(`{"apiVersion": "sheaf.dev/v1", "kind": "BundleTemplate", "metadata": {"name": "app"}, "spec": {"api": {"kind": "App"}, "rollout": {"paused": true}}}`)
	utilruntime.Must(unstructured.SetNestedField(t.Object, usualBundle("!{instance.metadata.name}").Object["spec"], "spec", "bundle"))
	return t
}

// loadInstances starts the controller, and notes the time until n instances of the usual Bundle are Ready.
func (r *rig) loadInstances(ctx context.Context, n int, measure string) error {
	if err := r.startController(ctx, "--enable-templates"); err != nil {
		return err
	}
	if err := r.define(ctx, instanceOf("probe"), usualTemplate()); err != nil {
		return err
	}
	seconds, err := r.timed(ctx, instanceOf("any"), n, isReady, func(ctx context.Context) error {
		return each(ctx, n, func(ctx context.Context, i int) error { return create(ctx, r.admin, instanceOf(bundleName(i))) })
	})
	r.add(measure, seconds)
	return err
}

func instances(ctx context.Context, r *rig) error {
	if err := r.loadInstances(ctx, r.n, instancesReady); err != nil {
		return err
	}
	_, err := r.countRequests(ctx, requestsPerInstance, idleWithInstances)
	return cmp.Or(err, r.noteProcessorTime(cpuPerInstance))
}

// rehearsal times a change that affects every instance, from its write until the revision is accepted.
func rehearsal(ctx context.Context, r *rig) error {
	if err := r.loadInstances(ctx, 10*r.n, tenfoldInstances); err != nil {
		return err
	}
	if _, err := r.quiet(ctx); err != nil {
		return err
	}
	t := usualTemplate()
	accepted := func(t *unstructured.Unstructured) bool {
		revision, _, _ := unstructured.NestedInt64(t.Object, "status", "revision")
		return revision == 2
	}
	seconds, err := r.timed(ctx, t, 1, accepted, func(ctx context.Context) error {
		_, err := resourceOf(r.admin, t).Patch(ctx, t.GetName(), types.MergePatchType, []byte(`{"spec": {"bundle": {"commonLabels": {"a": "b"}}}}`), metav1.PatchOptions{})
		return err
	})
	r.add(rehearsalTime, seconds)
	return err
}

// unused is the scenario "bundles" with templates, surge and drains on.
func unused(ctx context.Context, r *rig) error {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	if err := cmp.Or(l.Close(), r.load(ctx, r.n, "", unusedMemory, "--enable-templates", "--enable-drain", "--enable-surge", "--webhook-url", "https://"+l.Addr().String())); err != nil {
		return err
	}
	_, err = r.countRequests(ctx, unusedRequests, unusedIdle)
	return err
}
