// Command bench measures the built controller, with default flags, against a
// bare client. Each run of each scenario has a fresh control plane. It reads
// memory from /proc, so it needs Linux.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
)

// figures are the samples of each measure, one a run.
type figures map[string][]float64

func (f figures) add(measure string, sample float64) {
	log.Printf("  %s: %.4g", measure, sample)
	f[measure] = append(f[measure], sample)
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

type scenario struct {
	name string
	run  func(context.Context, *rig) error
}

var scenarios = []scenario{
	{"floor", floor}, {"replay", replay}, {"bundles", bundles}, {"instances", instances}, {"unused", unused}, {"rehearsal", rehearsal},
	{"crowded", crowded}, {"tenfold", tenfold}, {"apps", apps}, {"apps-replay", replayApps}, {"apps-spread", spreadApps}, {"fleet", fleet},
	{"fleet-replay", replayFleet}, {"large", large}, {"optin", optIn}, {"hostile", hostile}, {"surge", evictions},
}

// baselines are the scenarios that run no controller.
var baselines = []string{"floor", "replay", "apps-replay", "fleet-replay"}

// report is each measure, with the one that it is a ratio of.
var report = []struct{ measure, against string }{
	{floorReady, ""}, {replayReady, floorReady}, {ready, floorReady}, {ready, replayReady}, {requestsPerBundle, ""}, {cpuPerBundle, ""},
	{instancesReady, ready}, {cpuPerInstance, ""}, {requestsPerInstance, ""}, {idleWithInstances, ""}, {tenfoldInstances, ""}, {rehearsalTime, tenfoldInstances},
	{unusedMemory, memory}, {unusedRequests, ""}, {unusedIdle, ""},
	{floorUndo, ""}, {undo, floorUndo}, {undoRequests, ""},
	{idleRequests, ""}, {restartReads, ""}, {restartWrites, ""},
	{memory, ""}, {crowdedMemory, memory},
	{tenfoldReady, ready}, {tenfoldMemory, ""}, {listedAfterRestart, ""}, {newAfterRestart, ""}, {recheckedAfter, ""},
	{"chain of 100, s", ""}, {"chain of 1000, s", "chain of 100, s"}, {"fan of 100, s", ""}, {"fan of 1000, s", "fan of 100, s"},
	{appBeside100, ""}, {appBeside1000, appBeside100}, {apps200, ""}, {apps2000, apps200}, {appsMemory, ""},
	{appsReplayed, ""}, {appsObserved, appsReplayed}, {appsSpread, appsReplayed}, {requestsPerApp, ""}, {cpuPerApp, ""},
	{fleetTenthReplayed, ""}, {fleetReplayed, fleetTenthReplayed}, {fleetReady, fleetReplayed},
	{fleetTenth, ""}, {fleetReady, fleetTenth}, {fleetMemory, ""}, {fleetRestartWrites, ""}, {fleetRestartMemory, ""},
	{optInToObject, ""},
	{newAlone, ""}, {newDuringArrival, newAlone}, {newBesideHostile, newAlone}, {hostileMemory, ""}, {hostileCPU, ""},
	{evictionAlone, ""}, {evictionGuarded, evictionAlone}, {surgeMemory, ""}, {surgeCrowded, surgeMemory},
}

func main() {
	var s settings
	flag.StringVar(&s.binary, "sheaf", "bin/sheaf", "the controller")
	flag.IntVar(&s.n, "n", 500, "Bundles")
	flag.StringVar(&s.flags, "flags", "", "more flags for the controller, such as --pprof-bind-address=127.0.0.1:6060")
	other := flag.String("against", "", "a second controller, which takes turns with the first in each round")
	runs := flag.Int("runs", 3, "runs of each scenario")
	only := flag.String("only", "", "scenarios to run, separated by commas (default: all)")
	flag.Parse()
	log.SetFlags(log.Ltime)
	ctrllog.SetLogger(logr.Discard())
	if err := run(signals.SetupSignalHandler(), s, *other, *runs, *only); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, s settings, other string, runs int, only string) error {
	if s.n < 1 || s.n > 2000 || runs < 1 {
		return errors.New("-n must be from 1 to 2000, and -runs at least 1")
	}
	chosen := scenarios
	if only != "" {
		chosen = nil
		for name := range strings.SplitSeq(only, ",") {
			i := slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == name })
			if i < 0 {
				return fmt.Errorf("there is no scenario %q", name)
			}
			chosen = append(chosen, scenarios[i])
		}
	}

	results := map[string]figures{s.binary: {}, other: {}}
	binaries := []string{s.binary}
	if other != "" {
		binaries = append(binaries, other)
	}
	for i := range runs {
		for _, sc := range chosen {
			for _, binary := range binaries {
				if binary != s.binary && slices.Contains(baselines, sc.name) {
					continue
				}
				log.Printf("run %d of %d: %s, %s", i+1, runs, sc.name, binary)
				if err := withRig(ctx, settings{binary, s.flags, s.n}, results[binary], sc.run); err != nil {
					return fmt.Errorf("%s: %w", sc.name, err)
				}
			}
		}
		slices.Reverse(binaries)
	}
	return printReport(fmt.Sprintf("N = %d, %d runs", s.n, runs), results[s.binary], results[other])
}

func describe(samples []float64) string {
	return fmt.Sprintf("%.4g (%.4g to %.4g)", median(samples), slices.Min(samples), slices.Max(samples))
}

func printReport(title string, results, other figures) error {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintf(w, "%s\tmedian (range)\tratio\n", title)
	for _, row := range report {
		samples := results[row.measure]
		if samples == nil {
			continue
		}
		var ratios []string
		if base := results[row.against]; base != nil {
			ratios = append(ratios, fmt.Sprintf("%.3g× of %q", median(samples)/median(base), row.against))
		}
		if base := other[row.measure]; base != nil && median(base) > 0 {
			ratios = append(ratios, fmt.Sprintf("%.3g× of the other controller's %s", median(samples)/median(base), describe(base)))
		}
		_, _ = fmt.Fprintf(w, "%s\t%s\t%s\n", row.measure, describe(samples), strings.Join(ratios, "; "))
	}
	return w.Flush()
}
