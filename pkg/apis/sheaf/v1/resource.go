package v1

import (
	"k8s.io/apimachinery/pkg/runtime"
)

// Resource is one object of a Bundle.
type Resource struct {
	// Name identifies the resource within the Bundle. Renaming a resource does
	// not touch its object.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$`
	Name string `json:"name"`

	// References name the resources that must be Ready first, and the values to
	// take from them.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1000
	References []Reference `json:"references,omitempty"`

	// ReadyWhen is a CEL rule over the object, self, that says when it is ready.
	// It overrules the kind's rules. A missing field means "not yet".
	// +optional
	// +kubebuilder:validation:MaxLength=4096
	ReadyWhen string `json:"readyWhen,omitempty"`

	// FailedWhen is a CEL rule over self that says when the object has failed.
	// +optional
	// +kubebuilder:validation:MaxLength=4096
	FailedWhen string `json:"failedWhen,omitempty"`

	// Timeout, such as 20m, is how long the object may be unready before that is
	// an error. It is still watched afterwards.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$`
	Timeout string `json:"timeout,omitempty"`

	// Optional skips the resource, and its dependents, while its kind is not
	// installed or not enabled.
	// +optional
	Optional bool `json:"optional,omitempty"`

	// Adopt takes over an existing object that nothing controls.
	// +optional
	Adopt bool `json:"adopt,omitempty"`

	// DeletionPolicy is Delete, or Retain, which keeps the object when the resource or the
	// Bundle goes. The default is Retain for an object that holds data, else Delete.
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`

	// UpdatePolicy is Apply; CreateOnly, which never changes an existing object; or
	// Recreate, which replaces one whose immutable fields change. The default is
	// Recreate for a Job, else Apply.
	// +optional
	UpdatePolicy UpdatePolicy `json:"updatePolicy,omitempty"`

	// RollbackPolicy is Revert; Keep, which leaves the object as it stands in a rollback; or
	// Block, which refuses a rollback once the object has changed. The default is Block for a
	// Job, and Keep for an object that holds data or is retained. Other objects go back, but one of
	// a custom kind that may hold data is deleted only if it says Revert.
	// +optional
	RollbackPolicy RollbackPolicy `json:"rollbackPolicy,omitempty"`

	// IgnoreFields are JSON pointers, such as /spec/paused, to fields that are set
	// at creation and then left to others.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=1024
	// +kubebuilder:validation:items:Pattern=`^/`
	IgnoreFields []string `json:"ignoreFields,omitempty"`

	// Replaces names earlier resources whose objects cannot exist beside this one. They
	// are deleted just before this object is written. It may name this resource itself.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=253
	Replaces []string `json:"replaces,omitempty"`

	// Generate fills keys of a Secret with random letters and digits, once. A key that has a value keeps it.
	// +optional
	// +listType=map
	// +listMapKey=key
	// +kubebuilder:validation:MaxItems=100
	Generate []GeneratedKey `json:"generate,omitempty"`

	// DisruptionBudget replaces the Bundle's, for this Deployment or StatefulSet.
	// +optional
	DisruptionBudget *DisruptionBudget `json:"disruptionBudget,omitempty"`

	// Spec holds the object, or names one to read.
	Spec ResourceSpec `json:"spec"`
}

// GeneratedKey is a key of a Secret whose value Sheaf generates.
type GeneratedKey struct {
	// Key is its name in the Secret's data.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[-._a-zA-Z0-9]+$`
	Key string `json:"key"`

	// Length is the number of characters. The default is 32.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4096
	Length int32 `json:"length,omitempty"`
}

// DeletionPolicy says what becomes of an object that leaves the Bundle.
//
// +kubebuilder:validation:Enum=Delete;Retain
type DeletionPolicy string

// Deletion policies.
const (
	DeletionDelete DeletionPolicy = "Delete"
	DeletionRetain DeletionPolicy = "Retain"
)

// UpdatePolicy says how a change reaches an existing object.
//
// +kubebuilder:validation:Enum=Apply;CreateOnly;Recreate
type UpdatePolicy string

// Update policies.
const (
	UpdateApply      UpdatePolicy = "Apply"
	UpdateCreateOnly UpdatePolicy = "CreateOnly"
	UpdateRecreate   UpdatePolicy = "Recreate"
)

// ResourceSpec holds exactly one of an object and a reference.
//
// +kubebuilder:validation:MinProperties=1
// +kubebuilder:validation:MaxProperties=1
type ResourceSpec struct {
	// Object is the manifest to apply. Its apiVersion, kind, name and namespace
	// are literal. In any other string value, !{name} stands for the value of the
	// reference of that name, and !!{ for a literal !{.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +structType=atomic
	Object *runtime.RawExtension `json:"object,omitempty"`

	// Reference names an external object, which is read and watched, and never written.
	// +optional
	Reference *ObjectReference `json:"reference,omitempty"`
}

// ObjectReference names an object that the Bundle does not own.
type ObjectReference struct {
	// APIVersion is the object's API group and version.
	APIVersion string `json:"apiVersion"`

	// Kind is the object's kind.
	Kind string `json:"kind"`

	// Name is the object's name.
	Name string `json:"name"`

	// Namespace defaults to the Bundle's. Another one needs a service account.
	// +optional
	Namespace string `json:"namespace,omitempty"`
}

// Modifier changes a referenced value.
//
// +kubebuilder:validation:Enum=base64decode
type Modifier string

// ModifierBase64Decode decodes text that is in base64, as a Secret's data is.
const ModifierBase64Decode Modifier = "base64decode"

// Reference is a dependency on another resource of the Bundle. With a name, it
// also takes a value from that resource's object.
type Reference struct {
	// Name is what !{name} refers to in the object. Without one, the reference
	// only sets the order.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9_][-A-Za-z0-9_.]*$`
	Name string `json:"name,omitempty"`

	// Resource is the name of the resource depended on.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Resource string `json:"resource"`

	// Path is a kubectl JSONPath into that resource's object, such as status.host
	// or {$.status.host}. It must match exactly one value.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Path string `json:"path,omitempty"`

	// Expression is CEL over that resource's object, self, in place of a path.
	// +optional
	// +kubebuilder:validation:MaxLength=4096
	Expression string `json:"expression,omitempty"`

	// With names more resources that the expression reads. Then self is a map of all their objects, by resource.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=253
	With []string `json:"with,omitempty"`

	// Optional drops the field or list item that uses the reference, while there is no value.
	// +optional
	Optional bool `json:"optional,omitempty"`

	// Default is the value to use, as it stands, while the object has none.
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Default *runtime.RawExtension `json:"default,omitempty"`

	// Modifier, base64decode, decodes the value.
	// +optional
	Modifier Modifier `json:"modifier,omitempty"`

	// AllowSecret lets a value from a Secret go into an object that is not one.
	// +optional
	AllowSecret bool `json:"allowSecret,omitempty"`

	// Example is a sample of the value, for readers and for tools that have no
	// cluster to ask. The controller never applies it.
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Example *runtime.RawExtension `json:"example,omitempty"`
}
