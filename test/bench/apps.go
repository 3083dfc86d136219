package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"

	"sheaf.dev/sheaf/internal/bundle/drift"
)

// Measures of the scenario "apps".
const (
	appBeside100   = "processor time for one more application beside 100, ms"
	appBeside1000  = "the same beside 1,000, ms"
	apps200        = "200 applications ready, s"
	apps2000       = "2,000 applications ready, s"
	appsMemory     = "peak memory at 2,000 applications, MB"
	appsSpread     = "N applications over 100 namespaces ready, s"
	appsReplayed   = "their replay, s"
	appsObserved   = "the same until the last Deployment has a status, s"
	requestsPerApp = "requests per new application"
	cpuPerApp      = "processor time per new application, ms"
)

const namespaces = 100

func selectorOf(name string) string {
	return fmt.Sprintf(`{"app.kubernetes.io/name": "web", "app.kubernetes.io/instance": %q}`, name)
}

// deployment has no replica, since the cluster has no node.
func deployment(name string) *unstructured.Unstructured {
	return parse(`{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": %q}, "spec": {"replicas": 0, "selector": {"matchLabels": %s},
		"template": {"metadata": {"labels": %[2]s}, "spec": {"containers": [{"name": "web", "image": "example.invalid/web"}]}}}}`, name, selectorOf(name))
}

func objectsOfApp(name string) []*unstructured.Unstructured {
	return []*unstructured.Unstructured{configMap(name, "declared"), widget("Widget", name, "declared"), deployment(name),
		parse(`{"apiVersion": "v1", "kind": "Service", "metadata": {"name": %q}, "spec": {"clusterIP": "None", "selector": %s, "ports": [{"port": 80}]}}`, name, selectorOf(name))}
}

// application has a Deployment, and so a PodDisruptionBudget.
func application(name string) *unstructured.Unstructured {
	return bundleOf(name, func(int) int { return -1 }, objectsOfApp(name)...)
}

// spreadApplication is the ith of those that are spread over so many namespaces.
func spreadApplication(i, over int) *unstructured.Unstructured {
	b := application(bundleName(i))
	b.SetNamespace(fmt.Sprint("team-", i%over))
	return b
}

func (r *rig) createNamespaces(ctx context.Context, count int) error {
	core := kubernetes.NewForConfigOrDie(r.Config).CoreV1()
	return each(ctx, count, func(ctx context.Context, i int) error {
		_, err := core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: spreadApplication(i, count).GetNamespace()}}, metav1.CreateOptions{})
		return err
	})
}

// spreadApps times N applications over a hundred namespaces.
func spreadApps(ctx context.Context, r *rig) error {
	if err := errors.Join(r.createNamespaces(ctx, namespaces), r.startController(ctx)); err != nil {
		return err
	}
	seconds, err := r.converge(ctx, r.n, func(i int) *unstructured.Unstructured { return spreadApplication(i, namespaces) })
	r.add(appsSpread, seconds)
	return errors.Join(err, r.countEach(ctx, requestsPerApp), r.noteProcessorTime(cpuPerApp))
}

// withObjects returns an application, and the objects that Sheaf would create for it.
func withObjects(b *unstructured.Unstructured) (_ *unstructured.Unstructured, builders []builder) {
	for _, obj := range append(objectsOfApp(b.GetName()), parse(`{"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "%s-pdb"},
		"spec": {"maxUnavailable": 1, "selector": {"matchLabels": %s}}}`, b.GetName(), selectorOf(b.GetName()))) {
		builders = append(builders, func(_, _ string) *unstructured.Unstructured { return obj.DeepCopy() })
	}
	return b, builders
}

// replayApps is the replay of spreadApps. It does not wait for a Deployment to be ready, as Sheaf must, so it also notes when the last one gets a status.
func replayApps(ctx context.Context, r *rig) error {
	if err := r.createNamespaces(ctx, namespaces); err != nil {
		return err
	}
	start := time.Now()
	seconds, err := r.replayAll(ctx, r.n, func(i int) (*unstructured.Unstructured, []builder) {
		return withObjects(spreadApplication(i, namespaces))
	})
	r.add(appsReplayed, seconds)
	if err != nil {
		return err
	}
	last := deployment(bundleName(r.n - 1))
	last.SetNamespace(spreadApplication(r.n-1, namespaces).GetNamespace())
	err = r.Await(ctx, "the last Deployment's status", func(ctx context.Context) error {
		live, err := resourceOf(r.admin, last).Get(ctx, last.GetName(), metav1.GetOptions{})
		if err == nil && drift.Field("status", "observedGeneration").Get(live.Object) == nil {
			err = errors.New("it has none")
		}
		return err
	})
	r.add(appsObserved, time.Since(start).Seconds())
	return err
}

// apps fills one namespace in four steps. After the first and the third, it measures a few more applications, one at a time.
func apps(ctx context.Context, r *rig) error {
	if err := r.startController(ctx); err != nil {
		return err
	}
	created, total := 0, 0.0
	for _, step := range []struct {
		count         int
		time, oneMore string
	}{{100, "", appBeside100}, {200, apps200, ""}, {1000, "", appBeside1000}, {2000, apps2000, ""}} {
		seconds, err := r.converge(ctx, step.count-created, func(i int) *unstructured.Unstructured { return application(bundleName(created + i)) })
		_, failed := r.quiet(ctx)
		if err := errors.Join(err, failed); err != nil {
			return err
		}
		created, total = step.count, total+seconds
		if step.time != "" {
			r.add(step.time, total)
		} else if err := r.oneMoreApplication(ctx, step.oneMore, step.count); err != nil {
			return err
		}
	}
	return r.notePeakMemory(appsMemory)
}

func (r *rig) oneMoreApplication(ctx context.Context, measure string, beside int) error {
	const samples = 20
	before, err := r.controller.cpuSeconds()
	for i := 0; i < samples && err == nil; i++ {
		_, err = r.converge(ctx, 1, func(int) *unstructured.Unstructured { return application(fmt.Sprint("beside-", beside, "-", i)) })
	}
	_, quietErr := r.quiet(ctx)
	after, afterErr := r.controller.cpuSeconds()
	r.add(measure, 1000*(after-before)/samples)
	return errors.Join(err, quietErr, afterErr)
}
