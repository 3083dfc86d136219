package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/equality"

	"sheaf.dev/sheaf/internal/template/expand"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Effect is what a revision would do to an instance's Bundle.
type Effect struct {
	// Changed says that the Bundle would change. Before and After are then its specs.
	Changed       bool
	Before, After v1.BundleSpec
	// Invalid says why the instance could not run the revision. Broken says that it cannot run its present one either.
	Invalid error
	Broken  bool
}

// Expander returns the spec of an instance's Bundle at a revision.
type Expander func(*Revision, Instance) (v1.BundleSpec, error)

// Compare expands an instance at its present revision, which may be nil, and at another.
func Compare(in Instance, from, to *Revision, specOf Expander) (e Effect) {
	var beforeErr error
	if from != nil {
		e.Before, beforeErr = specOf(from, in)
	}
	e.After, e.Invalid = specOf(to, in)
	e.Changed = from == nil || beforeErr != nil || e.Invalid != nil || !reflect.DeepEqual(e.Before, e.After)
	if e.Changed && e.Invalid == nil {
		e.Invalid = expand.Check(in.Instance, e.After)
	}
	e.Broken = from == nil || beforeErr != nil || e.Invalid != nil && expand.Check(in.Instance, e.Before) != nil
	return e
}

// Rehearse is Compare for a revision that is not accepted yet, whose schema would at once become that of every instance.
// An instance that has no status yet is about to get the stable revision.
func (rs Revisions) Rehearse(ctx context.Context, in Instance, to *Revision, specOf Expander, stored Inventories) Effect {
	from := rs[cmp.Or(in.Status.TemplateRevision, rs.Stable())]
	e := Compare(in, from, to, specOf)
	if e.Invalid == nil && (e.Changed || rs[rs.Stable()] != from) {
		if err := rs.CheckData(in, e, specOf, stored); err != nil {
			e.Invalid, e.Broken = err, false
			return e
		}
	}
	read, dropped := to.Inputs.Read(in.Inputs)
	if lost := to.Inputs.Lacks(in.Inputs, rs.schemas()); lost != nil {
		// An instance of an unknown revision, as after a restore, has inputs to lose like any other.
		e.Invalid, e.Broken = fmt.Errorf("it would lose its stored input %s; remove that from the instance first", lost), e.Broken && from != nil
	}
	if e.Invalid != nil || from == nil {
		return e
	}
	if errs := to.Inputs.Validate(ctx, read); len(errs) > 0 {
		e.Invalid, e.Broken = errs[0], e.Broken || len(from.Inputs.Validate(ctx, in.Inputs)) > 0
		return e
	}
	if !e.Broken && !equality.Semantic.DeepEqual(read, in.Inputs) {
		defaulted := in
		defaulted.Inputs, defaulted.Version = read, in.Version+to.Digest
		if spec, err := specOf(from, defaulted); err != nil || !reflect.DeepEqual(spec, e.Before) {
			e.Invalid = errors.New("a new default would change it at once, outside the rollout; leave the default out of the schema, and use .orValue(...) in the expression")
			if len(dropped) > 0 {
				e.Invalid = fmt.Errorf("it would change at once, outside the rollout, because it has an earlier default of spec.%s; remove that from the instance first", dropped[0])
			}
		}
	}
	return e
}

// CheckData returns an error if an effect would take from an instance the data that the stable revision gives it.
func (rs Revisions) CheckData(in Instance, e Effect, specOf Expander, stored Inventories) error {
	given, stable := e.Before, rs[rs.Stable()]
	switch {
	case stable == nil:
		return nil
	case stable.Number != cmp.Or(in.Status.TemplateRevision, stable.Number):
		given, _ = specOf(stable, in) // If the stable revision fails for this instance, there are no objects to lose.
	}
	return stored.checkData(in, given, e.After)
}

// Change says in short what the newest revision would do to an instance that does not run it.
type Change int

// Changes.
const (
	Unchanged Change = iota + 1
	Changed
	Invalid
)

// Change returns the effect in short.
func (e Effect) Change() Change {
	switch {
	case e.Invalid != nil:
		return Invalid
	case e.Changed:
		return Changed
	}
	return Unchanged
}

// NeedsTrial reports whether the API server should be asked about the effect. An instance that has no Bundle yet has nothing to compare.
func (e Effect) NeedsTrial(in Instance) bool {
	return e.Change() == Changed && !e.Broken && !in.Deleting && in.Status.TemplateRevision != 0
}

// Rejects reports whether the effect rejects the revision.
func (e Effect) Rejects() bool { return e.Invalid != nil && !e.Broken }
