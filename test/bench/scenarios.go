package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"sheaf.dev/sheaf/internal/testcluster"
)

// Measures.
const (
	floorReady         = "floor: N ready, s"
	replayReady        = "replay: N ready, s"
	cpuPerBundle       = "processor time per new Bundle, ms"
	ready              = "N Bundles ready, s"
	requestsPerBundle  = "requests per new Bundle"
	floorUndo          = "floor: an edit undone, ms"
	undo               = "an edit undone, ms"
	undoRequests       = "requests per edit"
	idleRequests       = "requests while idle"
	restartReads       = "reads at a restart"
	restartWrites      = "writes at a restart"
	memory             = "peak memory, MB"
	crowdedMemory      = "the same in a crowded cluster, MB"
	tenfoldReady       = "10 N Bundles ready, s"
	tenfoldMemory      = "peak memory at 10 N, MB"
	listedAfterRestart = "restart at 10 N: all kinds listed, s"
	newAfterRestart    = "then a new Bundle ready, s"
	recheckedAfter     = "rechecks that it overtook"
	optInToObject      = "opt-in to object beside 200 opted-in CRDs, s"
)

var writeVerbs = []string{"create", "update", "patch", "delete"}

func isDeclared(obj *unstructured.Unstructured) bool {
	value, _, _ := unstructured.NestedString(obj.Object, "data", "key")
	return value == "declared"
}

func setKey(ctx context.Context, maps dynamic.ResourceInterface, name, value string) error {
	_, err := maps.Patch(ctx, name, types.MergePatchType, fmt.Appendf(nil, `{"data": {"key": %q}}`, value), metav1.PatchOptions{})
	return err
}

// editAll edits the ConfigMaps of some Bundles, one at a time, and notes the median time until the edit is seen undone.
func (r *rig) editAll(ctx context.Context, measure string) (edits int, err error) {
	var samples []float64
	for i := range min(r.n, 100) {
		target := configMap(bundleName(i)+"-first", "")
		seconds, err := r.timed(ctx, target, 1, isDeclared, func(ctx context.Context) error {
			return setKey(ctx, resourceOf(r.admin, target), target.GetName(), "edited")
		})
		samples = append(samples, 1000*seconds)
		if err != nil {
			return 0, err
		}
	}
	r.add(measure, median(samples))
	return len(samples), nil
}

// converge creates Bundles, and returns the seconds until all are Ready.
func (r *rig) converge(ctx context.Context, n int, build func(i int) *unstructured.Unstructured) (float64, error) {
	return r.timed(ctx, usualBundle("any"), n, isReady, func(ctx context.Context) error {
		return each(ctx, n, func(ctx context.Context, i int) error { return create(ctx, r.admin, build(i)) })
	})
}

// load starts the controller, gives it n usual Bundles, and notes the measures that are named.
func (r *rig) load(ctx context.Context, n int, timeMeasure, memoryMeasure string, flags ...string) error {
	if err := r.startController(ctx, flags...); err != nil {
		return err
	}
	seconds, err := r.converge(ctx, n, func(i int) *unstructured.Unstructured { return usualBundle(bundleName(i)) })
	if err != nil {
		return err
	}
	if timeMeasure != "" {
		r.add(timeMeasure, seconds)
	}
	if _, err := r.quiet(ctx); err != nil {
		return err
	}
	return r.notePeakMemory(memoryMeasure)
}

// noteProcessorTime notes the controller's processor time since its start, for each of N.
func (r *rig) noteProcessorTime(measure string) error {
	seconds, err := r.controller.cpuSeconds()
	r.add(measure, 1000*seconds/float64(r.n))
	return err
}

// countEach notes the requests so far for each of N.
func (r *rig) countEach(ctx context.Context, measure string) error {
	loaded, err := r.quiet(ctx)
	// Lists and watches start once, not for each Bundle.
	perObject := slices.DeleteFunc(slices.Clone(loaded), func(r testcluster.Request) bool { return r.Namespace == "" })
	r.add(measure, float64(len(perObject))/float64(r.n))
	return err
}

// countRequests is countEach, and then notes the requests of a quiet time. It returns all of them.
func (r *rig) countRequests(ctx context.Context, eachMeasure, idleMeasure string) ([]testcluster.Request, error) {
	err := r.countEach(ctx, eachMeasure)
	loaded, failed := r.Requests(user)
	if err := errors.Join(err, failed); err != nil {
		return nil, err
	}
	idle, err := r.quiet(ctx)
	r.add(idleMeasure, float64(len(idle)-len(loaded)))
	return idle, err
}

func bundles(ctx context.Context, r *rig) error {
	if err := r.load(ctx, r.n, ready, memory); err != nil {
		return err
	}
	if err := r.noteProcessorTime(cpuPerBundle); err != nil {
		return err
	}
	idle, err := r.countRequests(ctx, requestsPerBundle, idleRequests)
	if err != nil {
		return err
	}

	edits, err := r.editAll(ctx, undo)
	edited, failed := r.quiet(ctx)
	if err := errors.Join(err, failed); err != nil {
		return err
	}
	r.add(undoRequests, float64(len(edited)-len(idle))/float64(edits))

	err = errors.Join(r.stopController(), r.startController(ctx))
	restarted, failed := r.quiet(ctx)
	if err := errors.Join(err, failed); err != nil {
		return err
	}
	r.add(restartReads, countVerbs(restarted[len(edited):], "get", "list", "watch"))
	r.add(restartWrites, countVerbs(restarted[len(edited):], writeVerbs...))
	return nil
}

// crowded adds 10,000 foreign ConfigMaps of 4 KB, and 300 CRDs that are not opted in.
func crowded(ctx context.Context, r *rig) error {
	if err := errors.Join(
		each(ctx, 300, func(ctx context.Context, i int) error {
			return create(ctx, r.admin, crd(fmt.Sprint("Other", i), false))
		}),
		each(ctx, 10_000, func(ctx context.Context, i int) error {
			return create(ctx, r.admin, configMap(fmt.Sprint("foreign-", i), strings.Repeat("x", 4096)))
		})); err != nil {
		return err
	}
	return r.load(ctx, r.n, "", crowdedMemory)
}

func tenfold(ctx context.Context, r *rig) error {
	if err := errors.Join(r.load(ctx, 10*r.n, tenfoldReady, tenfoldMemory), r.stopController(), r.startController(ctx)); err != nil {
		return err
	}
	start := time.Now()
	var passes float64
	count := func(ctx context.Context) (err error) {
		passes, err = r.controller.passes(ctx)
		return err
	}
	if err := r.Await(ctx, "the lists", count); err != nil {
		return err
	}
	r.add(listedAfterRestart, time.Since(start).Seconds())

	seconds, err := r.converge(ctx, 1, func(int) *unstructured.Unstructured { return usualBundle("new") })
	if err := errors.Join(err, count(ctx)); err != nil {
		return err
	}
	r.add(newAfterRestart, seconds)
	before := passes
	err = r.Await(ctx, "the rechecks to end", func(ctx context.Context) error {
		last := passes
		if err := count(ctx); err != nil || passes > last || passes == before && time.Since(start) < time.Minute/2 {
			return errors.Join(err, errors.New("they go on"))
		}
		return nil
	})
	r.add(recheckedAfter, passes-before)
	return err
}

// large times one Bundle of ConfigMaps, each taking the UID of the one before, or of the first.
func large(ctx context.Context, r *rig) error {
	if err := r.startController(ctx); err != nil {
		return err
	}
	run := func(shape string, size int) (float64, error) {
		name := fmt.Sprint(shape, size)
		objects := []*unstructured.Unstructured{configMap(name, "")}
		for i := 1; i < size; i++ {
			objects = append(objects, configMap(fmt.Sprint(name, "-", i), uid))
		}
		needs := func(i int) int { return i - 1 }
		if shape == "fan" {
			needs = func(i int) int { return min(i, 1) - 1 }
		}
		return r.converge(ctx, 1, func(int) *unstructured.Unstructured { return bundleOf(name, needs, objects...) })
	}
	if _, err := run("warm", 10); err != nil {
		return err
	}
	for _, shape := range []string{"chain", "fan"} {
		for _, size := range []int{100, 1000} {
			_, err := r.quiet(ctx)
			seconds, failed := run(shape, size)
			if err := errors.Join(err, failed); err != nil {
				return err
			}
			r.add(fmt.Sprintf("%s of %d, s", shape, size), seconds)
		}
	}
	return nil
}

func optIn(ctx context.Context, r *rig) error {
	const others, trials = 200, 9
	kind := func(i int) string { return fmt.Sprint("Kind", i) }
	waiting := func(i int) *unstructured.Unstructured { return widget(kind(i), "waiting", "") }
	if err := each(ctx, others+trials, func(ctx context.Context, i int) error {
		if err := create(ctx, r.admin, crd(kind(i), i >= trials)); err != nil || i >= trials {
			return err
		}
		return create(ctx, r.admin, bundleOf(bundleName(i), func(int) int { return -1 }, waiting(i)))
	}); err != nil {
		return err
	}
	// A kind's first request starts its cache in the server, which refuses a watch from before that.
	for i := range trials {
		if err := r.Await(ctx, "a new kind", func(ctx context.Context) error {
			_, err := resourceOf(r.admin, waiting(i)).List(ctx, metav1.ListOptions{})
			return err
		}); err != nil {
			return err
		}
	}
	if err := r.startController(ctx); err != nil {
		return err
	}
	if _, err := r.quiet(ctx); err != nil {
		return err
	}

	var samples []float64
	for i := range trials {
		definition := crd(kind(i), true)
		seconds, err := r.timed(ctx, waiting(i), 1, func(*unstructured.Unstructured) bool { return true }, func(ctx context.Context) error {
			_, err := resourceOf(r.admin, definition).Patch(ctx, definition.GetName(), types.MergePatchType,
				[]byte(`{"metadata": {"annotations": {"sheaf.dev/enabled": "true"}}}`), metav1.PatchOptions{})
			return err
		})
		samples = append(samples, seconds)
		if err != nil {
			return err
		}
	}
	r.add(optInToObject, median(samples))
	return nil
}
