package drift

import (
	"bytes"
	"encoding/base64"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/kube"
)

// A server-side apply of a Secret's stringData changes its data, but the server records only
// that the client manages stringData. The field managers of data stay as they were.

// foldStringData returns a Secret's entry as it would be if its manager had applied data.
func (e entry) foldStringData() entry {
	plain, found := e.fields()["f:stringData"].(map[string]any)
	if !found {
		return e
	}
	data, fields, folded := maps.Clone(plain), maps.Clone(e.fields()), maps.Clone(e)
	encoded, _ := fields["f:data"].(map[string]any)
	maps.Copy(data, encoded)
	delete(fields, "f:stringData")
	fields["f:data"], folded["fieldsV1"] = data, fields
	return folded
}

// SecretOverwritten reports whether live is a Secret in which another client has given a wanted key another value.
// A key that no other client has set is not compared, since a webhook may change what Sheaf sends.
func SecretOverwritten(live *unstructured.Unstructured, wanted map[string]any) bool {
	if !kube.IsSecret(live) {
		return false
	}
	data, _ := wanted["data"].(map[string]any)
	others := slices.DeleteFunc(entries(live), entry.ours)
	for key, value := range data {
		path := Field("data", key)
		shared := slices.ContainsFunc(others, func(e entry) bool { return path.within(e.fields(), live.Object) })
		if shared && !bytes.Equal(decoded(value), decoded(path.Get(live.Object))) {
			return true
		}
	}
	return false
}

// decoded returns the bytes of a Secret's value. The texts cannot be compared: the server accepts base64 with line breaks, and removes them.
func decoded(value any) []byte {
	text, _ := value.(string)
	data, _ := base64.StdEncoding.DecodeString(text) // The server reports a value that is not base64.
	return data
}
