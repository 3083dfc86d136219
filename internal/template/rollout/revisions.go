// Package rollout decides which revision of a template each instance runs. It is pure.
package rollout

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/template/crd"
	"sheaf.dev/sheaf/internal/template/expand"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Format is the format revision in which a template's revisions are stored.
const Format = 2

// keptRevisions is how many of the newest revisions are kept even if no instance runs them.
const keptRevisions = 10

// Revision is a stored revision, or one that is being rehearsed.
type Revision struct {
	*expand.Template
	Number    int64
	Digest    string
	RolledOut bool
}

// Revisions are the stored revisions of one template, by number.
type Revisions map[int64]*Revision

// Digest identifies the content of a template.
func Digest(content v1.TemplateContent) string {
	parts := []any{reference.Literal(content.Inputs), content.Variables, reference.Literal(&content.Bundle)}
	// Content without a status has the digest that format revision 1 stored.
	if content.Status != nil {
		parts = append(parts, reference.Literal(content.Status))
	}
	return drift.Digest(parts)
}

// Belongs reports whether a stored revision is one of a template's. It goes by the name, so that both can be restored from a backup.
func Belongs(stored *v1.BundleTemplateRevision, t *v1.BundleTemplate) bool {
	return stored.Template == t.Name && crd.Kind(stored.API).GroupKind() == crd.Kind(t.Spec.API).GroupKind()
}

// Load compiles a stored revision.
func Load(stored *v1.BundleTemplateRevision) *Revision {
	r := &Revision{expand.Compile(stored.TemplateContent), stored.Revision, Digest(stored.TemplateContent), stored.RolledOut}
	r.KeepsNulls = stored.Format == 0 // An upgrade of Sheaf must change no Bundle.
	return r
}

// Stable returns the newest revision that has rolled out in full, or 0.
func (rs Revisions) Stable() int64 { return rs.StableBefore(math.MaxInt64) }

// StableBefore is Stable among the revisions before a number.
func (rs Revisions) StableBefore(limit int64) (number int64) {
	for _, r := range rs {
		if r.RolledOut && r.Number < limit {
			number = max(number, r.Number)
		}
	}
	return number
}

// CheckRevert returns an error unless a template whose newest revision is newest can go back to target.
func (rs Revisions) CheckRevert(newest, target int64) error {
	switch stable := rs.StableBefore(newest); {
	case stable == 0:
		return fmt.Errorf("no stored revision before revision %d has rolled out in full", newest)
	case target >= newest || rs[target] == nil || !rs[target].RolledOut:
		return fmt.Errorf("revision %d is not an earlier one that is stored and has rolled out in full, such as %d", target, stable)
	}
	return nil
}

// Unused returns the old revisions that nothing needs.
func (rs Revisions) Unused(s v1.BundleTemplateStatus, instances []Instance) []int64 {
	used := sets.New(s.Revision, rs.Stable())
	for _, in := range instances {
		pin, _ := strconv.ParseInt(in.Pin, 10, 64) // 0 is no revision.
		used.Insert(in.Status.TemplateRevision, pin)
	}
	for _, m := range s.Rollout.Moving {
		used.Insert(m.Revision)
	}
	numbers := slices.Sorted(maps.Keys(rs))
	return slices.DeleteFunc(numbers[:max(len(numbers)-keptRevisions, 0)], used.Has)
}
