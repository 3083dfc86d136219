// Package optin says which custom kinds Bundles may use.
package optin

import (
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// smithEnabled is the opt-in annotation of atlassian/smith.
const smithEnabled = "smith.atlassian.com/SupportEnabled"

// Enabled reports whether a CRD is opted in. Sheaf's annotation, where present,
// overrules smith's. Bundles need no opt-in.
func Enabled(crd string, annotations map[string]string) bool {
	value, set := annotations[v1.AnnotationEnabled]
	if !set {
		value = annotations[smithEnabled]
	}
	return value == "true" || crd == "bundles."+v1.GroupVersion.Group
}
