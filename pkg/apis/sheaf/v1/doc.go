// Package v1 is the sheaf.dev/v1 API: its types, and the labels, annotations
// and reasons that go with them.
//
// +kubebuilder:object:generate=true
// +groupName=sheaf.dev
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of this API.
var GroupVersion = schema.GroupVersion{Group: "sheaf.dev", Version: "v1"}

// BundleKind is the group, version and kind of a Bundle.
var BundleKind = GroupVersion.WithKind("Bundle")

// NodeDrainKind is the group, version and kind of a NodeDrain.
var NodeDrainKind = GroupVersion.WithKind("NodeDrain")

// PodMoveKind is the group, version and kind of a PodMove.
var PodMoveKind = GroupVersion.WithKind("PodMove")

// BundleTemplateKind is the group, version and kind of a BundleTemplate.
var BundleTemplateKind = GroupVersion.WithKind("BundleTemplate")

// BundleTemplateRevisionKind is the group, version and kind of a BundleTemplateRevision.
var BundleTemplateRevisionKind = GroupVersion.WithKind("BundleTemplateRevision")

// AddToScheme registers this API's types.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, &Bundle{}, &BundleList{}, &NodeDrain{}, &NodeDrainList{}, &PodMove{}, &PodMoveList{})
	s.AddKnownTypes(GroupVersion, &BundleTemplate{}, &BundleTemplateList{}, &BundleTemplateRevision{}, &BundleTemplateRevisionList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
