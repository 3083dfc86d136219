package watch_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"slices"
	"strconv"
	"sync"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

const crds = "customresourcedefinitions"

// fakeServer serves discovery of the core group, and lists and watches of any
// resource. It ignores namespaces, versions and selectors.
type fakeServer struct {
	*httptest.Server

	mu       sync.Mutex
	core     []metav1.APIResource
	events   []event // An event's resource version is its index plus 1.
	changed  chan struct{}
	failures map[string]int // the status code for a resource
	requests map[string][]url.URL
	watches  map[string]int
}

type event struct {
	resource string
	Type     apiwatch.EventType         `json:"type"`
	Object   *unstructured.Unstructured `json:"object"`
}

func newFakeServer() *fakeServer {
	s := &fakeServer{changed: make(chan struct{}), failures: map[string]int{}, requests: map[string][]url.URL{}, watches: map[string]int{}}
	s.serveKind("configmaps", "ConfigMap", "list", "watch")
	s.Server = httptest.NewServer(s)
	return s
}

func (s *fakeServer) config() *rest.Config { return &rest.Config{Host: s.URL, QPS: -1} }

func (s *fakeServer) serveKind(resource, kind string, verbs ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.core = append(s.core, metav1.APIResource{Name: resource, Kind: kind, Namespaced: true, Verbs: verbs})
}

func (s *fakeServer) send(change apiwatch.EventType, resource string, obj runtime.Object) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj.DeepCopyObject())
	utilruntime.Must(err)
	s.mu.Lock()
	defer s.mu.Unlock()
	e := event{resource, change, &unstructured.Unstructured{Object: fields}}
	e.Object.SetResourceVersion(strconv.Itoa(len(s.events) + 1))
	s.events = append(s.events, e)
	close(s.changed)
	s.changed = make(chan struct{})
}

// fail rejects new requests for a resource. A code of 0 ends that.
func (s *fakeServer) fail(resource string, code int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures[resource] = code
}

func (s *fakeServer) openWatches(resource string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.watches[resource]
}

// requestsFor returns the requests whose path ends in the resource.
func (s *fakeServer) requestsFor(resource string) []url.URL {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests[resource])
}

func (s *fakeServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	resource := path.Base(r.URL.Path)
	s.requests[resource] = append(s.requests[resource], *r.URL)
	w.Header().Set("Content-Type", "application/json")

	var body any
	switch {
	case s.failures[resource] != 0:
		w.WriteHeader(s.failures[resource])
		return
	case r.URL.Query().Has("watch"):
		s.watch(w, r, resource)
		return
	case resource == "api":
		body = metav1.APIVersions{Versions: []string{"v1"}}
	case resource == "apis":
		body = metav1.APIGroupList{}
	case resource == "v1":
		body = metav1.APIResourceList{GroupVersion: "v1", APIResources: s.core}
	default:
		body = s.list(resource)
	}
	_ = json.NewEncoder(w).Encode(body) // The client reports a broken response.
}

func (s *fakeServer) list(resource string) map[string]any {
	items := map[string]any{}
	for _, e := range s.events {
		switch {
		case e.resource != resource:
		case e.Type == apiwatch.Deleted:
			delete(items, e.Object.GetName())
		default:
			items[e.Object.GetName()] = e.Object
		}
	}
	list := map[string]any{
		"apiVersion": "v1", "kind": "List", "items": slices.AppendSeq([]any{}, maps.Values(items)),
		"metadata": map[string]any{"resourceVersion": strconv.Itoa(len(s.events))},
	}
	if resource == crds {
		list["apiVersion"], list["kind"] = apiextv1.SchemeGroupVersion.String(), "CustomResourceDefinitionList"
	}
	return list
}

// watch is called with the lock held, and releases it while it waits.
func (s *fakeServer) watch(w http.ResponseWriter, r *http.Request, resource string) {
	s.watches[resource]++
	defer func() { s.watches[resource]-- }()
	next, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion"))
	for r.Context().Err() == nil {
		for ; next < len(s.events); next++ {
			if e := s.events[next]; e.resource == resource {
				_ = json.NewEncoder(w).Encode(e) // The client may be gone.
			}
		}
		w.(http.Flusher).Flush()
		changed := s.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-r.Context().Done():
		}
		s.mu.Lock()
	}
}

// widgetCRD returns an established CRD with the annotation "enabled".
func widgetCRD(enabled bool) *apiextv1.CustomResourceDefinition {
	return &apiextv1.CustomResourceDefinition{
		TypeMeta:   metav1.TypeMeta{APIVersion: apiextv1.SchemeGroupVersion.String(), Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: "widgets.example.com", UID: "first", Annotations: map[string]string{"enabled": fmt.Sprint(enabled)}},
		Spec: apiextv1.CustomResourceDefinitionSpec{
			Group: "example.com", Scope: apiextv1.NamespaceScoped,
			Names:    apiextv1.CustomResourceDefinitionNames{Kind: "Widget", Plural: "widgets"},
			Versions: []apiextv1.CustomResourceDefinitionVersion{{Name: "v1", Served: true, Storage: true}},
		},
		Status: apiextv1.CustomResourceDefinitionStatus{Conditions: []apiextv1.CustomResourceDefinitionCondition{
			{Type: apiextv1.Established, Status: apiextv1.ConditionTrue},
			{Type: apiextv1.NamesAccepted, Status: apiextv1.ConditionTrue},
		}},
	}
}

func object(apiVersion, kind, name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"namespace": "shop", "name": name},
	}}
}
