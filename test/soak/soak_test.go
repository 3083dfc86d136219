package soak

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
)

var (
	kills = flag.Int("kills", 12, "how often to kill the controller")
	seed  = flag.Uint64("seed", 1, "the seed of all choices; 0 picks one")
)

const (
	// patience bounds each wait. It is longer than the backoffs of Sheaf and of the control plane.
	patience = 4 * time.Minute
	// pace is the time between edits.
	pace = 150 * time.Millisecond
	// storm is how many kills pass between two checks of convergence.
	storm = 100
	// mostWrites is the longest life of a controller that is to be killed.
	mostWrites = 24
)

// soak is one run. Only the proxy works beside the test's own goroutine.
type soak struct {
	*cluster
	model
	proxy    *proxy
	replicas []*replica
	// Edits and faults draw apart, so that timing does not shift the one by the other.
	edits, faults *rand.Rand
	tally         *tally
}

func TestNothingIsLostUnderFaults(t *testing.T) {
	chosen := cmp.Or(*seed, rand.Uint64N(1e9)+1)
	t.Logf("Seed %d; to repeat: make soak SEED=%[1]d KILLS=%d", chosen, *kills)
	program := build(t)
	s := &soak{
		cluster: startCluster(t), tally: &tally{counts: map[string]int{}},
		edits: rand.New(rand.NewPCG(chosen, 1)), faults: rand.New(rand.NewPCG(chosen, 2)),
	}
	s.proxy = startProxy(s.cluster, rand.New(rand.NewPCG(chosen, 3)), s.tally)
	s.replicas = []*replica{newReplica(t, program, s.proxy), newReplica(t, program, s.proxy)}
	defer func() { t.Logf("Seed %d: %s", chosen, s.tally) }()
	s.populate()
	s.releases = releases{byGeneration: map[int64]release{}, runs: &runs{map[string]sets.Set[types.UID]{}}}
	s.releaseNext(nil)
	s.publishFirst()
	s.protect()

	for kill := 1; kill <= *kills; kill++ {
		s.crash()
		if kill%storm == 0 || kill == *kills {
			s.weather()
			t.Logf("Converged after %d kills", kill)
		} else if kill%10 == 0 {
			t.Logf("%d kills", kill)
		}
	}
}

// crash runs the replicas under faults until the proxy kills the leader at one of its writes.
func (s *soak) crash() {
	s.start()
	if at := s.faults.IntN(60); at < len(outages) {
		s.proxy.killAt(0, false)
		outages[at](s)
		s.start()
	}
	s.proxy.killAt(1+s.faults.IntN(mostWrites), s.faults.IntN(3) > 0)
	switch s.faults.IntN(60) {
	case 0:
		s.restartServer(s.faults.IntN(2) == 0)
	case 1:
		s.recreateKind()
	case 2, 3, 4, 5:
		s.compact()
	case 6, 7, 8:
		s.blindWatch()
	}
	for deadline := time.Now().Add(patience); !s.anyDownWithin(pace); s.edit() {
		require.True(s.t, time.Now().Before(deadline), "the controller has stopped writing")
	}
	s.tally.add("kills")

	// With no leader, the Bundles and their objects hold still and can be compared.
	seen := s.survey()
	require.NoError(s.t, s.checkSafety(seen))
	require.NoError(s.t, s.checkInventory(seen))
	s.learn(seen)
	if seen.bundles[releasedName].Status.RolledBackTo != 0 {
		s.tally.add("kills during a rollback")
	}
	s.edit()
}

// weather has the replicas live through every other fault, and then converge.
func (s *soak) weather() {
	s.proxy.killAt(0, false)
	s.start()
	faults := []func(*soak){func(s *soak) { s.restartServer(false) }, (*soak).recreateKind, (*soak).compact}
	// These take minutes, so a short run meets them only by chance.
	if *kills >= storm {
		faults = slices.Concat(outages, faults, []func(*soak){(*soak).blindWatch})
	}
	for _, fault := range faults {
		s.editFor(5)
		fault(s)
	}
	// No random edit may follow, because one could opt a kind out again.
	s.optIn()
	s.deleteCopies(nil)
	s.proxy.setUnkind(false)
	s.publish(false)

	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	require.NoError(s.t, s.Await(ctx, "every Bundle to converge", func(context.Context) error {
		s.keepRunning()
		s.letAllFinish()
		seen := s.survey()
		require.NoError(s.t, s.checkSafety(seen))
		s.learn(seen)
		s.acceptLosses(seen)
		return s.checkConverged(seen)
	}))
}

// start replaces the replicas that are down, and returns once they are past their start and the proxy is unkind.
func (s *soak) start() {
	s.proxy.setUnkind(true)
	s.revive()
}

// revive frees the Lease of a leader that was killed, which either replica may then take. One that has exited may have a successor already.
func (s *soak) revive() {
	down := slices.DeleteFunc(slices.Clone(s.replicas), func(r *replica) bool { return !r.down() })
	if slices.ContainsFunc(down, func(r *replica) bool { return r.hasLed() && r.life.Load().killed.Load() }) {
		s.set(leases, "sheaf", "", "spec", "holderIdentity")
	}
	for _, r := range down {
		r.route.starting.Store(true)
		r.start()
		s.await("a replica to register its webhook", func(context.Context) error {
			if r.route.starting.Load() && !r.down() {
				return errors.New("it has not")
			}
			return nil
		})
	}
}

func (s *soak) anyDownWithin(d time.Duration) bool {
	return wait.PollUntilContextTimeout(s.t.Context(), d/10, d, true, func(context.Context) (bool, error) {
		return slices.ContainsFunc(s.replicas, (*replica).down), nil
	}) == nil
}

func (s *soak) editFor(edits int) {
	for range edits {
		s.edit()
		s.keepRunning()
	}
}

// keepRunning lets a moment pass. A leader may lose its Lease while the server restarts, and the kubelet would then restart it.
func (s *soak) keepRunning() {
	if s.anyDownWithin(pace) {
		s.tally.add("Leases lost")
		s.revive()
	}
}

// restartServer can turn the watch cache off, since it hides compaction from watches.
func (s *soak) restartServer(watchCache bool) {
	require.NoError(s.t, s.RestartAPIServer(s.t.Context(), "--watch-cache="+strconv.FormatBool(watchCache)))
	s.awaitKinds()
	s.tally.add("server restarts")
}

// compact also cuts the watches, which then resume from revisions that are gone.
func (s *soak) compact() {
	s.await("a compaction", s.Compact)
	for _, server := range s.proxy.servers {
		server.CloseClientConnections()
	}
	s.tally.add("compactions")
}
