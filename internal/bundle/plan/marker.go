package plan

import (
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/label"
	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Marker returns the write that makes live, which may be nil, a ConfigMap that
// the Bundle owns and its informer sees. It returns nil if live is one already.
func (p *Plan) Marker(key kube.Key, live *unstructured.Unstructured, now time.Time) *Write {
	if live != nil && inventory.HasOwnerReference(p.Bundle, live) && inventory.BundleUID(live) != "" {
		return nil
	}
	marker := &unstructured.Unstructured{}
	marker.SetGroupVersionKind(key.Kind.WithVersion("v1"))
	marker.SetNamespace(key.Namespace)
	marker.SetName(key.Name)
	marker.SetLabels(map[string]string{v1.LabelBundleUID: string(p.Bundle.UID), v1.LabelBundle: label.Name(p.Bundle.Name)})
	_ = inventory.SetOwner(p.Bundle, marker, false) // It has no other owner.
	return decide(marker, live, v1.Tracking{}, preserved{}, now)
}
