package bubble

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// stream is the body of one watch. The journal's lock guards its fields.
type stream struct {
	journal *journal
	// scope has an empty namespace or name if the watch is of all.
	scope      Key
	apiVersion string
	selector   labels.Selector
	// from is the resource version at which the watch starts, and next the first change that it has not looked at.
	from    int64
	next    int
	pending bytes.Buffer
	wake    chan struct{}
	ctx     context.Context
	cancel  context.CancelFunc
}

func (j *journal) watch(r *http.Request, info *request.RequestInfo) (*http.Response, error) {
	query := r.URL.Query()
	selector, err := labels.Parse(query.Get("labelSelector"))
	from := versionOf(query.Get("resourceVersion"))
	if err != nil || from == 0 || query.Has("sendInitialEvents") {
		return nil, errors.Join(err, errors.New("the harness serves only a watch that goes on from a resource version"))
	}
	s := &stream{
		journal: j, scope: keyOf(info), apiVersion: schema.GroupVersion{Group: info.APIGroup, Version: info.APIVersion}.String(),
		selector: selector, from: from, wake: make(chan struct{}, 1),
	}
	s.ctx, s.cancel = context.WithCancel(r.Context())
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.undefined.Has(s.scope.Resource.String()) {
		return Respond(http.StatusNotFound, []byte(`{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404}`)), nil
	}
	j.streams.Insert(s)
	j.deliver()
	response := Respond(http.StatusOK, nil)
	response.Body = s
	return response, nil
}

// deliver brings every watch that is not held up to date, and then ends it if its CRD is gone.
func (j *journal) deliver() {
	for s := range j.streams {
		for ; s.next < len(j.changes) && !j.held.Has(s.scope.Resource.Resource); s.next++ {
			c := j.changes[s.next]
			if c.Resource == s.scope.Resource && c.version > s.from && (s.scope.Namespace == "" || s.scope.Namespace == c.Namespace) && (s.scope.Name == "" || s.scope.Name == c.Name) {
				s.add(c)
			}
		}
		if s.next == len(j.changes) && j.undefined.Has(s.scope.Resource.String()) {
			s.cancel()
		}
	}
}

func (s *stream) add(c Change) {
	sees := func(obj *Object) bool { return obj != nil && s.selector.Matches(labels.Set(obj.GetLabels())) }
	kind, obj, encoded := watch.Modified, c.After, c.encoded
	switch before, after := sees(c.Before), sees(c.After); {
	case !before && !after:
		return
	case !before:
		kind = watch.Added
	case !after:
		kind, obj, encoded = watch.Deleted, c.Before, nil
	}
	// The versions of a kind differ only in their name here.
	if encoded == nil || obj.GetAPIVersion() != s.apiVersion {
		obj = obj.DeepCopy()
		obj.SetAPIVersion(s.apiVersion)
		obj.SetResourceVersion(strconv.FormatInt(c.version, 10))
		encoded, _ = obj.MarshalJSON() // It came from JSON.
	}
	s.send(kind, encoded)
}

func (s *stream) send(kind watch.EventType, object []byte) {
	fmt.Fprintf(&s.pending, `{"type": %q, "object": %s}`, kind, object)
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *stream) Read(p []byte) (int, error) {
	for {
		s.journal.mu.Lock()
		n, _ := s.pending.Read(p) // An empty buffer is no end.
		ended := s.ctx.Err() != nil
		s.journal.mu.Unlock()
		switch {
		case n > 0:
			return n, nil
		case ended:
			return 0, io.EOF
		}
		select {
		case <-s.wake:
		case <-s.ctx.Done():
		case <-time.After(time.Minute):
			s.sendSignOfLife()
		}
	}
}

// sendSignOfLife sends an empty line where a server would send a bookmark.
func (s *stream) sendSignOfLife() {
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	if !s.journal.held.Has(s.scope.Resource.Resource) {
		s.pending.WriteString("\n")
	}
}

func (s *stream) Close() error {
	s.cancel()
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	s.journal.streams.Delete(s)
	return nil
}

// Hold keeps the changes of these resources, such as "configmaps", and of no others, from all watches.
func (j *journal) Hold(resources ...string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.held = sets.New(resources...)
	j.deliver()
}

// Holding reports whether any watch is held.
func (j *journal) Holding() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.held.Len() > 0
}

// Expire ends the watches of a resource as too old. The changes that they have been held from are never delivered.
func (j *journal) Expire(resource string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for s := range j.streams {
		if s.scope.Resource.Resource == resource {
			s.send(watch.Error, []byte(`{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Expired", "code": 410}`))
			j.streams.Delete(s)
		}
	}
}

// Watches counts the open watches on the kinds of an API group.
func (j *journal) Watches(group string) (count int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for s := range j.streams {
		if s.scope.Resource.Group == group {
			count++
		}
	}
	return count
}
