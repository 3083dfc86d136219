package plan

import (
	"encoding/json"
	"fmt"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestRandomEditsPruneExactlyWhatLeftTheSpec(t *testing.T) {
	const seeds, edits = 200, 6
	taken := map[RemovalAction]int{}
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			b := &v1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: "shop", Namespace: home.Namespace, UID: "u"}}
			s := newServer(t, b, "value")
			// mayStay are the objects that some spec has said to retain, or only to read.
			mayStay := sets.New[kube.Key]()
			// retained are those that the last valid spec to declare them said to retain.
			retained := map[kube.Key]bool{}
			for edit := range uint64(edits) {
				b.Spec, b.Generation = v1.BundleSpec{}, b.Generation+1
				require.NoError(t, json.Unmarshal(randomSpec(t, seed*edits+edit), &b.Spec))
				declared := sets.New[kube.Key]()
				records := Compile(b).Declared().Resources
				for _, r := range records {
					declared.Insert(home.Key(r))
					if r.External || r.DeletionPolicy == v1.DeletionRetain {
						mayStay.Insert(home.Key(r))
					}
					// A Retain on a manifest that cannot be read applies to the resource's recorded object.
					for _, old := range s.status.Resources {
						if r.DeletionPolicy == v1.DeletionRetain && r.ObjectName == "" && old.Name == r.Name {
							mayStay.Insert(home.Key(old))
						}
					}
				}

				before := maps.Clone(s.objects)
				if len(s.pass().errors) > 0 {
					require.Equal(t, before, s.objects, "an invalid spec changes nothing")
					continue
				}
				for _, r := range records {
					retained[home.Key(r)] = r.DeletionPolicy == v1.DeletionRetain
				}
				ready := s.prune(taken)
				for key := range before {
					mustStay := !ready || declared.Has(key) || retained[key]
					if mustStay {
						require.Contains(t, s.objects, key)
					} else if !mayStay.Has(key) {
						require.NotContains(t, s.objects, key)
					}
				}
				recorded := sets.New[kube.Key]()
				for r := range inventory.Objects(s.status) {
					recorded.Insert(home.Key(r))
				}
				for key, live := range s.objects {
					require.True(t, recorded.Has(key) || mayStay.Has(key) && !inventory.HasOwnerReference(b, live), "%v has left the inventory", key)
				}
			}
		})
	}
	for _, action := range []RemovalAction{Wait, Delete, Release, Leave} {
		require.Positive(t, taken[action], "no edit leads to the action %s", action)
	}
}

// prune takes the planned actions for each undeclared entry, and counts them. It reports whether pruning was due.
func (s *server) prune(taken map[RemovalAction]int) (due bool) {
	due = true
	for _, r := range s.status.Resources {
		due = due && verdict.Of(r).Severity() == 0
	}
	inv := inventory.Load(home, s.status)
	for _, e := range inv.Pruning {
		key := home.Key(e.ResourceStatus)
		for action := RemovalAction(""); action != Wait && !e.Forgotten; {
			live := s.objects[key]
			r := NextRemoval(RemovalFacts{Bundle: s.bundle, Record: e.ResourceStatus, Key: key, Class: home.Class(e.ResourceStatus), Claims: &Usage{}, Due: due, Object: &Lookup{Live: live}, Usage: &Usage{}, Now: s.now})
			action = r.Action
			taken[action]++
			switch action {
			case Delete:
				delete(s.objects, key)
			case Release:
				s.patch(key, r.Patch)
			case Forget, Leave:
				e.Forgotten = true
			default:
				require.Equal(s.t, Wait, action)
			}
		}
	}
	s.status = inv.Render(s.status)
	return due
}

func (s *server) patch(key kube.Key, patch *kube.MetadataPatch) *unstructured.Unstructured {
	live := s.objects[key].DeepCopy()
	patch.ApplyTo(live)
	s.objects[key] = live
	return live
}
