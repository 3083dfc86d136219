package diff

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Trial is the API server's answer to a change of a Bundle's spec.
type Trial struct {
	// Invalid names an object that the server rejects as invalid after the change but accepts before it, and gives the cause.
	Invalid string
	// Unchecked says that the server has not judged every object, as when a kind is missing, a value is unknown, or a request is denied.
	Unchecked bool
}

// Try sends the objects that change between two specs of a stored Bundle as dry runs.
func (c Cluster) Try(ctx context.Context, stored *v1.Bundle, before, after v1.BundleSpec) (t Trial) {
	run := func(spec v1.BundleSpec) *dryRun {
		b := stored.DeepCopy()
		b.Spec, b.Generation = spec, b.Generation+1
		b.Spec.Suspend = false
		return c.run(ctx, stored, b)
	}
	d, earlier := run(after), sync.OnceValue(func() *dryRun { return run(before) })
	t.Unchecked = d.err != nil
	for _, change := range d.changes {
		t.Unchecked = t.Unchecked || !change.accepted()
	}
	for _, change := range d.changes {
		if change.Action != Fail || !change.refused || d.changesCRD() {
			continue
		}
		if !slices.ContainsFunc(earlier().changes, func(old *Change) bool {
			return old.Kind == change.Kind && old.Namespace == change.Namespace && old.Name == change.Name && !old.accepted()
		}) {
			return Trial{Invalid: d.secrets.Scrub(fmt.Sprintf("resource %q: %s", change.Resource, strings.Join(change.Notes, "; ")))}
		}
	}
	return t
}

func (c *Change) accepted() bool { return c.Action != Fail && c.Action != Wait && !c.unchecked }

// changesCRD reports whether the server would judge other objects by a schema that the same change replaces.
func (d *dryRun) changesCRD() bool {
	return slices.ContainsFunc(d.changes, func(c *Change) bool { return c.Kind == "CustomResourceDefinition" && c.Action == Update })
}
