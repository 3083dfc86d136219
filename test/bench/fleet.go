package main

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Measures of the scenario "fleet".
const (
	fleetTenth         = "2 N applications over N namespaces ready, s"
	fleetReady         = "20 N applications over N namespaces ready, s"
	fleetMemory        = "peak memory with them, MB"
	fleetRestartWrites = "writes at a restart with them"
	fleetRestartMemory = "peak memory at that restart, MB"
	fleetTenthReplayed = "the replay of 2 N applications, s"
	fleetReplayed      = "the replay of 20 N applications, s"
)

// fleet creates 20 N applications in two steps, and then restarts the controller.
func fleet(ctx context.Context, r *rig) error {
	if err := errors.Join(r.createNamespaces(ctx, r.n), r.startController(ctx)); err != nil {
		return err
	}
	created, total := 0, 0.0
	for _, step := range []struct {
		count   int
		measure string
	}{{2 * r.n, fleetTenth}, {20 * r.n, fleetReady}} {
		seconds, err := r.converge(ctx, step.count-created, func(i int) *unstructured.Unstructured { return spreadApplication(created+i, r.n) })
		if err != nil {
			return err
		}
		created, total = step.count, total+seconds
		r.add(step.measure, total)
	}
	before, err := r.quiet(ctx)
	if err := errors.Join(err, r.notePeakMemory(fleetMemory), r.stopController(), r.startController(ctx)); err != nil {
		return err
	}
	err = r.Await(ctx, "every application to be checked", func(ctx context.Context) error {
		if !r.controller.hasReportedOn(ctx, created) {
			return errors.New("some have had no pass")
		}
		return r.controller.checkIdle(ctx, "Deployment.apps", "PodDisruptionBudget.policy", "Service", "ConfigMap", "Widget."+group)
	})
	after, failed := r.quiet(ctx)
	if err := errors.Join(err, failed); err != nil {
		return err
	}
	r.add(fleetRestartWrites, countVerbs(after[len(before):], writeVerbs...))
	return r.notePeakMemory(fleetRestartMemory)
}

// replayFleet is the replay of fleet. It shows how the control plane alone slows down as it fills.
func replayFleet(ctx context.Context, r *rig) error {
	if err := r.createNamespaces(ctx, r.n); err != nil {
		return err
	}
	replayRange := func(from, to int) (float64, error) {
		return r.replayAll(ctx, to-from, func(i int) (*unstructured.Unstructured, []builder) {
			return withObjects(spreadApplication(from+i, r.n))
		})
	}
	tenth, err := replayRange(0, 2*r.n)
	if err != nil {
		return err
	}
	r.add(fleetTenthReplayed, tenth)
	rest, err := replayRange(2*r.n, 20*r.n)
	r.add(fleetReplayed, tenth+rest)
	return err
}
