package explore

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// model remembers what people have said, and judges each change by that. It shares no code with the controller.
// Where a lagging cache leaves doubt about what the controller could have known, it gives the controller the benefit.
type model struct {
	// now counts the steps.
	now int
	// owners are the Bundle shop and the tenants. A child's objects belong to the owner that starts their names.
	owners    map[string]*owner
	published []shape
	// templateSaid is when each schema of the template was last published.
	templateSaid map[string]int
	// lagging says that the controller may not know of the latest steps.
	lagging bool
	// mayHalt says that something other than a tenant's inputs can make an instance fail.
	mayHalt bool

	// mayGo are the claims that a person has dropped, or whose owner a person has deleted, since they were created.
	mayGo sets.Set[string]
	// passwords are the generated values that must last. lost are the claims that must not be replaced.
	passwords map[string]string
	lost      sets.Set[string]
	// lastRun is by the name of a Job. succeeded has a Job's name followed by an image.
	lastRun   map[string]run
	succeeded sets.Set[string]
}

// owner is what a person has said about the Bundle shop or a tenant.
type owner struct {
	shape
	exists bool
	// said is when each schema was last applied.
	said map[string]int
	// dropped are the claims that some word has lacked while the controller was lagging.
	dropped sets.Set[string]
	// requested says that a rollback was ever asked for, asked that nothing new was said since, and held that it has begun.
	requested, asked, held bool
	damaged                bool
}

// run is a Job that Sheaf has created.
type run struct {
	image string
	// inputs and template are when the two parts of the image had last been said.
	inputs, template int
	mayRepeat        bool
}

func newModel() *model {
	m := &model{
		owners: map[string]*owner{}, templateSaid: map[string]int{}, mayGo: sets.New[string](), passwords: map[string]string{},
		lost: sets.New[string](), lastRun: map[string]run{}, succeeded: sets.New[string](),
	}
	for _, name := range []string{"shop", "a", "b"} {
		m.owners[name] = &owner{said: map[string]int{}, dropped: sets.New[string]()}
	}
	return m
}

func ownerOf(object string) string {
	name, _, _ := strings.Cut(object, "-")
	return name
}

var claimNames = []string{"data", "moved", "extra", "child-data", "part-data"}

func (s shape) declares(claim string) bool {
	return claim == s.claim || claim == "child-data" && s.child == "bundle" || claim == "part-data" && s.child == "instance"
}

// wants reports whether an owner's claim is declared. A tenant may run any revision, so each since the first that had the claim must have it.
func (m *model) wants(who, claim string) bool {
	o := m.owners[who]
	switch {
	case !o.exists:
		return false
	case who == "shop":
		return o.declares(claim)
	case claim == "extra":
		return o.claim != ""
	}
	first := slices.IndexFunc(m.published, func(s shape) bool { return s.declares(claim) })
	return first >= 0 && !slices.ContainsFunc(m.published[first:], func(s shape) bool { return !s.declares(claim) })
}

// hear notes a step that has been played.
func (m *model) hear(s step) {
	m.now++
	o := m.owners[s.who]
	switch s.op {
	case opApply:
		m.hearApply(o, s)
	case opPublish:
		m.published, m.templateSaid[s.shape.run()] = append(m.published, s.shape), m.now
		m.mayHalt = m.mayHalt || s.shape.faulty()
	case opRollBack:
		if m.mayHalt = m.mayHalt || o == nil; o != nil {
			o.requested, o.asked = true, true
		}
	case opRetry:
		if o != nil {
			m.forget(s.who)
		}
	case opDelete:
		m.deleted(s.who)
		o.exists = false
	case opRestore:
		m.forget(s.who)
		o.requested, o.damaged = false, true
	case opLose:
		m.hearLoss(o, s)
	case opHold, opStop, opLinger:
		m.mayHalt = true // An instance can time out.
	}
	if !m.owners["shop"].password && m.lost.Has("shop-login") {
		m.lost.Delete("shop-login")
		delete(m.passwords, "shop-login")
	}
	for who, o := range m.owners {
		for _, claim := range claimNames {
			if name := who + "-" + claim; !m.wants(who, claim) {
				m.mayGo.Insert(name)
				m.lost.Delete(name)
				o.dropped.Insert(name)
			}
		}
	}
}

func (s shape) faulty() bool {
	return strings.Contains(s.code, bad) || strings.Contains(s.schema, fails) || strings.Contains(s.schema, hangs)
}

func (m *model) hearApply(o *owner, s step) {
	before, after := o.shape, s.shape
	before.history, after.history = "", ""
	if before != after || !o.exists {
		o.asked, o.held = false, false
	}
	// A tenant on an earlier revision applies its inputs without the claims that only other revisions have.
	for _, claim := range claimNames {
		if s.who != "shop" && claim != "extra" && slices.ContainsFunc(m.published, func(p shape) bool { return !p.declares(claim) }) {
			m.mayGo.Insert(s.who + "-" + claim)
		}
	}
	o.shape, o.exists, o.said[s.shape.run()] = s.shape, true, m.now
	m.mayHalt = m.mayHalt || s.who != "shop" && strings.Contains(s.shape.schema, hangs)
}

func (m *model) hearLoss(o *owner, s step) {
	m.mayHalt = true
	switch o.damaged = true; s.what {
	case "bundle":
		m.deleted(s.who)
	case "job":
		m.forget(s.who)
	}
}

// forget ends what a retry or a new Bundle ends.
func (m *model) forget(who string) {
	m.owners[who].asked, m.owners[who].held = false, false
	for name := range m.lastRun {
		if ownerOf(name) == who {
			delete(m.lastRun, name)
		}
	}
	for name := range m.lost {
		if ownerOf(name) == who {
			m.lost.Delete(name)
			delete(m.passwords, name)
		}
	}
}

func (m *model) deleted(who string) {
	m.forget(who)
	for _, claim := range claimNames {
		m.mayGo.Insert(who + "-" + claim)
		m.owners[who].dropped.Insert(who + "-" + claim)
	}
}

// caughtUp notes that the controller knows of every step.
func (m *model) caughtUp() {
	for _, o := range m.owners {
		o.dropped.Clear()
	}
}

// violation is a broken guarantee.
type violation struct{ guarantee, text string }

func violates(guarantee, format string, args ...any) *violation {
	return &violation{guarantee, fmt.Sprintf(format, args...)}
}
