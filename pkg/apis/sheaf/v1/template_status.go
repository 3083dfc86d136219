package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// BundleTemplateStatus reports on a template, and is the record of its rollout.
type BundleTemplateStatus struct {
	// ObservedGeneration is the generation that this status describes, or -1 until Sheaf has seen the template.
	// +optional
	// +kubebuilder:default=-1
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are Ready, Reconciling and Stalled. Ready means that the kind is served, and that the rollout is over.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Revision is the newest revision that was accepted.
	// +optional
	Revision int64 `json:"revision,omitempty"`

	// Digest identifies the content of that revision, so that Sheaf can store it again if it is lost.
	// +optional
	Digest string `json:"digest,omitempty"`

	// API is spec.api as it was last accepted.
	// +optional
	API *TemplateAPI `json:"api,omitempty"`

	// Rehearsal counts what the last rehearsal has sent to the API server.
	// +optional
	Rehearsal RehearsalCounts `json:"rehearsal,omitzero"`

	// Instances counts the instances.
	// +optional
	Instances InstanceCounts `json:"instances"`

	// Rollout is the state of the rollout of that revision.
	// +optional
	Rollout RolloutStatus `json:"rollout,omitzero"`

	// Rollback is the answer to a request for a rollback.
	// +optional
	Rollback RollbackAnswer `json:"rollback,omitzero"`

	// Definition identifies the CustomResourceDefinition as Sheaf last wrote it. Under any other, Sheaf leaves the instances alone.
	// +optional
	Definition string `json:"definition,omitempty"`
}

// RehearsalCounts counts the distinct changes that a revision makes to the instances' Bundles.
type RehearsalCounts struct {
	// Checked counts those on which the API server has given its answer.
	// +optional
	Checked int32 `json:"checked"`

	// Unchecked counts those that could not be tried in full. They reject nothing.
	// +optional
	Unchecked int32 `json:"unchecked"`
}

// InstanceCounts counts a template's instances.
type InstanceCounts struct {
	// Total counts all of them.
	// +optional
	Total int32 `json:"total"`

	// Updated counts those at the newest revision.
	// +optional
	Updated int32 `json:"updated"`

	// Ready counts those that are Ready, at any revision.
	// +optional
	Ready int32 `json:"ready"`

	// Pinned counts those that are pinned, skipped or held by a rollback.
	// +optional
	Pinned int32 `json:"pinned"`
}

// RolloutStatus is the state of a rollout. It is stored before any instance moves.
type RolloutStatus struct {
	// Wave counts the waves that are finished.
	// +optional
	Wave int32 `json:"wave,omitempty"`

	// Proven says that one instance has stayed Ready at the revision, so that several may move at once.
	// +optional
	Proven bool `json:"proven,omitempty"`

	// Moving lists the instances that are allowed to change.
	// +optional
	// +listType=atomic
	Moving []InstanceMove `json:"moving,omitempty"`

	// Halted names the instance that has failed, and the cause.
	// +optional
	Halted string `json:"halted,omitempty"`

	// Reverted says that the instances at the revision are to go back.
	// +optional
	Reverted bool `json:"reverted,omitempty"`

	// Requested says that a person has asked for that, so that those at every revision after the last rolled-out one go back.
	// +optional
	Requested bool `json:"requested,omitempty"`

	// Unmoved says that the rollout is halted by an instance which never took the revision, so nothing is reverted.
	// +optional
	Unmoved bool `json:"unmoved,omitempty"`

	// Retry is the template's sheaf.dev/retry annotation when the rollout halted. Another value resumes it.
	// +optional
	Retry string `json:"retry,omitempty"`
}

// InstanceMove is one instance on its way to a revision.
type InstanceMove struct {
	// Namespace is the instance's.
	Namespace string `json:"namespace"`

	// Name is the instance's.
	Name string `json:"name"`

	// Revision is where it is going.
	Revision int64 `json:"revision"`

	// Generation is the instance's when the move was allowed. A failure with other inputs does not count.
	// +optional
	Generation int64 `json:"generation,omitempty"`

	// AllowedAt is when the move was allowed.
	// +optional
	AllowedAt *metav1.MicroTime `json:"allowedAt,omitempty"`

	// StalledSince is when it was first seen to be stalled at that revision.
	// +optional
	StalledSince *metav1.MicroTime `json:"stalledSince,omitempty"`

	// WasUnready says that it was not Ready before, so that it halts nothing.
	// +optional
	WasUnready bool `json:"wasUnready,omitempty"`

	// UnreadyReason is the reason that it then had.
	// +optional
	UnreadyReason Reason `json:"unreadyReason,omitempty"`

	// Since is when it was first seen at that revision.
	// +optional
	Since *metav1.MicroTime `json:"since,omitempty"`

	// ReadySince is when its soak began.
	// +optional
	ReadySince *metav1.MicroTime `json:"readySince,omitempty"`
}

// InstanceStatus is the status of an object of a template's kind, without the fields that its template adds.
type InstanceStatus struct {
	// ObservedGeneration is the generation that this status describes, or -1 until Sheaf has seen the instance.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions are those of the Bundle, unless the instance has a problem of its own, and UpToDate.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Bundle is the name of the instance's Bundle.
	Bundle string `json:"bundle,omitempty"`
	// Resources are the first of the Bundle's resources that are not Ready, with their verdicts.
	Resources []ResourceStatus `json:"resources,omitempty"`
	// Outputs are those of the Bundle.
	Outputs map[string]runtime.RawExtension `json:"outputs,omitempty"`
	// TemplateRevision is the revision that the instance runs. It is stored before the Bundle changes.
	TemplateRevision int64 `json:"templateRevision,omitempty"`
	// Left lists the last revisions that the instance has left, each with the generation that its Bundle then had.
	Left []LeftRevision `json:"left,omitempty"`
	// Restored identifies the spec that a revert or a pin has restored, while the Bundle has that spec.
	Restored string `json:"restored,omitempty"`

	// BundleReady says that the Bundle is Ready, although the conditions report a problem of the instance.
	BundleReady bool `json:"bundleReady,omitempty"`

	// Held says that a rollback of the instance, or of its parent, keeps it out of rollouts.
	Held bool `json:"held,omitempty"`

	// History, RolledBackTo and Rollback are those of the Bundle, with the instance's generation and annotation.
	History      []Revision     `json:"history,omitempty"`
	RolledBackTo int64          `json:"rolledBackTo,omitempty"`
	Rollback     RollbackStatus `json:"rollback,omitzero"`
}

// LeftRevision says when an instance left a revision.
type LeftRevision struct {
	Revision   int64 `json:"revision"`
	Generation int64 `json:"generation"`
	// Inputs is the generation that the instance itself had. Format revision 1 did not store it.
	Inputs int64 `json:"inputs,omitempty"`
	// Proven says that the instance had been Ready with those inputs.
	Proven bool `json:"proven,omitempty"`
}
