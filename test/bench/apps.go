package main

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Measures of the scenario "apps".
const (
	appBeside100  = "processor time for one more application beside 100, ms"
	appBeside1000 = "the same beside 1,000, ms"
	apps200       = "200 applications ready, s"
	apps2000      = "2,000 applications ready, s"
	appsMemory    = "peak memory at 2,000 applications, MB"
)

// application has a Deployment, and so a PodDisruptionBudget. The Deployment has no replica, since the cluster has no node.
func application(name string) *unstructured.Unstructured {
	selector := fmt.Sprintf(`{"app.kubernetes.io/name": "web", "app.kubernetes.io/instance": %q}`, name)
	return bundleOf(name, func(int) int { return -1 }, configMap(name, "declared"), widget("Widget", name, "declared"),
		parse(`{"apiVersion": "v1", "kind": "Service", "metadata": {"name": %q}, "spec": {"clusterIP": "None", "selector": %s, "ports": [{"port": 80}]}}`, name, selector),
		parse(`{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": %q}, "spec": {"replicas": 0, "selector": {"matchLabels": %s},
			"template": {"metadata": {"labels": %[2]s}, "spec": {"containers": [{"name": "web", "image": "example.invalid/web"}]}}}}`, name, selector))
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
	megabytes, err := r.controller.peakMemory()
	r.add(appsMemory, megabytes)
	return err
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
