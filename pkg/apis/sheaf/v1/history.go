package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// DefaultHistoryLimit is how many revisions are kept unless History says otherwise.
const DefaultHistoryLimit = 5

// History makes Sheaf keep each spec that has turned Ready, so that the Bundle can go back to it.
type History struct {
	// Limit is how many revisions are kept. The default is 5.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=50
	Limit int32 `json:"limit,omitempty"`

	// OnFailure says what happens when a new spec fails: Stall, the default, or Rollback.
	// +optional
	OnFailure FailurePolicy `json:"onFailure,omitempty"`
}

// FailurePolicy says what happens when a new spec fails.
//
// +kubebuilder:validation:Enum=Stall;Rollback
type FailurePolicy string

// Failure policies.
const (
	FailureStall    FailurePolicy = "Stall"
	FailureRollback FailurePolicy = "Rollback"
)

// RollbackPolicy says what a rollback does with an object.
//
// +kubebuilder:validation:Enum=Revert;Keep;Block
type RollbackPolicy string

// Rollback policies.
const (
	RollbackRevert RollbackPolicy = "Revert"
	RollbackKeep   RollbackPolicy = "Keep"
	RollbackBlock  RollbackPolicy = "Block"
)

// Direction says whether a spec is new to its Bundle. It is empty for a new one.
//
// +kubebuilder:validation:Enum=Back
type Direction string

// DirectionBack says that the spec is an earlier one again. It runs no Job and deletes no data.
const DirectionBack Direction = "Back"

// Release says how a spec is applied.
type Release struct {
	// Direction is Back for a rollback.
	// +optional
	Direction Direction `json:"direction,omitempty"`

	// WasReady says that the Bundle has been Ready with this spec, so that its Jobs have succeeded.
	// Otherwise only the runs in the status count.
	// +optional
	WasReady bool `json:"wasReady,omitempty"`

	// Revision is set if the spec comes from the Bundle's own history. Such a spec is never stored in the Bundle.
	Revision int64 `json:"-"`
}

// Revision is a spec that has been Ready. A Secret holds the spec itself.
type Revision struct {
	// Revision is its number.
	Revision int64 `json:"revision"`

	// ReadyAt is when it first turned Ready.
	ReadyAt metav1.Time `json:"readyAt"`

	// Digest is a salted digest of the stored spec. Sheaf uses no Secret that differs from it.
	Digest string `json:"digest"`

	// Generation is the last generation of the Bundle that was Ready with this spec.
	// +optional
	Generation int64 `json:"generation,omitempty"`

	// ChangeCause is the Bundle's kubernetes.io/change-cause annotation when the spec turned Ready.
	// +optional
	ChangeCause string `json:"changeCause,omitempty"`

	// SameAt is a later generation that had this spec and was suspended, so that it could not turn Ready.
	// +optional
	SameAt int64 `json:"sameAt,omitempty"`

	// RolledBack says that a rollback has left this revision, so that no later one chooses it by default.
	// +optional
	RolledBack bool `json:"rolledBack,omitempty"`
}

// RollbackStatus is what Sheaf needs to start and to end rollbacks.
type RollbackStatus struct {
	// Cause says why the Bundle is rolled back.
	// +optional
	Cause string `json:"cause,omitempty"`

	// Spec is a digest of the spec that the Bundle is rolled back from. Another spec ends the rollback.
	// +optional
	Spec string `json:"spec,omitempty"`

	// Retry is the Bundle's sheaf.dev/retry annotation when the rollback began. Another value ends it.
	// +optional
	Retry string `json:"retry,omitempty"`

	// Trigger is Request for a rollback by hand, and Failure for an automatic one.
	// +optional
	Trigger RollbackTrigger `json:"trigger,omitempty"`

	RollbackAnswer `json:",inline"`

	// ReadyGeneration is the last generation that has been Ready. Without a history, it is set only once that has ended. It is never rolled back automatically.
	// +optional
	ReadyGeneration int64 `json:"readyGeneration,omitempty"`

	// Barrier is the latest change that blocks a rollback, of those whose objects have been replaced or pruned.
	// +optional
	Barrier Barrier `json:"barrier,omitzero"`
}

// RollbackTrigger says what has started a rollback.
type RollbackTrigger string

// Triggers of a rollback.
const (
	TriggerRequest RollbackTrigger = "Request"
	TriggerFailure RollbackTrigger = "Failure"
)

// RollbackAnswer is the answer to an object's sheaf.dev/rollback annotation.
type RollbackAnswer struct {
	// Accepted is the value of the sheaf.dev/rollback annotation, once Sheaf has acted on it.
	// +optional
	Accepted string `json:"accepted,omitempty"`

	// Refused is the value of that annotation while Sheaf refuses it.
	// +optional
	Refused string `json:"refused,omitempty"`

	// Refusal says why Sheaf refuses it.
	// +optional
	Refusal string `json:"refusal,omitempty"`

	// Expired is the value of that annotation if it was meant for another generation, or came with a restore. It never starts a rollback.
	// +optional
	Expired string `json:"expired,omitempty"`
}

// Barrier is a change of a resource whose rollback policy is Block.
type Barrier struct {
	// Resource is the resource's name.
	// +optional
	Resource string `json:"resource,omitempty"`

	// Generation is the generation of the Bundle that made the change.
	// +optional
	Generation int64 `json:"generation,omitempty"`
}
