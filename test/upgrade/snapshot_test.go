//go:build upgrade

package upgrade

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// key names an object.
type key struct {
	kind            schema.GroupKind
	namespace, name string
}

func keyOf(obj *unstructured.Unstructured) key {
	return key{obj.GroupVersionKind().GroupKind(), obj.GetNamespace(), obj.GetName()}
}

func (k key) String() string { return fmt.Sprintf("%s %s/%s", k.kind, k.namespace, k.name) }

// snapshot holds the stories' objects, of every kind, at one moment.
type snapshot map[key]*unstructured.Unstructured

func (c *cluster) snapshot(t *testing.T) snapshot {
	t.Helper()
	groups, err := discovery.NewDiscoveryClientForConfigOrDie(c.config).ServerPreferredResources()
	require.NoError(t, err)
	s := snapshot{}
	for _, group := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "watch"}}, groups) {
		for _, resource := range group.APIResources {
			if resource.Kind == "Event" {
				continue
			}
			for _, obj := range c.list(t, schema.FromAPIVersionAndKind(group.GroupVersion, resource.Kind)) {
				if strings.HasPrefix(obj.GetNamespace(), storyPrefix) || strings.Contains(obj.GetName(), storyPrefix) {
					s[keyOf(&obj)] = &obj
				}
			}
		}
	}
	return s
}

// list returns the objects of a kind in all namespaces.
func (c *cluster) list(t *testing.T, kind schema.GroupVersionKind) []unstructured.Unstructured {
	t.Helper()
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind)
	require.NoError(t, c.client.List(t.Context(), list))
	return list.Items
}

// assertUnchanged fails for each object that was created, deleted, replaced, or
// given a new spec, new data or other owners since the earlier snapshot, and for each Bundle, template,
// instance or NodeDrain whose state differs. Pods and Jobs are among the objects, so a rollout or a rerun shows.
func (s snapshot) assertUnchanged(t *testing.T, earlier snapshot) {
	t.Helper()
	for k := range s {
		if earlier[k] == nil {
			t.Errorf("%s was created", k)
		}
	}
	for k, before := range earlier {
		after := s[k]
		if after == nil {
			t.Errorf("%s was deleted", k)
			continue
		}
		if identityOf(before) != identityOf(after) {
			t.Errorf("%s changed from %+v to %+v", k, identityOf(before), identityOf(after))
		}
		assert.Equal(t, before.Object["data"], after.Object["data"], "the data of %s", k)
		assert.Equal(t, before.GetOwnerReferences(), after.GetOwnerReferences(), "the owners of %s", k)
		was, is := earlier.statesOf(t, before), s.statesOf(t, after)
		// The changelog says that an instance gains this condition.
		if added := "condition " + v1.ConditionUpToDate; was[added] == "" {
			delete(is, added)
		}
		assert.Equal(t, was, is, "the status of %s", k)
	}
}

type identity struct {
	UID        types.UID
	Generation int64
	Deleting   bool
}

func identityOf(obj metav1.Object) identity {
	return identity{obj.GetUID(), obj.GetGeneration(), obj.GetDeletionTimestamp() != nil}
}

// statesOf describes the status of a Bundle, a template, an instance or a NodeDrain without its messages, which a release may reword.
func (s snapshot) statesOf(t *testing.T, obj *unstructured.Unstructured) map[string]string {
	var states map[string]string
	switch kind := obj.GroupVersionKind(); {
	case kind == bundleKind:
		states = bundleStates(statusOf[v1.BundleStatus](t, obj))
	case kind == v1.BundleTemplateKind:
		// The changelog says that a held instance now counts as pinned. A story's template has the name of its namespace.
		status := statusOf[v1.BundleTemplateStatus](t, obj)
		for _, other := range s {
			if other.GetNamespace() == obj.GetName() && field(other, "status.held") == "true" {
				status.Instances.Pinned--
			}
		}
		states = templateStates(status)
	case kind == nodeDrainKind:
		states = drainStates(statusOf[v1.NodeDrainStatus](t, obj))
	case kind.Group == instanceGroup:
		states = map[string]string{"revision": field(obj, "status.templateRevision")}
	default:
		return nil
	}
	states["outputs"] = field(obj, "status.outputs")
	for _, c := range statusOf[commonStatus](t, obj).Conditions {
		states["condition "+c.Type] = fmt.Sprintln(c.Status, c.Reason)
	}
	return states
}

func bundleStates(s v1.BundleStatus) map[string]string {
	states := map[string]string{"rolled back to": fmt.Sprint(s.RolledBackTo)}
	for _, r := range s.Resources {
		states["resource "+r.Name] = fmt.Sprintln(r.State, r.Reason, r.UID)
	}
	for _, r := range s.Pruning {
		states["pruning "+r.Name] = fmt.Sprintln(r.State, r.Reason, r.UID, r.DeleteAfter)
	}
	for _, b := range s.DisruptionBudgets {
		states["PodDisruptionBudget "+b.Name] = fmt.Sprintln(b.State, b.UID)
	}
	for _, r := range s.History {
		states[fmt.Sprint("revision ", r.Revision)] = fmt.Sprintln(r.ReadyAt, r.RolledBack)
	}
	return states
}

func drainStates(s v1.NodeDrainStatus) map[string]string {
	states := map[string]string{}
	for _, n := range s.Nodes {
		states["node "+n.Name] = fmt.Sprintln(n.State, n.StartedAt)
		for _, b := range n.Blockers {
			states["pod "+b.Namespace+"/"+b.Pod] = string(b.Reason)
		}
	}
	return states
}

func templateStates(s v1.BundleTemplateStatus) map[string]string {
	states := map[string]string{
		"revision":  fmt.Sprint(s.Revision),
		"instances": fmt.Sprintf("%+v", s.Instances),
		"rollout":   fmt.Sprintln(s.Rollout.Wave, s.Rollout.Halted != "", s.Rollout.Reverted),
	}
	for _, m := range s.Rollout.Moving {
		states["moving "+m.Namespace+"/"+m.Name] = fmt.Sprintln(m.Revision, m.Since, m.ReadySince)
	}
	return states
}
