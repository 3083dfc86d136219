package v1

import (
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// MaxResources is the most resources that one Bundle may declare.
const MaxResources = 1000

// Bundle is an application: objects of any kind, and the dependencies between
// them. Sheaf creates them in order, passes values from one to the next and
// keeps them as declared.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=bdl
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Resources",type=string,JSONPath=`.status.ready`,description="Ready resources of all resources"
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type Bundle struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec declares the objects.
	Spec BundleSpec `json:"spec"`

	// Status reports on each object. It is also Sheaf's record of what the
	// Bundle owns, so only Sheaf should write it.
	// +optional
	// +kubebuilder:default={}
	Status BundleStatus `json:"status,omitzero"`
}

// BundleList is a list of Bundles.
//
// +kubebuilder:object:root=true
type BundleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Bundle `json:"items"`
}

// BundleSpec declares a Bundle's objects.
type BundleSpec struct {
	// ServiceAccountName names an account of the Bundle's namespace. Every read
	// and write is then authorised as that account, and its permissions decide
	// on other namespaces and cluster-scoped kinds. Without one, the Bundle can use
	// only its own namespace, and there only the kinds of the edit role and the
	// enabled custom kinds.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	ServiceAccountName string `json:"serviceAccountName,omitempty"`

	// Suspend makes Sheaf observe and report, but write no object. Deleting the
	// Bundle still works.
	// +optional
	Suspend bool `json:"suspend,omitempty"`

	// Adopt sets adopt on every resource, and takes back the Bundle's own
	// PodDisruptionBudgets. It is how a Bundle comes back from a backup.
	// +optional
	Adopt bool `json:"adopt,omitempty"`

	// RestartOnAdopt, if false, leaves the pod template of an adopted workload without
	// Sheaf's labels until its next real change, so that no pod restarts. The default is true.
	// +optional
	RestartOnAdopt *bool `json:"restartOnAdopt,omitempty"`

	// DeletionPolicy is the default of the objects that hold data, in this Bundle and in
	// those that it nests: Retain, the default, or Delete, for an environment that is thrown away.
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`

	// MaxPrune is the most objects that one change may delete. A change that would delete more than
	// this, or than the spec before it allowed, stalls the Bundle. There is no limit by default; 0 allows none.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	MaxPrune *int32 `json:"maxPrune,omitempty"`

	// ManualEdits says what becomes of fields that people add with kubectl: Keep,
	// the default, leaves them and names them in the status; Revert removes them.
	// +optional
	ManualEdits ManualEditPolicy `json:"manualEdits,omitempty"`

	// Timeout, such as 20m, is the default of each resource's timeout.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$`
	Timeout string `json:"timeout,omitempty"`

	// History keeps earlier specs for rollbacks. By default none is kept.
	// +optional
	History *History `json:"history,omitempty"`

	// Release is set by Sheaf on a Bundle that it writes, when the spec is an earlier one again. Do not set it yourself.
	// +optional
	Release Release `json:"release,omitzero"`

	// CommonLabels go on every object, generated PodDisruptionBudget and pod
	// template. An object's own labels win.
	// +optional
	CommonLabels map[string]string `json:"commonLabels,omitempty"`

	// PodLabels go on every pod template, over commonLabels. A change rolls the pods.
	// +optional
	PodLabels map[string]string `json:"podLabels,omitempty"`

	// DisruptionBudget shapes the PodDisruptionBudget that each Deployment and
	// StatefulSet gets. By default one pod may be unavailable.
	// +optional
	DisruptionBudget *DisruptionBudget `json:"disruptionBudget,omitempty"`

	// Outputs are named references whose values appear in status.outputs. Nothing from a Secret may.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Outputs []Reference `json:"outputs,omitempty"`

	// StatusFields make status.fields. Sheaf sets them from the spec.status of a template.
	// +optional
	StatusFields *StatusFields `json:"statusFields,omitempty"`

	// Resources are the objects, at most 1000, in any order. The object of a
	// resource that is removed from this list is deleted once the rest are Ready, unless it holds data.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=1000
	Resources []Resource `json:"resources"`
}

// StatusFields are a map with placeholders, and their references.
type StatusFields struct {
	// References are all optional. None may take anything from a Secret.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=200
	References []Reference `json:"references,omitempty"`

	// Value is the map. In its strings, !{name} stands for the value of the reference of that name.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +structType=atomic
	Value runtime.RawExtension `json:"value"`
}

// ManualEditPolicy says what becomes of fields that people add to a Bundle's objects.
//
// +kubebuilder:validation:Enum=Keep;Revert
type ManualEditPolicy string

// Policies for manual edits.
const (
	ManualEditsKeep   ManualEditPolicy = "Keep"
	ManualEditsRevert ManualEditPolicy = "Revert"
)

// DisruptionBudget shapes a generated PodDisruptionBudget.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.minAvailable) && has(self.maxUnavailable))",message="set minAvailable or maxUnavailable, not both"
type DisruptionBudget struct {
	// Disabled turns the PodDisruptionBudget off, and deletes it at once.
	// +optional
	Disabled bool `json:"disabled,omitempty"`

	// Adopt takes over another PodDisruptionBudget of the workload's pods instead of
	// deferring to it, if it is the only one, has the same selector, and nothing controls it.
	// +optional
	Adopt bool `json:"adopt,omitempty"`

	// MaxUnavailable is how many pods, as a number or a percentage, evictions may
	// leave unavailable. It is 1 unless minAvailable is set.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=4
	// +kubebuilder:validation:Pattern=`^(100|[1-9]?[0-9])%$`
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`

	// MinAvailable is how many pods, as a number or a percentage, evictions must
	// leave available.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=4
	// +kubebuilder:validation:Pattern=`^(100|[1-9]?[0-9])%$`
	MinAvailable *intstr.IntOrString `json:"minAvailable,omitempty"`

	// UnhealthyPodEvictionPolicy says when a pod that is not ready may be evicted:
	// AlwaysAllow, the default, or IfHealthyBudget.
	// +optional
	// +kubebuilder:validation:Enum=AlwaysAllow;IfHealthyBudget
	UnhealthyPodEvictionPolicy policyv1.UnhealthyPodEvictionPolicyType `json:"unhealthyPodEvictionPolicy,omitempty"`
}
