package plan

import (
	"encoding/json"

	"sheaf.dev/sheaf/internal/bundle/drift"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// SpecDigest identifies a spec, apart from the settings that do not make it a new release. It is not salted.
func SpecDigest(spec v1.BundleSpec) string {
	spec.Suspend, spec.History, spec.Release, spec.DeletionPolicy = false, nil, v1.Release{}, ""
	// Manifests are raw JSON, in which the order of keys and the escapes may differ.
	var fields any
	data, _ := json.Marshal(spec) // API types marshal, and the result decodes.
	_ = json.Unmarshal(data, &fields)
	return drift.Digest(fields)
}
