package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// BundleStatus reports on a Bundle, and records what it owns.
type BundleStatus struct {
	// ObservedGeneration is the generation that this status describes, or -1
	// until Sheaf has seen the Bundle.
	// +optional
	// +kubebuilder:default=-1
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// ReleasedAt is when Sheaf began to apply that generation. Format revision 2 did not store it.
	// +optional
	ReleasedAt *metav1.Time `json:"releasedAt,omitempty"`

	// Conditions are Ready, Reconciling and Stalled. Ready's message names the
	// first resource with a problem. Stalled means that the user must fix something.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Ready counts the Ready resources and all that are not Skipped, as in 3/5.
	// +optional
	Ready string `json:"ready,omitempty"`

	// Resources reports on each resource, in the order of the spec.
	// +optional
	// +listType=atomic
	Resources []ResourceStatus `json:"resources,omitempty"`

	// Pruning lists the objects that are no longer declared and not yet gone.
	// +optional
	// +listType=atomic
	Pruning []ResourceStatus `json:"pruning,omitempty"`

	// DisruptionBudgets reports on the PodDisruptionBudget of each Deployment and StatefulSet.
	// +optional
	// +listType=atomic
	DisruptionBudgets []BudgetStatus `json:"disruptionBudgets,omitempty"`

	// Retained lists the objects that the Bundle has left behind. While one exists, Sheaf does not
	// delete its Namespace or CRD. An empty name stands for further objects of that kind in that namespace.
	// +optional
	// +listType=atomic
	Retained []ObjectReference `json:"retained,omitempty"`

	// ServiceAccountName is the last service account that worked. Sheaf uses it to
	// delete the Bundle's objects, also if the spec names another by then.
	// +optional
	ServiceAccountName string `json:"serviceAccountName,omitempty"`

	// MaxPrune is that of the last spec that was applied. The next change is held to it too.
	// +optional
	MaxPrune *int32 `json:"maxPrune,omitempty"`

	// Restored names the restore from a backup after which the Bundle has been Ready.
	// +optional
	Restored string `json:"restored,omitempty"`

	// Salt goes into the digests of Secrets on pod templates, so that a reader of pods cannot test guesses of a value.
	// +optional
	Salt string `json:"salt,omitempty"`

	// Outputs are the values of spec.outputs. Each keeps its last value while its resource is changing.
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Outputs map[string]runtime.RawExtension `json:"outputs,omitempty"`

	// Fields are spec.statusFields with the values that the objects have now.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	Fields *runtime.RawExtension `json:"fields,omitempty"`

	// History lists the stored revisions, oldest first.
	// +optional
	// +listType=atomic
	History []Revision `json:"history,omitempty"`

	// SucceededRuns identifies the latest runs of Jobs that succeeded and have since been replaced or removed.
	// +optional
	// +listType=atomic
	SucceededRuns []string `json:"succeededRuns,omitempty"`

	// RolledBackTo is the revision that runs in place of the spec.
	// +optional
	RolledBackTo int64 `json:"rolledBackTo,omitempty"`

	// Rollback is what Sheaf needs to start and to end rollbacks.
	// +optional
	Rollback RollbackStatus `json:"rollback,omitzero"`
}

// State is where a resource stands.
type State string

// States of a resource.
const (
	// StateBlocked means that Sheaf cannot write the object yet.
	StateBlocked State = "Blocked"
	// StateInProgress means that the object is not ready yet.
	StateInProgress State = "InProgress"
	// StateReady means that the object is as declared, and ready.
	StateReady State = "Ready"
	// StateError means that the object was refused or has failed.
	StateError State = "Error"
	// StateSkipped means that the resource, or one that it depends on, is optional and its kind is not installed or not enabled.
	StateSkipped State = "Skipped"
	// StateDeleting means that the object is being deleted, or waits its turn.
	StateDeleting State = "Deleting"
)

// ResourceStatus reports on one resource, and holds all that deleting it needs.
type ResourceStatus struct {
	// Name is the resource's name.
	Name string `json:"name"`

	// APIVersion is the object's API group and version.
	// +optional
	APIVersion string `json:"apiVersion,omitempty"`

	// Kind is the object's kind.
	// +optional
	Kind string `json:"kind,omitempty"`

	// Namespace is the object's namespace, where that is not the Bundle's.
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// ObjectName is the object's name.
	// +optional
	ObjectName string `json:"objectName,omitempty"`

	// External says that the resource is a spec.reference, so the object is not the Bundle's.
	// +optional
	External bool `json:"external,omitempty"`

	// UID identifies the object that the Bundle owns or reads. It is empty until there is one.
	// +optional
	UID types.UID `json:"uid,omitempty"`

	// State is Blocked, InProgress, Ready, Error, Skipped or Deleting.
	State State `json:"state"`

	// Reason says in one word why the resource is not Ready.
	// +optional
	Reason Reason `json:"reason,omitempty"`

	// Message gives the cause and the fix.
	// +optional
	Message string `json:"message,omitempty"`

	// Pod is the pod that the message names as the cause.
	// +optional
	Pod string `json:"pod,omitempty"`

	// ManualEdits names the fields outside metadata that people have added with kubectl.
	// +optional
	ManualEdits string `json:"manualEdits,omitempty"`

	// DependsOn names the resources that are deleted only after this one.
	// +optional
	// +listType=atomic
	DependsOn []string `json:"dependsOn,omitempty"`

	// DeletionPolicy is Retain if the object is to be kept, and Delete if its resource says so.
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`

	// HoldsData says that the object is data. It stays so when its CRD or its claims change.
	// +optional
	HoldsData bool `json:"holdsData,omitempty"`

	// Missing is set while data, a generated key or a Job's result is absent, and Sheaf may not replace it unasked.
	// +optional
	Missing *Missing `json:"missing,omitempty"`

	// RollbackPolicy is the resource's own, if it sets one.
	// +optional
	RollbackPolicy RollbackPolicy `json:"rollbackPolicy,omitempty"`

	// ChangedIn is the generation that last changed the object. It is recorded where a rollback needs it.
	// +optional
	ChangedIn int64 `json:"changedIn,omitempty"`

	// Adopted says that the object existed before the Bundle declared it, so no rollback deletes it.
	// +optional
	Adopted bool `json:"adopted,omitempty"`

	// MarkedToKeep says that the object has had another tool's mark not to be pruned. It is retained unless the resource sets a deletionPolicy.
	// +optional
	MarkedToKeep bool `json:"markedToKeep,omitempty"`

	// Generated is what Sheaf remembers of a Secret's generated keys.
	// +optional
	Generated Generated `json:"generated,omitzero"`

	// Released says that a retained object is known to carry no owner reference.
	// +optional
	Released bool `json:"released,omitempty"`

	// UnreadySince is when Sheaf began to wait for the object.
	// +optional
	UnreadySince *metav1.Time `json:"unreadySince,omitempty"`

	// Progress is the furthest that a workload has come, until it is ready.
	// +optional
	Progress *Progress `json:"progress,omitempty"`

	// DueSince is when an undeclared object came due for pruning. If the object is
	// declared again, it stays until Sheaf has written to the object.
	// +optional
	DueSince *metav1.Time `json:"dueSince,omitempty"`

	// DeleteAfter is when an undeclared object's deletion delay ends.
	// +optional
	DeleteAfter *metav1.Time `json:"deleteAfter,omitempty"`

	// Job is what Sheaf remembers of a Job, also once its TTL has removed it.
	// +optional
	Job JobRun `json:"job,omitzero"`

	// Expansion is set while Sheaf replaces a StatefulSet whose claims have grown.
	// +optional
	Expansion Expansion `json:"expansion,omitzero"`

	// UsedKeys has a digest of the keys that the pods use, for each ConfigMap or
	// Secret whose digest on the pod template was computed in another way.
	// +optional
	UsedKeys map[string]string `json:"usedKeys,omitempty"`

	// Tracking is what Sheaf remembers of the object across a restart.
	// +optional
	Tracking Tracking `json:"tracking,omitzero"`
}

// Progress is a step of a workload's rollout.
type Progress struct {
	// Wanted is the number of pods that the workload should have.
	Wanted int64 `json:"wanted"`

	// Remaining falls as pods are replaced and turn ready.
	Remaining int64 `json:"remaining"`

	// At is when it last fell.
	At metav1.Time `json:"at"`
}

// Generated records which keys of a Secret have had a value.
type Generated struct {
	// Keys are their names.
	// +optional
	// +listType=atomic
	Keys []string `json:"keys,omitempty"`
}

// Missing is a loss that the status reports.
type Missing struct {
	// Retry is the Bundle's sheaf.dev/retry annotation when the loss was reported.
	// +optional
	Retry string `json:"retry,omitempty"`

	// Accepted says that the annotation has had a new value since, so Sheaf may replace what is lost.
	// +optional
	Accepted bool `json:"accepted,omitempty"`
}

// Expansion is what Sheaf needs to create a StatefulSet again.
type Expansion struct {
	// UID identifies the StatefulSet that is replaced. The Secret sheaf-UID holds a copy of it.
	// +optional
	UID types.UID `json:"uid,omitempty"`

	// CopyVersion is the resource version of that Secret. Sheaf trusts no other.
	// +optional
	CopyVersion string `json:"copyVersion,omitempty"`

	// Replicas is the StatefulSet's live count.
	// +optional
	Replicas int64 `json:"replicas,omitempty"`
}

// JobRun is the last run of a Job.
type JobRun struct {
	// Run is a digest of the pod template that ran.
	// +optional
	Run string `json:"run,omitempty"`

	// Outcome is Ready or Error once a Job has finished, if it has a TTL or is being replaced.
	// +optional
	Outcome State `json:"outcome,omitempty"`

	// Expires says that the Job has a TTL already, which could remove it before Sheaf sees its outcome.
	// +optional
	Expires bool `json:"expires,omitempty"`

	// TTLWithheld says that the Job runs without the TTL of its manifest.
	// +optional
	TTLWithheld bool `json:"ttlWithheld,omitempty"`

	// Retry is the value of the Bundle's sheaf.dev/retry annotation during the run.
	// +optional
	Retry string `json:"retry,omitempty"`

	// Restored is a digest of the pod template that a rollback has restored. It does not run again.
	// +optional
	Restored string `json:"restored,omitempty"`
}

// Tracking is what Sheaf remembers of an object. It is valid only while the
// object carries the same revision.
type Tracking struct {
	// Revision is the object's sheaf.dev/revision annotation or, for a
	// spec.reference, the UID and generation at which it was last Ready.
	// +optional
	Revision string `json:"revision,omitempty"`

	// Fields is a digest of the names of the fields that Sheaf manages, and of those
	// that are not exactly as declared. Another writer's change to one of them changes it.
	// +optional
	Fields string `json:"fields,omitempty"`

	// Digest replaces the object's sheaf.dev/digest annotation where an
	// admission webhook removes that.
	// +optional
	Digest string `json:"digest,omitempty"`

	// StaleStatus is a digest of the status that the object had when its spec changed.
	// +optional
	StaleStatus string `json:"staleStatus,omitempty"`

	// WasReady says that the object has been Ready at its current spec, so it no
	// longer blocks its dependents.
	// +optional
	WasReady bool `json:"wasReady,omitempty"`
}

// BudgetState is the state of a workload's PodDisruptionBudget.
type BudgetState string

// States of a PodDisruptionBudget.
const (
	// BudgetManaged means that Sheaf keeps a PodDisruptionBudget for the workload.
	BudgetManaged BudgetState = "Managed"
	// BudgetDeferred means that another PodDisruptionBudget covers the pods, or has the name.
	BudgetDeferred BudgetState = "Deferred"
	// BudgetDisabled means that the spec turns the PodDisruptionBudget off.
	BudgetDisabled BudgetState = "Disabled"
)

// BudgetStatus reports on one workload's PodDisruptionBudget.
type BudgetStatus struct {
	// Resource is the name of the workload's resource.
	Resource string `json:"resource"`

	// Workload is the kind and name of its object, as in Deployment/web.
	// +optional
	Workload string `json:"workload,omitempty"`

	// Name is the PodDisruptionBudget's name.
	Name string `json:"name"`

	// Namespace is the PodDisruptionBudget's namespace, where that is not the Bundle's.
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// UID identifies the PodDisruptionBudget that the Bundle owns. It is empty while there is none.
	// +optional
	UID types.UID `json:"uid,omitempty"`

	// State is Managed, Deferred or Disabled.
	State BudgetState `json:"state"`

	// DeletionPolicy is Retain if the PodDisruptionBudget is kept with its workload.
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`

	// Adopted says that the PodDisruptionBudget existed before the Bundle took it over.
	// +optional
	Adopted bool `json:"adopted,omitempty"`

	// Blocking says that the PodDisruptionBudget can never allow an eviction.
	// +optional
	Blocking bool `json:"blocking,omitempty"`

	// Message names the overlapping PodDisruptionBudget, or what is wrong with this one.
	// +optional
	Message string `json:"message,omitempty"`

	// Tracking is what Sheaf remembers of the PodDisruptionBudget across a restart.
	// +optional
	Tracking Tracking `json:"tracking,omitzero"`
}
