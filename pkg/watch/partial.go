package watch

import (
	"net/http"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/pkg/store"
)

// partialPageSize bounds how much metadata is in memory before it is trimmed.
const partialPageSize = 20

// askForMetadata is a roundtrip.Func that has the server leave out all of an object but its metadata.
func askForMetadata(req *http.Request, next http.RoundTripper) (*http.Response, error) {
	kind := store.PartialKind
	if !req.URL.Query().Has("watch") {
		kind += "List"
	}
	req = req.Clone(req.Context())
	req.Header.Set("Accept", "application/json;as="+kind+";g=meta.k8s.io;v=v1")
	return next.RoundTrip(req)
}

func keepIdentity(obj *unstructured.Unstructured) {
	obj.Object = map[string]any{"kind": store.PartialKind, "metadata": map[string]any{
		"namespace": obj.GetNamespace(), "name": obj.GetName(), "uid": string(obj.GetUID()), "resourceVersion": obj.GetResourceVersion(),
	}}
}
