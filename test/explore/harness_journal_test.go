package explore

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
)

type object = unstructured.Unstructured

// key identifies an object. The tests use one namespace.
type key struct {
	resource schema.GroupVersionResource
	name     string
}

func (k key) String() string { return k.resource.Resource + "/" + k.name }

// change is one write that has changed something. before is nil for a creation, and after for a deletion.
type change struct {
	key
	actor         actor
	before, after *object
	version       int64
}

// journal holds every change of one test, in the server's order. Nothing else writes to the server.
type journal struct {
	mu      sync.Mutex
	changes []change
	objects map[key]*object
	streams sets.Set[*stream]
	// held are the resources whose watches deliver nothing.
	held sets.Set[string]
}

func newJournal() *journal {
	return &journal{objects: map[key]*object{}, streams: sets.New[*stream](), held: sets.New[string]()}
}

func versionOf(text string) int64 {
	version, _ := strconv.ParseInt(text, 10, 64) // etcd's are numbers.
	return version
}

// noteWrite records a write from its answer or, if that is not the whole object as it now is, from another read.
func (j *journal) noteWrite(by actor, info *request.RequestInfo, body []byte) error {
	k, answer := key{resourceOf(info), info.Name}, &object{}
	if err := answer.UnmarshalJSON(body); err != nil {
		return err
	}
	k.name = cmp.Or(k.name, answer.GetName())
	if info.Verb == "delete" || answer.GetKind() == "PartialObjectMetadata" || answer.GetDeletionTimestamp() != nil {
		return j.reread(by, k)
	}
	j.note(by, k, answer, versionOf(answer.GetResourceVersion()))
	return nil
}

func resourceOf(info *request.RequestInfo) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: info.APIGroup, Version: info.APIVersion, Resource: info.Resource}
}

// reread records an object as the server has it. A list also gives the version at which an object is absent.
func (j *journal) reread(by actor, k key) error {
	root := map[bool]string{true: "/api", false: "/apis"}[k.resource.Group == ""]
	address := url.URL{Path: path.Join(root, k.resource.Group, k.resource.Version, k.resource.Resource), RawQuery: "fieldSelector=metadata.name%3D" + k.name}
	r, err := http.NewRequestWithContext(context.Background(), http.MethodGet, address.String(), nil)
	if err != nil {
		return err
	}
	a, list := send(r), &unstructured.UnstructuredList{}
	switch {
	case a.err != nil:
		return a.err
	case a.response.StatusCode == http.StatusNotFound:
		j.note(by, k, nil, j.changes[len(j.changes)-1].version+1) // Its CRD has gone with it.
		return nil
	}
	if err := list.UnmarshalJSON(a.body); err != nil {
		return fmt.Errorf("reading %s: %w", k, err)
	}
	if len(list.Items) == 0 {
		j.note(by, k, nil, versionOf(list.GetResourceVersion()))
	} else {
		j.note(by, k, &list.Items[0], versionOf(list.Items[0].GetResourceVersion()))
	}
	return nil
}

func (j *journal) note(by actor, k key, after *object, version int64) {
	before := j.objects[k]
	if before == nil && after == nil || before != nil && after != nil && before.GetResourceVersion() == after.GetResourceVersion() {
		return
	}
	if j.objects[k] = after; after == nil {
		delete(j.objects, k)
	}
	j.changes = append(j.changes, change{k, by, before, after, version})
	j.deliver()
}

// get returns an object as it was last written, or nil. Do not change it.
func (j *journal) get(k key) *object {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.objects[k]
}

func (j *journal) hasUID(uid types.UID) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, obj := range j.objects {
		if obj.GetUID() == uid {
			return true
		}
	}
	return false
}

// keys lists the objects that exist, in a stable order.
func (j *journal) keys() []key {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.SortedFunc(maps.Keys(j.objects), func(a, b key) int {
		return cmp.Or(cmp.Compare(a.resource.Resource, b.resource.Resource), cmp.Compare(a.name, b.name))
	})
}

// since returns the changes after the first n.
func (j *journal) since(n int) []change {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clip(j.changes[n:])
}
