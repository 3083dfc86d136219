package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// Measures of the scenario "surge".
const (
	evictionAlone   = "eviction of an unprotected pod with no webhook, ms"
	evictionGuarded = "the same through the webhook, ms"
	surgeMemory     = "peak memory with surge, MB"
	surgeCrowded    = "the same beside 5,000 unprotected pods, MB"
)

// evictions times the webhook, and measures its memory in an empty cluster and beside many pods.
// No node runs the pods, and their Deployments are paused, so the benchmark makes them itself.
func evictions(ctx context.Context, r *rig) error {
	const pods, podsEach, samples = 5000, 5, 200
	core := kubernetes.NewForConfigOrDie(r.Config)
	podName := func(i int) string { return fmt.Sprintf("app-%d-abcdef-%05d", i/podsEach, i) }
	spec := corev1.PodSpec{SchedulerName: "none", Containers: []corev1.Container{{Name: "main", Image: "example.invalid/app"}}}
	createPod := func(ctx context.Context, i int) error {
		_, err := core.CoreV1().Pods(metav1.NamespaceDefault).Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: podName(i)}, Spec: spec}, metav1.CreateOptions{})
		return err
	}
	evictPod := func(ctx context.Context, name string) error {
		return core.CoreV1().Pods(metav1.NamespaceDefault).EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name}})
	}
	evict := func(measure string, first int) error {
		var times []float64
		for i := first; i < first+samples; i++ {
			start := time.Now()
			if err := evictPod(ctx, podName(i)); err != nil {
				return err
			}
			times = append(times, time.Since(start).Seconds()*1000)
		}
		if measure != "" {
			r.add(measure, median(times))
		}
		return nil
	}
	guarded := func(memory, latency string, first int) error {
		l, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		if err := cmp.Or(l.Close(), r.startController(ctx, "--enable-surge", "--webhook-url", "https://"+l.Addr().String())); err != nil {
			return err
		}
		if err := r.Await(ctx, "the server to call the webhook", func(ctx context.Context) error {
			_ = evictPod(ctx, "absent") // Only the call counts.
			page, _ := r.controller.scrape(ctx)
			_, err := numberAfter(page, `sheaf_surge_webhook_duration_seconds_count{answer="allowed"}`)
			return err
		}); err != nil {
			return err
		}
		if err := evict(latency, first); err != nil {
			return err
		}
		return cmp.Or(r.notePeakMemory(memory), r.stopController())
	}

	if err := r.Await(ctx, "the default service account", func(ctx context.Context) error { return createPod(ctx, 3*samples+pods) }); err != nil {
		return err
	}
	if err := each(ctx, samples, createPod); err != nil {
		return err
	}
	if err := guarded(surgeMemory, "", 0); err != nil {
		return err
	}
	if err := each(ctx, pods+2*samples, func(ctx context.Context, i int) error {
		labels := map[string]string{"app": fmt.Sprint("app-", i/podsEach)}
		if i%podsEach == 0 {
			if _, err := core.AppsV1().Deployments(metav1.NamespaceDefault).Create(ctx, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: labels["app"]}, Spec: appsv1.DeploymentSpec{
				Paused: true, Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec},
			}}, metav1.CreateOptions{}); err != nil {
				return err
			}
		}
		return createPod(ctx, i)
	}); err != nil {
		return err
	}
	// The controller manager is still busy with the new Deployments.
	if err := r.Await(ctx, "the Deployments' status", func(ctx context.Context) error {
		list, err := core.AppsV1().Deployments(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{})
		if err == nil && slices.ContainsFunc(list.Items, func(d appsv1.Deployment) bool { return d.Status.ObservedGeneration == 0 }) {
			err = errors.New("some have none")
		}
		return err
	}); err != nil {
		return err
	}
	if err := evict(evictionAlone, 0); err != nil {
		return err
	}
	return guarded(surgeCrowded, evictionGuarded, samples)
}
