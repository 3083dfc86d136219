package store

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// entry is one stored object. Its zero value is none.
type entry struct {
	version string
	// One of these holds the object. JSON takes far less memory than maps do.
	decoded *unstructured.Unstructured
	encoded []byte
	// assumed marks a write that the informer has yet to deliver.
	assumed bool
}

// entryOf encodes an object, unless its source selects a whole kind: those are
// the ones that get listed, and every List would decode them all.
func (f *Feed) entryOf(obj *unstructured.Unstructured) entry {
	e := entry{version: obj.GetResourceVersion()}
	if f.source.Selector != "" || f.source.Name != "" {
		e.encoded, _ = json.Marshal(obj.Object) // If it fails, the object stays as it is.
	}
	if e.encoded == nil {
		e.decoded = obj
	}
	return e
}

func (e entry) object() *unstructured.Unstructured {
	if e.encoded == nil {
		return e.decoded
	}
	obj := &unstructured.Unstructured{}
	_ = json.Unmarshal(e.encoded, &obj.Object) // entryOf wrote it.
	return obj
}

// ahead reports whether the entry is a write made after the given version.
func (e entry) ahead(version string) bool { return e.assumed && newer(e.version, version) }

func newer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order > 0
}
