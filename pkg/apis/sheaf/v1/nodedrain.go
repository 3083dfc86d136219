package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// NodeDrain cordons nodes and evicts their pods, without taking a Bundle's
// Deployment down. Deleting it uncordons the nodes that it cordoned.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status) || !has(oldSelf.status.nodes) || (has(self.spec.nodeNames) ? has(oldSelf.spec.nodeNames) && self.spec.nodeNames == oldSelf.spec.nodeNames : has(oldSelf.spec.nodeSelector) && self.spec.nodeSelector == oldSelf.spec.nodeSelector)",message="the nodes cannot change once the drain has begun; create another NodeDrain"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Drained",type=string,JSONPath=`.status.drained`,description="Drained or completed nodes of all nodes"
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type NodeDrain struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which nodes to drain, and how.
	Spec NodeDrainSpec `json:"spec"`

	// Status reports on each node, and records what has to be undone.
	// +optional
	// +kubebuilder:default={}
	Status NodeDrainStatus `json:"status,omitzero"`
}

// NodeDrainList is a list of NodeDrains.
//
// +kubebuilder:object:root=true
type NodeDrainList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodeDrain `json:"items"`
}

// Duration is a positive length of time, such as 90s or 1h30m.
//
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:Pattern=`^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$`
// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="must be more than zero"
type Duration string

// NodeDrainSpec says which nodes to drain, and how.
//
// +kubebuilder:validation:XValidation:rule="has(self.nodeNames) != has(self.nodeSelector)",message="set nodeNames or nodeSelector, and not both"
type NodeDrainSpec struct {
	// NodeNames are the nodes, in the order to drain them. All must exist.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=5000
	// +kubebuilder:validation:items:MaxLength=253
	NodeNames []string `json:"nodeNames,omitempty"`

	// NodeSelector picks the nodes, once, in place of nodeNames. They are drained in order of name.
	// +optional
	// +kubebuilder:validation:XValidation:rule="has(self.matchLabels) && size(self.matchLabels) > 0 || has(self.matchExpressions) && size(self.matchExpressions) > 0",message="an empty selector would drain every node"
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`

	// MaxConcurrent is how many nodes are being drained at once; the rest are not
	// yet cordoned. The default is 1.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=5000
	MaxConcurrent *int32 `json:"maxConcurrent,omitempty"`

	// MaxUnavailable is how many of the nodes may be out of service at once,
	// drained ones too. The default is 1 with a selector, else no limit.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=5000
	MaxUnavailable *int32 `json:"maxUnavailable,omitempty"`

	// Surge, true by default, replaces a pod before its eviction if a protected
	// Deployment could not otherwise spare it. If false, even its only pod is evicted.
	// +optional
	Surge *bool `json:"surge,omitempty"`

	// KeepLocalData, true by default, makes a running pod that has an emptyDir volume a blocker, which
	// force does not remove. The cluster autoscaler's safe-to-evict annotations exempt a pod or a volume.
	// +optional
	KeepLocalData *bool `json:"keepLocalData,omitempty"`

	// ExpectedDrainTime is how long pods may remain, after the last strategy that
	// applies to them is due, before the node has Failed. The default is 8m.
	// +optional
	ExpectedDrainTime Duration `json:"expectedDrainTime,omitempty"`

	// IgnoredNamespacePatterns are regular expressions. Pods in a namespace that matches one are left.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=256
	IgnoredNamespacePatterns []string `json:"ignoredNamespacePatterns,omitempty"`

	// Force allows deleting pods that eviction does not move. Without it, none is ever deleted.
	// +optional
	Force Force `json:"force,omitzero"`
}

// Force says when, after a node's drain began, pods are deleted. Absent means never.
type Force struct {
	// After is when pods with no PodDisruptionBudget are deleted, and their finalizers removed.
	// +optional
	After Duration `json:"after,omitempty"`

	// BudgetedAfter, plus expectedDrainTime, is when pods with a PodDisruptionBudget are deleted.
	// +optional
	BudgetedAfter Duration `json:"budgetedAfter,omitempty"`
}

// NodeDrainStatus reports on a drain.
type NodeDrainStatus struct {
	// ObservedGeneration is the generation that this status describes, or -1 until Sheaf has seen the drain.
	// +optional
	// +kubebuilder:default=-1
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are Ready (all nodes are drained), Reconciling and Stalled.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Drained counts the Drained and Completed nodes and all nodes, as in 3/10.
	// +optional
	Drained string `json:"drained,omitempty"`

	// KeepsLocalDataByDefault is set before the drain begins. A drain that an earlier version of Sheaf began
	// lacks it: for that one, keepLocalData is false by default, and no annotation exempts a pod.
	// +optional
	KeepsLocalDataByDefault bool `json:"keepsLocalDataByDefault,omitempty"`

	// Nodes reports on each node, in the order of draining.
	// +optional
	// +listType=atomic
	Nodes []NodeStatus `json:"nodes,omitempty"`

	// Surges are the Deployments that have, or had, an extra pod.
	// +optional
	// +listType=atomic
	Surges []Surge `json:"surges,omitempty"`
}

// NodeState is where a node's drain stands.
type NodeState string

// States of a node.
const (
	// NodePending means that the node waits its turn, and is not yet cordoned.
	NodePending NodeState = "Pending"
	// NodeDraining means that the node is cordoned, and pods remain.
	NodeDraining NodeState = "Draining"
	// NodeDrained means that the node is cordoned and empty.
	NodeDrained NodeState = "Drained"
	// NodeCompleted means that the node was deleted, or drained and is back in service.
	NodeCompleted NodeState = "Completed"
	// NodeFailed means that pods remain for too long. The drain keeps trying.
	NodeFailed NodeState = "Failed"
	// NodeCancelled means that someone uncordoned the node while it was draining.
	NodeCancelled NodeState = "Cancelled"
)

// NodeStatus reports on one node.
type NodeStatus struct {
	// Name is the node's name.
	Name string `json:"name"`

	// UID tells the node from a later one of the same name.
	// +optional
	UID types.UID `json:"uid,omitempty"`

	// State is Pending, Draining, Drained, Completed, Failed or Cancelled.
	State NodeState `json:"state"`

	// StartedAt is when the node was cordoned. The strategies' delays count from it.
	// +optional
	StartedAt *metav1.Time `json:"startedAt,omitempty"`

	// Pods counts the pods that have yet to go.
	// +optional
	Pods int32 `json:"pods,omitempty"`

	// Blockers are the first 50 pods that block the drain.
	// +optional
	// +listType=atomic
	Blockers []Blocker `json:"blockers,omitempty"`
}

// Blocker is a pod that blocks a drain.
type Blocker struct {
	// Namespace is the pod's namespace.
	Namespace string `json:"namespace"`

	// Pod is the pod's name.
	Pod string `json:"pod"`

	// Reason says why in one word.
	Reason Reason `json:"reason"`

	// Message gives the cause and the fix.
	Message string `json:"message"`
}

// SurgeState is where a surge stands.
type SurgeState string

// States of a surge.
const (
	// SurgePlanned means that the replica may not have been added yet.
	SurgePlanned SurgeState = "Planned"
	// SurgeActive means that the replica has been added.
	SurgeActive SurgeState = "Active"
	// SurgeExpired means that it did not help in time, and the count is restored.
	SurgeExpired SurgeState = "Expired"
)

// Surge reports on the move of a pod. An entry with no Pod was stored by a version of Sheaf that
// scaled the Deployment instead, and Sheaf restores that Deployment's replica count.
type Surge struct {
	// Namespace is the Deployment's namespace.
	Namespace string `json:"namespace"`

	// Name is the Deployment's name.
	Name string `json:"name"`

	// UID identifies the Deployment.
	UID types.UID `json:"uid"`

	// Pod is the name of the pod that is moved, and of its PodMove.
	// +optional
	Pod string `json:"pod,omitempty"`

	// From is the Deployment's own count.
	From int32 `json:"from"`

	// To is the number of pods during the surge.
	To int32 `json:"to"`

	// Declared is the count that the Bundle declared. If that changes, nothing is restored.
	// +optional
	Declared string `json:"declared,omitempty"`

	// StartedAt is when the surge began.
	StartedAt metav1.Time `json:"startedAt"`

	// State is Planned, Active or Expired.
	State SurgeState `json:"state"`
}

// Annotations that concern a drain.
const (
	// AnnotationAllowDowntime, if "true" on a Deployment or its pod, lets a drain
	// evict its only ready pod when it cannot surge.
	AnnotationAllowDowntime = "sheaf.dev/allow-downtime"
	// AnnotationDrains, on a node, lists the UIDs of the NodeDrains that keep it cordoned.
	AnnotationDrains = "sheaf.dev/drains"
	// AnnotationCordoned, on a node, says that it was Sheaf that cordoned it.
	AnnotationCordoned = "sheaf.dev/cordoned"
)

// Reasons of blockers and of a NodeDrain's conditions.
const (
	ReasonNoController     Reason = "NoController"
	ReasonDisruptionBudget Reason = "DisruptionBudget"
	ReasonOnlyReadyPod     Reason = "OnlyReadyPod"
	ReasonSurging          Reason = "Surging"
	ReasonToleratesCordon  Reason = "ToleratesCordon"
	ReasonTerminating      Reason = "Terminating"
	ReasonLocalData        Reason = "LocalData"
	ReasonNodeNotFound     Reason = "NodeNotFound"
	ReasonDrained          Reason = "Drained"
	ReasonCancelled        Reason = "Cancelled"
)
