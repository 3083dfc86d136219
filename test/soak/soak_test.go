package soak

import (
	"cmp"
	"context"
	"flag"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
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
	proxy      *proxy
	controller *controller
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
	s.controller = newController(t, program, s.proxy.kubeconfig)
	defer func() { t.Logf("Seed %d: %s", chosen, s.tally) }()
	s.populate()
	s.releases = releases{byGeneration: map[int64]release{}, runs: &runs{map[string]sets.Set[types.UID]{}}}
	s.releaseNext(nil)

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

// crash runs a controller under faults until the proxy kills it at one of its writes.
func (s *soak) crash() {
	s.start()
	s.proxy.killAt(1+s.faults.IntN(mostWrites), s.faults.IntN(3) > 0, s.controller.killer())
	switch s.faults.IntN(60) {
	case 0:
		s.restartServer(s.faults.IntN(2) == 0)
	case 1:
		s.recreateKind()
	case 2, 3, 4, 5:
		s.compact()
	}
	for deadline := time.Now().Add(patience); !s.controller.endsWithin(pace); s.edit() {
		require.True(s.t, time.Now().Before(deadline), "the controller has stopped writing")
	}
	s.tally.add("kills")

	// With no controller, the Bundles and their objects hold still and can be compared.
	seen := s.survey()
	require.NoError(s.t, s.checkSafety(seen))
	require.NoError(s.t, s.checkInventory(seen))
	s.learn(seen)
	if seen.bundles[releasedName].Status.RolledBackTo != 0 {
		s.tally.add("kills during a rollback")
	}
	s.edit()
}

// weather has one controller live through every other fault, and then converge.
func (s *soak) weather() {
	s.start()
	for _, fault := range []func(){func() { s.restartServer(false) }, s.recreateKind, s.compact, s.optIn} {
		for range 5 {
			s.edit()
			require.False(s.t, s.controller.endsWithin(pace))
		}
		fault()
	}
	s.deleteCopies(nil)
	s.proxy.calm()

	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	require.NoError(s.t, s.Await(ctx, "every Bundle to converge", func(context.Context) error {
		require.False(s.t, s.controller.endsWithin(pace))
		seen := s.survey()
		require.NoError(s.t, s.checkSafety(seen))
		s.learn(seen)
		return s.checkConverged(seen)
	}))
	s.controller.stop()
}

// start returns once a new controller is past its start, and the proxy has turned unkind.
func (s *soak) start() {
	working := s.proxy.expectController()
	s.controller.start()
	s.await("the controller to ask for Bundles", func(context.Context) error {
		require.False(s.t, s.controller.endsWithin(0))
		return working()
	})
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
	s.proxy.server.CloseClientConnections()
	s.tally.add("compactions")
}
