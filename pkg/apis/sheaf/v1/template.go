package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Annotations of templates and their instances.
const (
	// AnnotationTemplate names the BundleTemplate that a generated CustomResourceDefinition belongs to.
	AnnotationTemplate = "sheaf.dev/template"
	// AnnotationTemplateRevision, on an instance, pins it to a revision. On its Bundle, it is the revision that last changed the spec.
	AnnotationTemplateRevision = "sheaf.dev/template-revision"
	// AnnotationInstance, on a Bundle, names its instance, as Kind.group/name.
	AnnotationInstance = "sheaf.dev/instance"
	// AnnotationBundleName, on an instance, names its Bundle if that has another name than the instance. Unlike the status, it survives a restore.
	AnnotationBundleName = "sheaf.dev/bundle-name"
)

// Reasons of a template's conditions.
const (
	// ReasonRejected says that the template's latest change would harm an instance, so instances keep running the last good revision.
	ReasonRejected Reason = "Rejected"
	// ReasonRolloutHalted says that an instance has failed at the new revision.
	ReasonRolloutHalted Reason = "RolloutHalted"
)

// BundleTemplate defines a kind of its own. Each object of that kind, an
// instance, becomes a Bundle. A change of the template is rehearsed on every
// instance, and then rolled out in waves.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=bdlt
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=`.spec.api.kind`
// +kubebuilder:printcolumn:name="Revision",type=integer,JSONPath=`.status.revision`
// +kubebuilder:printcolumn:name="Instances",type=integer,JSONPath=`.status.instances.total`
// +kubebuilder:printcolumn:name="Updated",type=integer,JSONPath=`.status.instances.updated`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type BundleTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec declares the kind, and the Bundle of each instance.
	Spec BundleTemplateSpec `json:"spec"`

	// Status reports on the revisions and the rollout. Only Sheaf should write it.
	// +optional
	// +kubebuilder:default={}
	Status BundleTemplateStatus `json:"status,omitzero"`
}

// BundleTemplateList is a list of BundleTemplates.
//
// +kubebuilder:object:root=true
type BundleTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []BundleTemplate `json:"items"`
}

// BundleTemplateSpec declares a kind, and what its instances become.
type BundleTemplateSpec struct {
	// API names the kind. Its kind, group and plural cannot be changed.
	// +kubebuilder:validation:XValidation:rule="self.kind == oldSelf.kind && (has(self.group) ? self.group : 'apps.sheaf.dev') == (has(oldSelf.group) ? oldSelf.group : 'apps.sheaf.dev') && (has(self.plural) ? self.plural : '') == (has(oldSelf.plural) ? oldSelf.plural : '')",message="the kind, group and plural of spec.api are immutable; create another template for another kind"
	API TemplateAPI `json:"api"`

	TemplateContent `json:",inline"`

	// Rollout says how a change reaches the instances.
	// +optional
	Rollout Rollout `json:"rollout,omitzero"`
}

// TemplateAPI names the kind of a template's instances. They are namespaced.
type TemplateAPI struct {
	// Kind is the name of the kind, such as WebApp.
	// +kubebuilder:validation:MaxLength=59
	// +kubebuilder:validation:Pattern=`^[A-Z][A-Za-z0-9]*$`
	Kind string `json:"kind"`

	// Group is the API group. The default is apps.sheaf.dev.
	// +optional
	// +kubebuilder:validation:MaxLength=180
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+$`
	Group string `json:"group,omitempty"`

	// Version is the API version. The default is v1.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
	Version string `json:"version,omitempty"`

	// OlderVersions are still served, with the same schema and a deprecation warning.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=10
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
	OlderVersions []string `json:"olderVersions,omitempty"`

	// Plural is the name in URLs. By default it is made from the kind.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
	Plural string `json:"plural,omitempty"`

	// ShortNames are further names for kubectl.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=10
	// +kubebuilder:validation:items:MaxLength=63
	ShortNames []string `json:"shortNames,omitempty"`

	// Categories are groups of kinds that kubectl get lists together.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=10
	// +kubebuilder:validation:items:MaxLength=63
	Categories []string `json:"categories,omitempty"`

	// Columns are shown by kubectl get. One that has the name of a standard column replaces that.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	Columns []Column `json:"columns,omitempty"`
}

// Column is a column of kubectl get.
type Column struct {
	// Name is its heading.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	// Path is a JSONPath into the instance, such as .status.url.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^\.`
	Path string `json:"path"`

	// Type says how the value is printed. The default is string, which can print any value.
	// +optional
	// +kubebuilder:validation:Enum=string;integer;number;boolean;date
	Type string `json:"type,omitempty"`

	// Description says what the column means.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Description string `json:"description,omitempty"`

	// Wide shows the column only with -o wide.
	// +optional
	Wide bool `json:"wide,omitempty"`
}

// TemplateContent is the part of a template that has revisions.
type TemplateContent struct {
	// Inputs is the OpenAPI schema of an instance's spec, as in a CustomResourceDefinition.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	// +structType=atomic
	Inputs *runtime.RawExtension `json:"inputs,omitempty"`

	// Variables are named expressions. Each may use those before it.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=200
	Variables []Variable `json:"variables,omitempty"`

	// Bundle is a Bundle's spec, with !{expressions}, and with when and forEach on resources.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +structType=atomic
	Bundle runtime.RawExtension `json:"bundle"`

	// Status has further fields of an instance's status, with !{expressions}. One that has no value yet is absent.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	// +structType=atomic
	Status *runtime.RawExtension `json:"status,omitempty"`
}

// Variable is a value that other expressions read as variables.NAME.
type Variable struct {
	// Name is a CEL identifier.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[A-Za-z_][A-Za-z0-9_]*$`
	Name string `json:"name"`

	// Expression is CEL over inputs, instance.metadata and the earlier variables.
	// +kubebuilder:validation:MaxLength=4096
	Expression string `json:"expression"`
}

// Rollout says how a new revision reaches the instances.
type Rollout struct {
	// Waves select instances by label, in order. The instances that none selects come last.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=50
	Waves []metav1.LabelSelector `json:"waves,omitempty"`

	// MaxConcurrent is how many instances, as a number or a percentage, change at once. The
	// default is 10%. It is at least one and at most 500, and the very first goes alone.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=4
	// +kubebuilder:validation:Pattern=`^(100|[1-9]?[0-9])%$`
	MaxConcurrent *intstr.IntOrString `json:"maxConcurrent,omitempty"`

	// Soak is how long an instance stays Ready before it counts. The default is 30s.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$`
	Soak string `json:"soak,omitempty"`

	// Timeout is how long an instance may take to turn Ready. The default is 15m.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$`
	Timeout string `json:"timeout,omitempty"`

	// OnFailure is Halt, the default, or Revert, which also takes back the instances that have moved.
	// +optional
	OnFailure RolloutFailurePolicy `json:"onFailure,omitempty"`

	// Paused lets no further instance move.
	// +optional
	Paused bool `json:"paused,omitempty"`

	// Skip selects instances that stay on their revision, as pinned ones do.
	// +optional
	Skip *metav1.LabelSelector `json:"skip,omitempty"`

	// SelectBy says whose labels waves and skip read: those of the Instance, the default, or of its Namespace.
	// +optional
	SelectBy LabelSource `json:"selectBy,omitempty"`
}

// LabelSource says whose labels a rollout reads.
//
// +kubebuilder:validation:Enum=Instance;Namespace
type LabelSource string

// Sources of labels.
const (
	SelectByInstance  LabelSource = "Instance"
	SelectByNamespace LabelSource = "Namespace"
)

// RolloutFailurePolicy says what happens when an instance fails at a new revision.
//
// +kubebuilder:validation:Enum=Halt;Revert
type RolloutFailurePolicy string

// Failure policies of a rollout.
const (
	RolloutHalt   RolloutFailurePolicy = "Halt"
	RolloutRevert RolloutFailurePolicy = "Revert"
)

// BundleTemplateRevision is one version of a template's content. Only Sheaf writes it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name="Template",type=string,JSONPath=`.template`
// +kubebuilder:printcolumn:name="Revision",type=integer,JSONPath=`.revision`
// +kubebuilder:printcolumn:name="Rolled out",type=boolean,JSONPath=`.rolledOut`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type BundleTemplateRevision struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Template is the name of the BundleTemplate.
	Template string `json:"template"`

	// Revision is the number of the revision.
	Revision int64 `json:"revision"`

	// RolledOut says that the revision has reached every instance, so that one may be pinned or reverted to it.
	// +optional
	RolledOut bool `json:"rolledOut,omitempty"`

	// Format is the format revision in which it was stored. Without one, expressions see an input that is null as set.
	// +optional
	Format int32 `json:"format,omitempty"`

	// API is the one that the template had when the revision was stored.
	API TemplateAPI `json:"api"`

	TemplateContent `json:",inline"`
}

// BundleTemplateRevisionList is a list of BundleTemplateRevisions.
//
// +kubebuilder:object:root=true
type BundleTemplateRevisionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []BundleTemplateRevision `json:"items"`
}
