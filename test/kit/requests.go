package kit

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"

	"sheaf.dev/sheaf/internal/testcluster"
)

// Lull is longer than the controller ever puts off a status write.
const Lull = 2500 * time.Millisecond

type Requests []testcluster.Request

// Only keeps the requests with one of the verbs.
func (rs Requests) Only(verbs ...string) Requests {
	return slices.DeleteFunc(slices.Clone(rs), func(r testcluster.Request) bool { return !slices.Contains(verbs, r.Verb) })
}

func (rs Requests) Writes() Requests {
	return rs.Only("create", "update", "patch", "delete", "deletecollection")
}

// On keeps the requests for one of the resources, such as "configmaps".
func (rs Requests) On(resources ...string) Requests {
	return slices.DeleteFunc(slices.Clone(rs), func(r testcluster.Request) bool { return !slices.Contains(resources, r.Resource) })
}

func (rs Requests) Succeeded() Requests {
	return slices.DeleteFunc(slices.Clone(rs), func(r testcluster.Request) bool { return r.Code >= http.StatusBadRequest })
}

// Created keeps the requests that made an object.
func (rs Requests) Created() Requests {
	return slices.DeleteFunc(slices.Clone(rs), func(r testcluster.Request) bool { return r.Code != http.StatusCreated })
}

func (rs Requests) Names() []string {
	var names []string
	for _, r := range rs {
		names = append(names, r.Name)
	}
	return names
}

func (rs Requests) String() string {
	var out strings.Builder
	for _, r := range rs {
		fmt.Fprintf(&out, "\n%d %s %s", r.Code, r.Verb, r.URI)
	}
	return out.String()
}

// Requests returns what the world's controllers have asked. It leaves out the watches of other tests' kinds.
func (w *World) Requests() Requests {
	all, err := w.RequestsOf(w.ControllerUser)
	assert.NoError(w.T, err)
	groups := groupsOf(w.Kinds).Insert(w.Group)
	return slices.DeleteFunc(all, func(r testcluster.Request) bool {
		return !groups.Has(r.Group) && (r.Verb == "list" || r.Verb == "watch")
	})
}

// Deletions names the objects that the controllers have asked to delete, in order.
func (w *World) Deletions() []string {
	return slices.Compact(w.Requests().Only("delete").Names())
}

// Nudge has a Bundle looked at again, with no change to its spec.
func (w *World) Nudge(bundle string) {
	w.T.Helper()
	w.Annotate("Bundle/"+bundle, "test.sheaf.dev/nudge", time.Now().String())
}

// Runs counts the Jobs that the controller has created.
func (w *World) Runs() int { return len(w.Requests().On("jobs").Only("patch").Created()) }

// Cost returns the requests that act causes, from one settled state to the next.
func (w *World) Cost(settle, act func()) Requests {
	w.T.Helper()
	settle()
	before := len(w.Requests())
	act()
	settle()
	return w.Requests()[before:]
}
