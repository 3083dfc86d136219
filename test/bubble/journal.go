package bubble

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// Object is an object as the server has it. Do not change it.
type Object = unstructured.Unstructured

// Key identifies an object, whatever its version.
type Key struct {
	Resource        schema.GroupResource
	Namespace, Name string
}

func keyOf(info *request.RequestInfo) Key {
	k := Key{schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}, info.Namespace, info.Name}
	if k.Resource == namespaces {
		k.Namespace = ""
	}
	return k
}

// Change is one write that has changed something. Before is nil for a creation, and After for a deletion.
type Change struct {
	Key
	User          string
	Before, After *Object
	version       int64
	// encoded, if set, is After as JSON.
	encoded []byte
}

// journal holds every change of one test, in the server's order. Nothing else writes what a test can watch.
type journal struct {
	mu      sync.Mutex
	changes []Change
	objects map[Key]*Object
	gone    sets.Set[types.UID]
	// undefined are the resources whose CRDs have been deleted.
	undefined sets.Set[string]
	streams   sets.Set[*stream]
	// held are the resources whose watches deliver nothing.
	held sets.Set[string]
}

func newJournal() *journal {
	return &journal{objects: map[Key]*Object{}, gone: sets.New[types.UID](), undefined: sets.New[string](), streams: sets.New[*stream]()}
}

func versionOf(text string) int64 {
	version, _ := strconv.ParseInt(text, 10, 64) // etcd's are numbers.
	return version
}

// noteWrite records a write from its answer or, if that is not the object as it now is, from another read.
func (j *journal) noteWrite(by string, info *request.RequestInfo, answer *Object, encoded []byte) error {
	k := keyOf(info)
	if info.Verb == "deletecollection" {
		return j.rereadAll(by, k.Resource)
	}
	k.Name = cmp.Or(k.Name, answer.GetName())
	if info.Verb != "delete" && info.Subresource != "scale" && answer.GetDeletionTimestamp() == nil {
		j.note(Change{Key: k, User: by, After: answer, version: versionOf(answer.GetResourceVersion()), encoded: encoded})
		return nil
	}
	// An object that is older than the test may be gone before it is read.
	if j.objects[k] == nil && answer.GetDeletionTimestamp() != nil {
		j.note(Change{Key: k, User: by, After: answer, version: versionOf(answer.GetResourceVersion())})
	}
	return j.reread(by, k, info.APIVersion)
}

func (j *journal) rereadAll(by string, resource schema.GroupResource) error {
	for k, obj := range maps.Clone(j.objects) {
		if k.Resource != resource {
			continue
		}
		if err := j.reread(by, k, obj.GroupVersionKind().Version); err != nil {
			return err
		}
	}
	return nil
}

// reread records an object as the server has it. A list also gives the resource version at which an object is absent.
func (j *journal) reread(by string, k Key, apiVersion string) (err error) {
	var list *unstructured.UnstructuredList
	outside(func() {
		list, err = server.dynamic.Resource(k.Resource.WithVersion(apiVersion)).Namespace(k.Namespace).List(context.Background(), metav1.ListOptions{FieldSelector: "metadata.name=" + k.Name})
	})
	switch {
	case apierrors.IsNotFound(err):
		j.note(Change{Key: k, User: by, version: j.changes[len(j.changes)-1].version + 1}) // Its CRD has gone with it.
	case err != nil:
		return err
	case len(list.Items) == 0:
		j.note(Change{Key: k, User: by, version: versionOf(list.GetResourceVersion())})
	default:
		j.note(Change{Key: k, User: by, After: &list.Items[0], version: versionOf(list.Items[0].GetResourceVersion())})
	}
	return nil
}

func (j *journal) note(c Change) {
	c.Before = j.objects[c.Key]
	switch {
	case c.Before == nil && c.After == nil, c.Before != nil && c.After != nil && c.Before.GetResourceVersion() == c.After.GetResourceVersion():
		return
	case c.After == nil:
		delete(j.objects, c.Key)
		j.gone.Insert(c.Before.GetUID())
	default:
		j.objects[c.Key] = c.After
	}
	if c.Resource == crds && c.After == nil {
		j.undefined.Insert(c.Name)
	} else if c.Resource == crds {
		j.undefined.Delete(c.Name)
	}
	j.changes = append(j.changes, c)
	j.deliver()
}

// Stored returns an object as the test has last seen it written, or nil.
func (j *journal) Stored(k Key) *Object {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.objects[k]
}

func (j *journal) isGone(uid types.UID) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.gone.Has(uid)
}

// Keys lists the objects that have been written and exist, in a stable order.
func (j *journal) Keys() []Key {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.SortedFunc(maps.Keys(j.objects), func(a, b Key) int {
		return cmp.Or(cmp.Compare(a.Resource.Resource, b.Resource.Resource), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}

// Since returns the changes after the first n.
func (j *journal) Since(n int) []Change {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clip(j.changes[n:])
}
