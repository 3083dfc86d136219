package explore

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// stream is the body of one watch. The journal's lock guards its fields.
type stream struct {
	journal  *journal
	resource schema.GroupVersionResource
	name     string
	selector labels.Selector
	// from is the version at which the watch starts, and next the first change that it has not looked at.
	from    int64
	next    int
	pending bytes.Buffer
	wake    chan struct{}
	ctx     context.Context
	cancel  context.CancelFunc
}

func (j *journal) watch(r *http.Request, info *request.RequestInfo) (*http.Response, error) {
	selector, err := labels.Parse(r.URL.Query().Get("labelSelector"))
	if err != nil || r.URL.Query().Has("sendInitialEvents") {
		return nil, errors.Join(err, errors.New("the harness cannot serve this watch"))
	}
	s := &stream{journal: j, resource: resourceOf(info), name: info.Name, selector: selector, from: versionOf(r.URL.Query().Get("resourceVersion")), wake: make(chan struct{}, 1)}
	s.ctx, s.cancel = context.WithCancel(r.Context())
	j.mu.Lock()
	defer j.mu.Unlock()
	j.streams.Insert(s)
	j.deliver()
	return respond(http.StatusOK, s), nil
}

// deliver brings every watch that is not held up to date.
func (j *journal) deliver() {
	for s := range j.streams {
		for ; s.next < len(j.changes) && !j.held.Has(s.resource.Resource); s.next++ {
			if c := j.changes[s.next]; c.resource == s.resource && c.version > s.from {
				s.add(c)
			}
		}
	}
}

func (s *stream) add(c change) {
	sees := func(obj *object) bool {
		return obj != nil && (s.name == "" || s.name == c.name) && s.selector.Matches(labels.Set(obj.GetLabels()))
	}
	kind, obj := watch.Modified, c.after
	switch before, after := sees(c.before), sees(c.after); {
	case !before && !after:
		return
	case !before:
		kind = watch.Added
	case !after:
		kind, obj = watch.Deleted, c.before.DeepCopy()
		obj.SetResourceVersion(strconv.FormatInt(c.version, 10))
	}
	_ = json.NewEncoder(&s.pending).Encode(map[string]any{"type": kind, "object": obj.Object}) // It came from JSON.
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *stream) Read(p []byte) (int, error) {
	for {
		s.journal.mu.Lock()
		n, _ := s.pending.Read(p) // An empty buffer is no end.
		s.journal.mu.Unlock()
		if n > 0 {
			return n, nil
		}
		select {
		case <-s.wake:
		case <-s.ctx.Done():
			return 0, io.EOF
		}
	}
}

func (s *stream) Close() error {
	s.cancel()
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	s.journal.streams.Delete(s)
	return nil
}

// hold keeps the changes of these resources, and of no others, from the controller.
func (j *journal) hold(resources ...schema.GroupVersionResource) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.held = sets.New[string]()
	for _, r := range resources {
		j.held.Insert(r.Resource)
	}
	j.deliver()
}
