package soak

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const liveBundles, mostResources, tiers = 4, 6, 2

// edits are what users and other clients do. Each reports whether the Bundle gave it the chance.
var edits = []struct {
	name   string
	weight int
	do     func(*soak, *bundle) bool
}{
	{"resources added", 26, (*soak).add},
	{"resources dropped", 20, (*soak).drop},
	{"resources put back", 5, (*soak).putBack},
	{"resources changed", 12, (*soak).change},
	{"resources retained late", 3, (*soak).retainLate},
	{"releases with a history", 8, (*soak).releaseNext},
	{"rollbacks requested", 3, (*soak).rollBack},
	{"revisions of the template", 2, (*soak).publishAny},
	{"instances let finish", 14, (*soak).letInstancesFinish},
	{"evictions", 8, (*soak).evict},
	{"pods let start", 8, (*soak).letPodsStart},
	{"claims mounted", 8, (*soak).mount},
	{"claims in use dropped", 6, (*soak).dropMounted},
	{"claims unmounted", 2, (*soak).unmount},
	{"copies restored", 5, (*soak).restore},
	{"copies deleted", 4, (*soak).deleteCopies},
	{"Bundles deleted", 4, (*soak).deleteBundle},
	{"CRD annotations set", 6, (*soak).toggleKind},
	{"foreign edits", 8, (*soak).tamper},
	{"foreign deletions", 3, (*soak).deleteObject},
	{"labels stripped", 3, (*soak).stripLabel},
	{"foreign objects with a declared name", 3, (*soak).squat},
	{"foreign objects with copied labels", 2, (*soak).impersonate},
	{"foreign budgets", 2, (*soak).overlappingPDB},
}

// edit makes one random edit, to the cluster and to the model.
func (s *soak) edit() {
	var lots []int
	for i, e := range edits {
		lots = append(lots, slices.Repeat([]int{i}, e.weight)...)
	}
	if e := edits[pick(s.edits, lots)]; e.do(s, pick(s.edits, s.living())) {
		s.tally.add(e.name)
	}
}

func (s *soak) populate() {
	for len(s.living()) < liveBundles {
		b := &bundle{name: s.fresh("bundle"), account: pick(s.edits, []string{"", account})}
		s.bundles = append(s.bundles, b)
		for range 3 {
			s.declare(b)
		}
		created := s.apply(bundles, s.manifestOf(b, s.versions))
		b.uid, b.generation = created.GetUID(), created.GetGeneration()
	}
}

// submit writes the Bundle, and returns its generation.
func (s *soak) submit(b *bundle) int64 {
	answer := s.set(bundles, b.name, s.manifestOf(b, s.versions).Object["spec"], "spec")
	require.NotNil(s.t, answer, "%s has vanished", b.name)
	b.generation = answer.GetGeneration()
	return b.generation
}

// own returns a declared object of the Bundle that is not foreign and matches, or nil.
func (s *soak) own(b *bundle, match func(*object) bool) *object {
	return pick(s.edits, s.where(func(o *object) bool { return o.bundle == b && o.declared && !o.foreign && match(o) }))
}

func anyObject(*object) bool { return true }

func (s *soak) declare(b *bundle) {
	k := pick(s.edits, []kind{configMaps, configMaps, configMaps, widgets, widgets, gadgets, deployments, deployments, claims, claims})
	if b.account != "" && s.edits.IntN(3) == 0 {
		k = farMaps
	}
	o := &object{
		kind: k, name: s.fresh(strings.ToLower(k.name)), value: s.fresh("value"), bundle: b, declared: true,
		retain: s.edits.IntN(5) == 0 && k != deployments, tier: s.edits.IntN(tiers), wide: s.edits.IntN(2) == 0,
	}
	// A claim takes no value, because while it is in use it would keep its source too.
	if s.edits.IntN(2) == 0 && k != claims {
		o.source = s.own(b, anyObject)
	}
	s.objects = append(s.objects, o)
}

func (s *soak) add(b *bundle) bool {
	if len(s.declaredBy(b)) >= mostResources {
		return false
	}
	s.declare(b)
	s.submit(b)
	return true
}

// drop favours the newest resource, which a crash is likeliest to have left half done.
func (s *soak) drop(b *bundle) bool {
	// A Retain that is dropped before any controller saw it cannot be honoured.
	choices := slices.DeleteFunc(s.declaredBy(b), func(o *object) bool { return o.retain && !o.settled() })
	if len(choices) == 0 {
		return false
	}
	s.dropObject(pick(s.edits, []*object{pick(s.edits, choices), choices[len(choices)-1]}))
	return true
}

func (s *soak) dropObject(o *object) {
	for _, dependent := range s.where(func(d *object) bool { return d.source == o }) {
		dependent.source = nil
	}
	o.undeclare()
	o.since = s.submit(o.bundle)
}

func (o *object) undeclare() {
	o.declared, o.source = false, nil
	if !o.retain && !o.foreign && !o.inUse() {
		o.uid = ""
	}
}

func (s *soak) putBack(b *bundle) bool {
	dropped := s.where(func(o *object) bool { return o.bundle == b && !o.declared && !o.retain && !o.foreign })
	if len(dropped) == 0 || len(s.declaredBy(b)) >= mostResources {
		return false
	}
	o := dropped[len(dropped)-1]
	o.declared, o.givenUp = true, true
	o.since = s.submit(b)
	return true
}

func (s *soak) change(b *bundle) bool {
	o := s.own(b, anyObject)
	if o != nil {
		o.value = s.fresh("value")
		s.submit(b)
	}
	return o != nil
}

// retainLate spares an object that may have lost its label: with the owner
// reference gone too, nothing would prove whose it is.
func (s *soak) retainLate(b *bundle) bool {
	o := s.own(b, func(o *object) bool { return !o.retain && !o.unlabelled && o.kind != deployments })
	if o != nil {
		o.retain = true
		o.since = s.submit(b)
	}
	return o != nil
}

func (s *soak) deleteBundle(b *bundle) bool {
	if b.account != "" && s.edits.IntN(2) == 0 {
		b.account = "mistyped"
		s.submit(b)
		s.tally.add("accounts mistyped")
	}
	s.remove(bundles, b.name)
	b.deleted = true
	for _, o := range s.where(func(o *object) bool { return o.bundle == b && o.mounted }) {
		s.release(o)
	}
	for _, o := range s.declaredBy(b) {
		o.undeclare()
		o.since = b.generation + 1
	}
	s.populate()
	return true
}

func (s *soak) toggleKind(*bundle) bool {
	s.define(pick(s.edits, []kind{widgets, gadgets}), s.edits.IntN(4) > 0)
	return true
}

func (s *soak) optIn() {
	s.define(widgets, true)
	s.define(gadgets, true)
}

// recreateKind takes every Gadget with it, the retained too.
func (s *soak) recreateKind() {
	s.undefine(gadgets)
	for _, o := range s.where(func(o *object) bool { return o.kind == gadgets }) {
		o.uid, o.content = "", ""
	}
	s.define(gadgets, true)
	s.awaitKinds()
	s.tally.add("CRD recreations")
}

func (s *soak) tamper(b *bundle) bool {
	o := s.own(b, anyObject)
	if o != nil {
		s.set(o.kind, o.name, pick(s.edits, []any{"tampered", nil}), o.kind.field("value")...)
	}
	return o != nil
}

func (s *soak) deleteObject(b *bundle) bool {
	o := s.own(b, anyObject)
	if o != nil {
		s.remove(o.kind, o.name)
		o.uid, o.givenUp = "", true
	}
	return o != nil
}

// acceptLosses retries each Bundle that reports the loss of an object which the test itself has given up.
func (s *soak) acceptLosses(seen survey) {
	for _, o := range s.where(func(o *object) bool { return o.givenUp && o.uid == "" && o.declared && !o.bundle.deleted }) {
		if record := seen.record(o); record != nil && record.Reason == v1.ReasonDataLost {
			s.set(bundles, o.bundle.name, s.fresh("retry"), "metadata", "annotations", v1.AnnotationRetry)
			s.tally.add("losses accepted")
		}
	}
}

func (s *soak) stripLabel(b *bundle) bool {
	o := s.own(b, func(o *object) bool { return !o.retain && o.kind != farMaps })
	if o != nil {
		s.set(o.kind, o.name, nil, "metadata", "labels", v1.LabelBundleUID)
		o.unlabelled = true
	}
	return o != nil
}

// squat has the Bundle declare an object that another client has made.
func (s *soak) squat(b *bundle) bool {
	if len(s.declaredBy(b)) >= mostResources {
		return false
	}
	o := s.foreignObject(b, s.edits.IntN(2) == 0)
	o.bundle, o.declared, o.value = b, true, s.fresh("value")
	s.submit(b)
	return true
}

func (s *soak) impersonate(b *bundle) bool {
	s.foreignObject(b, true)
	return true
}

func (s *soak) foreignObject(b *bundle, copyLabels bool) *object {
	o := &object{kind: pick(s.edits, []kind{configMaps, widgets}), name: s.fresh("foreign"), value: "foreign"}
	obj := o.manifest()
	if copyLabels {
		obj.SetLabels(map[string]string{v1.LabelBundleUID: string(b.uid), v1.LabelBundle: b.name})
	}
	s.plant(o, obj)
	return o
}

func (s *soak) overlappingPDB(b *bundle) bool {
	// Two foreign budgets over one pod would not be Sheaf's error.
	o := s.own(b, func(o *object) bool {
		return o.kind == deployments && s.named("foreign-"+o.name) == nil
	})
	if o != nil {
		other := &object{kind: budgets, name: "foreign-" + o.name}
		s.plant(other, manifest(budgets, other.name, "", fmt.Sprintf(`spec: {maxUnavailable: 1, selector: {matchLabels: {app: %s}}}`, o.name)))
	}
	return o != nil
}

func (s *soak) plant(o *object, obj *unstructured.Unstructured) {
	live := s.apply(o.kind, obj)
	o.foreign, o.uid, o.content = true, live.GetUID(), contentOf(live)
	s.objects = append(s.objects, o)
}
