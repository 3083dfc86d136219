package explore

import (
	"cmp"
	"slices"
	"strings"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// judge returns the guarantee that a change breaks, or nil.
func (m *model) judge(c change) *violation {
	if c.resource == templates {
		return m.judgeTemplate(c)
	} else if m.owners[ownerOf(c.name)] == nil {
		return nil
	}
	switch c.resource {
	case claims:
		return m.judgeClaim(c)
	case secrets:
		return m.judgePassword(c)
	case jobs:
		return m.judgeJob(c)
	case bundles:
		return m.judgeBundle(c)
	case configMaps:
		if run := field(c.after, ".data.run"); c.after != nil && !m.succeeded.Has(strings.TrimSuffix(c.name, "web")+"migrate"+run) {
			return violates("G3", "%s is written for the migration %s, which has not succeeded", c.key, run)
		}
	}
	return nil
}

func (c change) deletes() bool {
	return c.before != nil && c.before.GetDeletionTimestamp() == nil && (c.after == nil || c.after.GetDeletionTimestamp() != nil)
}

func (m *model) judgeClaim(c change) *violation {
	who := ownerOf(c.name)
	o, wanted := m.owners[who], m.wants(who, strings.TrimPrefix(c.name, who+"-"))
	switch policy := cmp.Or(c.after, c.before).GetAnnotations()[policyNote]; {
	case c.deletes() && c.actor == person:
		// A later spec that says Delete may create it again.
		if policy != "Delete" && wanted && !m.lagging && who == "shop" && o.policy != "Delete" {
			m.lost.Insert(c.name)
		}
	case c.deletes() && policy != "Delete":
		return violates("G1", "%s deleted %s, which does not say Delete", c.actor, c.key)
	case c.deletes() && !m.mayGo.Has(c.name):
		return violates("G1", "%s deleted %s, which nobody has dropped", c.actor, c.key)
	case c.before == nil && m.lost.Has(c.name) && policy != "Delete":
		return violates("G2", "the lost %s is replaced by an empty one", c.key)
	case c.before == nil:
		if m.lost.Delete(c.name); wanted && !o.dropped.Has(c.name) {
			m.mayGo.Delete(c.name)
		}
	case c.after != nil && policy != "Delete" && len(c.after.GetOwnerReferences()) > len(c.before.GetOwnerReferences()):
		return violates("G2", "the retained %s gets an owner", c.key)
	}
	return nil
}

func (m *model) judgePassword(c change) *violation {
	value, o := field(c.after, ".data.password"), m.owners[ownerOf(c.name)]
	switch known := m.passwords[c.name]; {
	case c.deletes() && c.actor != person:
		return violates("G1", "%s deleted %s", c.actor, c.key)
	case c.deletes() && (m.lagging || ownerOf(c.name) != "shop" || !o.exists || !o.password):
		delete(m.passwords, c.name)
	case c.deletes():
		m.lost.Insert(c.name)
	case known != "" && value != known:
		return violates("G2", "the password in %s has changed", c.key)
	default:
		m.passwords[c.name] = value
	}
	return nil
}

func (m *model) judgeJob(c change) *violation {
	image := field(c.after, jobImage)
	if field(c.after, ".status.succeeded") == "1" {
		m.succeeded.Insert(c.name + image)
	}
	if last, ran := m.lastRun[c.name]; ran && c.deletes() && field(c.before, ".status.startTime") == "" {
		last.mayRepeat = true // It was cancelled before it started.
		m.lastRun[c.name] = last
	}
	if c.before != nil {
		return nil
	}
	inputs, fromTemplate, _ := strings.Cut(image, ".")
	next := run{image: image, inputs: m.owners[ownerOf(c.name)].said[inputs], template: m.templateSaid[fromTemplate]}
	last, ran := m.lastRun[c.name]
	m.lastRun[c.name] = next
	switch {
	case ran && image == last.image && !last.mayRepeat:
		return violates("G3", "%s runs %s again, and nobody has asked for that", c.key, image)
	case ran && image != last.image && next.inputs <= last.inputs && next.template <= last.template:
		return violates("G3", "%s runs %s, which is older than %s", c.key, image, last.image)
	}
	return nil
}

func (m *model) judgeBundle(c change) *violation {
	o, job := m.owners[c.name], c.name+"-migrate"
	if c.key == shop && c.deletes() && c.actor == person {
		o.exists = false // A step that loses a Bundle does not say whether that is the shop or its child.
	}
	if last, ran := m.lastRun[job]; ran && c.after == nil {
		if last.mayRepeat = true; o != nil {
			m.deleted(c.name) // The controller may have learned of the deletion only now.
		} else {
			m.lastRun[job] = last
		}
	}
	if o == nil || c.after == nil {
		return nil
	}
	const accepted = ".status.rollback.accepted"
	back, begins := field(c.after, ".status.rolledBackTo") != "", field(c.after, accepted) != "" && field(c.after, accepted) != field(c.before, accepted)
	switch {
	case begins && back && !o.requested:
		return violates("G4", "%s is rolled back by an old request", c.key)
	case begins && back:
		o.held = o.asked
	case o.held && !back:
		return violates("G4", "the rollback of %s has ended, and its author has said nothing new", c.key)
	}
	return nil
}

func (m *model) judgeTemplate(c change) *violation {
	if halted := field(c.after, ".status.rollout.halted"); halted != "" && !m.mayHalt {
		return violates("G5", "a sound template is halted: %s", halted)
	}
	return nil
}

// judgeReady checks that no Bundle says Ready unless the object that its migration guards is as declared.
func (m *model) judgeReady(w *world) *violation {
	for _, k := range w.keysOf(bundles, "") {
		declared := w.field(k, `.spec.resources[?(@.name=="web")].spec.object.data`)
		if live := w.field(web(nameInModel(w.get(k))), ".data"); reason(w.get(k)) == v1.ReasonReady && live != declared {
			return violates("G3", "%s is Ready with %s, and declares %s", k, live, declared)
		}
	}
	return nil
}

// judgeEnd checks the state in which everything has had time to end.
func (m *model) judgeEnd(w *world) *violation {
	running := slices.ContainsFunc(w.keysOf(jobs, ""), func(k key) bool { return w.field(k, ".status.active") == "1" })
	for _, k := range slices.Concat(w.keysOf(bundles, ""), w.keysOf(apps, ""), w.keysOf(parts, ""), w.keysOf(twins, ""), w.keysOf(templates, "")) {
		obj := w.get(k)
		explained := field(obj, `.status.conditions[?(@.type=="Stalled")].status`) == "True" || reason(obj) == v1.ReasonReady ||
			k.resource != templates && (running || field(obj, ".spec.suspend") == "true")
		if reason(obj) == "" || !explained || obj.GetDeletionTimestamp() != nil {
			return violates("G6", "%s waits for ever: %s", k, field(obj, readyPath+"['reason', 'message']"))
		}
	}
	if o, why := m.owners["shop"], reason(w.get(shop)); o.exists && !o.faulty() && !o.damaged && !o.requested && !running && why != v1.ReasonReady &&
		why != v1.ReasonSuspended && why != v1.ReasonRolledBack {
		return violates("G6", "the sound %s is not Ready: %s", shop, w.field(shop, readyPath+".message"))
	}
	for _, k := range slices.Concat(w.keysOf(apps, ""), w.keysOf(twins, "")) {
		if why := w.field(k, readyPath+".message"); reason(w.get(k)) == v1.ReasonNotOwned && strings.HasPrefix(why, "Bundle ") {
			return violates("G5", "%s has no Bundle: %s", k, why)
		}
	}
	if why := w.field(template, readyPath+".message"); reason(w.get(template)) == v1.ReasonRejected && strings.Contains(why, "spec.level") {
		return violates("G5", "an input that nobody has set cannot leave: %s", why)
	}
	for _, k := range w.keysOf(apps, "") {
		held := w.field(k, ".status.rolledBackTo}{.metadata.labels.skip") != "" || w.get(k).GetAnnotations()[v1.AnnotationTemplateRevision] != ""
		if reason(w.get(template)) == v1.ReasonReady && !held && w.field(k, ".status.templateRevision") != w.field(template, ".status.revision") {
			return violates("G5", "the rollout is over, and has not reached %s", k)
		}
	}
	return nil
}
