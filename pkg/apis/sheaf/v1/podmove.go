package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// PodMove replaces a Deployment's pod before that pod is evicted. It has the pod's
// name, and is the pod's controller until then. Only Sheaf should write it.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.replicas
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=`.spec.nodeName`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
type PodMove struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec names the pod.
	Spec PodMoveSpec `json:"spec"`

	// Status says what the move waits for.
	// +optional
	Status PodMoveStatus `json:"status,omitzero"`
}

// PodMoveList is a list of PodMoves.
//
// +kubebuilder:object:root=true
type PodMoveList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []PodMove `json:"items"`
}

// PodMoveSpec names the pod to move.
type PodMoveSpec struct {
	// Pod is the pod that is to be evicted.
	Pod PodReference `json:"pod"`

	// Replicas is 1. A PodDisruptionBudget adds it to the number of pods that it expects.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1
	Replicas int32 `json:"replicas"`

	// NodeName is the pod's node.
	// +optional
	NodeName string `json:"nodeName,omitempty"`

	// NodeDrain names the NodeDrain that started the move, if one did.
	// +optional
	NodeDrain string `json:"nodeDrain,omitempty"`

	// RequestedBy is the user whose eviction started the move, if one did.
	// +optional
	RequestedBy string `json:"requestedBy,omitempty"`

	// NodeLeaving says that the node was cordoned, or had a taint that the pod does not tolerate, at that eviction.
	// The move is cancelled when that ends. Without it, the move counts against the limit of its requester.
	// +optional
	NodeLeaving bool `json:"nodeLeaving,omitempty"`

	// GracePeriodSeconds is that of the eviction that started the move.
	// +optional
	GracePeriodSeconds *int64 `json:"gracePeriodSeconds,omitempty"`

	// UnschedulableSeconds is how long the replacement may be unschedulable before the pod is evicted without it.
	// With 0, no replacement is started. It counts only while another pod of the Deployment is available.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=31536000
	UnschedulableSeconds *int64 `json:"unschedulableSeconds,omitempty"`

	// TimeoutSeconds is how long the move may take before it expires. The default is 600.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=31536000
	TimeoutSeconds int64 `json:"timeoutSeconds,omitempty"`
}

// PodReference identifies a pod of the same namespace.
type PodReference struct {
	// Name is the pod's name.
	Name string `json:"name"`

	// UID tells the pod from a later one of the same name.
	UID types.UID `json:"uid"`
}

// MovePhase is where a PodMove stands.
type MovePhase string

// Phases of a PodMove.
const (
	// MoveReplacing means that the pod serves while its replacement starts.
	MoveReplacing MovePhase = "Replacing"
	// MoveEvicting means that the pod is no longer needed, and is being evicted.
	MoveEvicting MovePhase = "Evicting"
	// MoveExpired means that the move took too long or was denied, and the pod is its ReplicaSet's again.
	MoveExpired MovePhase = "Expired"
)

// PodMoveStatus reports on a move.
type PodMoveStatus struct {
	// Phase is Replacing, Evicting or Expired.
	// +optional
	Phase MovePhase `json:"phase,omitempty"`

	// Message says what the move waits for, or why it expired.
	// +optional
	Message string `json:"message,omitempty"`

	// Replicas is 1 while the pod is ready and its Deployment does not count it.
	// +optional
	Replicas int32 `json:"replicas,omitempty"`

	// Serving is how many of the Deployment's pods were ready when the move began.
	// The pod is evicted when as many others are, or as many as the Deployment wants.
	// +optional
	Serving int32 `json:"serving,omitempty"`
}

// AnnotationSurge says whether a Deployment's pods are moved: "true", "always" or "false". As a label of a
// namespace, it is the default for the Deployments there. On an Eviction, "false" skips the move.
const AnnotationSurge = "sheaf.dev/surge"

// Reasons of the events about a move.
const (
	ReasonMoving      Reason = "Moving"
	ReasonMoved       Reason = "Moved"
	ReasonMoveExpired Reason = "MoveExpired"
	ReasonNotMoved    Reason = "NotMoved"
)
