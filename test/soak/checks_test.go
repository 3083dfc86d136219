package soak

import (
	"errors"
	"fmt"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// survey is what the cluster holds. The Bundles are read first, so no object is older than their status.
type survey struct {
	bundles                            map[string]*v1.Bundle
	objects                            map[string]*unstructured.Unstructured
	budgets, pods, copies, moves, maps []unstructured.Unstructured
	template                           *v1.BundleTemplate
}

func (c *cluster) survey() survey {
	seen := survey{bundles: map[string]*v1.Bundle{}, objects: map[string]*unstructured.Unstructured{}}
	for _, b := range c.list(bundles) {
		seen.bundles[b.GetName()] = convert[v1.Bundle](b.Object)
	}
	seen.budgets, seen.pods, seen.copies = c.list(budgets), c.list(pods), c.list(copies)
	seen.template, seen.moves, seen.maps = convert[v1.BundleTemplate](c.list(templates)[0].Object), c.list(moves), c.list(configMaps)
	for _, live := range slices.Concat(seen.budgets, seen.maps, c.list(secrets), c.list(farMaps), c.list(claims), c.list(deployments), c.list(widgets), c.list(gadgets)) {
		seen.objects[live.GetName()] = &live
	}
	return seen
}

// learn pins the UIDs and contents that must not change from now on.
func (m *model) learn(seen survey) {
	for _, b := range m.bundles {
		live := seen.bundles[b.name]
		if b.gone = live == nil; !b.gone && !b.deleted {
			b.observed = live.Status.ObservedGeneration
		}
	}
	for _, o := range m.objects {
		live := seen.objects[o.name]
		if o.foreign || live == nil || live.GetDeletionTimestamp() != nil || !o.settled() {
			continue
		}
		if o.declared || o.retain {
			o.uid = live.GetUID()
		}
		if !o.declared && o.retain && len(live.GetOwnerReferences()) == 0 {
			o.content = o.contentIn(live)
		}
	}
}

// findings collects what a check holds against the cluster.
type findings []error

func (f *findings) add(format string, args ...any) { *f = append(*f, fmt.Errorf(format, args...)) }

// checkSafety holds at any time: what is declared, retained, in use or foreign stays.
func (m *model) checkSafety(seen survey) error {
	var f findings
	for _, o := range m.objects {
		standing := "declared"
		switch {
		case o.foreign:
			standing = "foreign"
		case o.retain:
			standing = "retained"
		case !o.declared:
			standing = "in use"
		}
		switch live := seen.objects[o.name]; {
		case o.uid == "":
		case live == nil || live.GetDeletionTimestamp() != nil:
			f.add("%s %s was deleted", standing, o)
		case live.GetUID() != o.uid:
			f.add("%s %s changed its UID", standing, o)
		case o.content != "" && o.contentIn(live) != o.content:
			f.add("%s %s was altered from %s to %s", standing, o, o.content, o.contentIn(live))
		}
	}
	m.releases.checkSafety(seen, &f)
	m.protected.checkSafety(seen.pods, &f)
	checkConcurrency(seen.maps, &f)
	return errors.Join(f...)
}

// checkInventory holds while no controller runs: a Bundle knows all that it may have to delete.
func (m *model) checkInventory(seen survey) error {
	var f findings
	for _, o := range m.objects {
		if !o.foreign && !o.retain && !o.bundle.deleted && seen.objects[o.name] != nil && seen.record(o) == nil {
			f.add("%s is orphaned: it exists, and the inventory of %s does not name it", o, o.bundle.name)
		}
	}
	return errors.Join(f...)
}

func (seen survey) record(o *object) *v1.ResourceStatus {
	if b := seen.bundles[o.bundle.name]; b != nil {
		for _, r := range slices.Concat(b.Status.Resources, b.Status.Pruning) {
			if r.ObjectName == o.name {
				return &r
			}
		}
	}
	return nil
}

// checkConverged must come to hold once the faults have stopped.
func (m *model) checkConverged(seen survey) error {
	var f findings
	for _, b := range m.bundles {
		// A name that an unmanaged object has stalls the Bundle, and so its pruning.
		stalled := slices.ContainsFunc(m.declaredBy(b), func(o *object) bool { return o.foreign })
		f.checkBundle(m, b, seen.bundles[b.name], stalled)
		for _, o := range m.where(func(o *object) bool { return o.bundle == b }) {
			live, record := seen.objects[o.name], seen.record(o)
			switch {
			case o.declared:
				f.checkDeclared(o, live, record)
			case o.foreign, live == nil, (stalled || o.inUse()) && record != nil:
			case !o.retain:
				f.add("%s is orphaned: %s no longer declares it", o, b.name)
			case len(live.GetOwnerReferences()) > 0:
				f.add("retained %s still has an owner", o)
			}
		}
	}
	for _, restored := range seen.copies {
		f.add("%s is not gone: %s", restored.GetName(), inline(restored.Object["status"]))
	}
	f.checkBudgets(m, seen)
	m.releases.checkConverged(seen, &f)
	m.fleet.checkConverged(seen, &f)
	m.protected.checkConverged(seen, &f)
	return errors.Join(f...)
}

func (f *findings) checkBundle(m *model, b *bundle, live *v1.Bundle, stalled bool) {
	want := v1.ConditionReady
	if stalled {
		want = v1.ConditionStalled
	}
	switch {
	case b.deleted && live == nil:
	case live == nil:
		f.add("%s has vanished", b.name)
	case b.deleted:
		f.add("%s is not gone: %s", b.name, inline(live.Status))
	case live.Status.ObservedGeneration != b.generation || !meta.IsStatusConditionTrue(live.Status.Conditions, want):
		f.add("%s is not %s at generation %d: %s", b.name, want, b.generation, inline(live.Status.Conditions))
	case !stalled && slices.ContainsFunc(live.Status.Pruning, func(r v1.ResourceStatus) bool { return r.Reason != v1.ReasonInUse || !m.named(r.ObjectName).inUse() }):
		f.add("%s is still pruning: %s", b.name, inline(live.Status.Pruning))
	}
}

func (f *findings) checkDeclared(o *object, live *unstructured.Unstructured, record *v1.ResourceStatus) {
	switch {
	case live == nil || record == nil:
		f.add("declared %s is absent or not recorded: %s", o, inline(record))
		return
	case o.foreign:
		if record.Reason != v1.ReasonNotOwned {
			f.add("foreign %s is not reported as such: %s", o, inline(record))
		}
		return
	case record.State != v1.StateReady || record.UID != live.GetUID():
		f.add("%s has the record %s", o, inline(record))
	case live.GetLabels()[v1.LabelBundleUID] != string(o.bundle.uid):
		f.add("%s lacks its Bundle's label", o)
	case metav1.IsControlledBy(live, &metav1.ObjectMeta{UID: o.bundle.uid}) == (o.retain || o.kind == farMaps):
		f.add("%s has the owners %s, and Retain is %t", o, inline(live.GetOwnerReferences()), o.retain)
	}
	var taken string
	if o.source != nil {
		taken = o.source.value
	}
	for field, want := range map[string]string{"value": o.value, "taken": taken} {
		if has, _, _ := unstructured.NestedString(live.Object, o.kind.field(field)...); has != want {
			f.add("%s has %s %q, not %q", o, field, has, want)
		}
	}
}

func (f *findings) checkBudgets(m *model, seen survey) {
	managed := map[string]bool{}
	for _, b := range seen.bundles {
		for _, record := range b.Status.DisruptionBudgets {
			managed[record.Name] = record.State == v1.BudgetManaged
			if o := m.named(record.Resource); o.declared && managed[record.Name] && seen.objects[record.Name] == nil {
				f.add("the budget of %s is absent", o)
			}
		}
	}
	over := map[string][]string{}
	for _, pdb := range seen.budgets {
		if m.named(pdb.GetName()) == nil && !managed[pdb.GetName()] {
			f.add("budget %s is orphaned", pdb.GetName())
		}
		selector, err := metav1.LabelSelectorAsSelector(convert[policyv1.PodDisruptionBudget](pdb.Object).Spec.Selector)
		must(err)
		for _, pod := range seen.pods {
			if selector.Matches(labels.Set(pod.GetLabels())) {
				over[pod.GetName()] = append(over[pod.GetName()], pdb.GetName())
			}
		}
	}
	for pod, names := range over {
		if len(names) > 1 {
			f.add("pod %s is under the budgets %v", pod, names)
		}
	}
}

// contentIn is contentOf without the label that a retained object gets when it leaves its Bundle, which waits until the rest is Ready.
func (o *object) contentIn(live *unstructured.Unstructured) string {
	if !o.foreign {
		live = live.DeepCopy()
		unstructured.RemoveNestedField(live.Object, "metadata", "labels", v1.LabelRetained)
	}
	return contentOf(live)
}
