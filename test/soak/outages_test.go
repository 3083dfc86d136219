package soak

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// outages are the faults that take several steps, during which the proxy kills no replica.
var outages = []func(*soak){(*soak).freezeLeader, (*soak).moveBetweenShards, (*soak).restoreEtcd, (*soak).changeVersion}

// editUntil keeps the replicas running and the users busy until something holds.
func (s *soak) editUntil(what string, holds func() bool) {
	s.await(what, func(context.Context) error {
		if holds() {
			return nil
		}
		s.editFor(1)
		return errors.New("not yet")
	})
}

// freezeLeader pauses the leader at one of its writes, and wakes it when the standby has applied newer specs.
func (s *soak) freezeLeader() {
	s.proxy.doomAt(1+s.faults.IntN(mostWrites), fate{freezes: true})
	var at int
	s.editUntil("the leader to be frozen", func() bool {
		at = slices.IndexFunc(s.replicas, func(r *replica) bool { return r.life.Load().frozen.Load() })
		return at >= 0
	})
	frozen := s.replicas[at].life.Load()
	s.editUntil("the standby to lead", s.replicas[1-at].hasLed)
	s.editFor(20)
	require.NoError(s.t, frozen.cmd.Process.Signal(syscall.SIGCONT))
	s.editUntil("the deposed leader to exit", func() bool { return s.replicas[at].life.Load() != frozen })
	s.tally.add("leaders frozen")
}

// moveBetweenShards runs the replicas as two shards for a while. Each move comes with an edit.
func (s *soak) moveBetweenShards() {
	runAs := func(selectors ...string) {
		for i, r := range s.replicas {
			r.kill()
			r.shard = selectors[i]
		}
		s.revive()
	}
	runAs("shard", "!shard")
	for range 20 {
		b := pick(s.edits, s.living())
		s.add(b)
		s.keepRunning()
		s.set(bundles, b.name, pick(s.edits, []any{"b", nil}), "metadata", "labels", "shard")
		s.drop(b)
		s.tally.add("moves between shards")
	}
	s.editFor(10)
	runAs("", "")
}

// restoreEtcd erases a spec that has no resources. The model never hears of it, so applying it after the restore is a loss.
func (s *soak) restoreEtcd() {
	require.NoError(s.t, s.SaveEtcd(s.t.Context()))
	s.awaitKinds()
	// The server writes as it starts, so a restore must lose more than that.
	for range 1000 {
		_, err := s.Revision(s.t.Context())
		require.NoError(s.t, err)
	}
	for _, b := range s.living() {
		s.set(bundles, b.name, []any{}, "spec", "resources")
		s.keepRunning()
	}
	s.protected.doomed = []*life{s.replicas[0].life.Load(), s.replicas[1].life.Load()}
	require.NoError(s.t, s.RestoreEtcd(s.t.Context()))
	s.awaitKinds()
	s.tally.add("restores of etcd")
}

// changeVersion moves the Widgets to a new API version as an operator's upgrade does, and removes the old one.
func (s *soak) changeVersion() {
	old, next := s.versions[widgets.name][0], strings.ReplaceAll(s.fresh("v"), "-", "")
	s.versions[widgets.name] = []string{next, old}
	s.define(widgets, true)
	s.awaitKinds()
	for _, b := range s.living() {
		s.submit(b)
		s.keepRunning()
	}
	for _, obj := range s.list(widgets) {
		s.await("a migration of "+obj.GetName(), func(ctx context.Context) error {
			_, err := s.client(widgets).Patch(ctx, obj.GetName(), types.MergePatchType, []byte("{}"), metav1.PatchOptions{FieldManager: otherClient})
			return client.IgnoreNotFound(err)
		})
	}
	s.await("the stored versions", func(ctx context.Context) error {
		_, err := s.client(crds).Patch(ctx, widgets.crd(), types.MergePatchType, fmt.Appendf(nil, `{"status": {"storedVersions": [%q]}}`, next), metav1.PatchOptions{}, "status")
		return err
	})
	s.versions[widgets.name] = []string{next}
	s.define(widgets, true)
	s.tally.add("versions changed")
}

func (s *soak) blindWatch() {
	s.proxy.blind(pick(s.faults, []kind{configMaps, widgets, deployments, claims, budgets, bundles, crds}).plural())
	s.tally.add("watches blinded")
}
