package v1

// Labels that Sheaf puts on the objects it manages.
const (
	// LabelBundleUID holds the Bundle's UID. Sheaf's informers select on it.
	LabelBundleUID = "sheaf.dev/bundle-uid"
	// LabelBundle holds the Bundle's name, shortened with a hash past 63 characters.
	LabelBundle = "sheaf.dev/bundle"
	// LabelRetained is "true" on an object that its Bundle has left behind.
	LabelRetained = "sheaf.dev/retained"
)

// LabelAggregate is "true" on a ClusterRole that adds its rules to the controller's.
const LabelAggregate = "sheaf.dev/aggregate-to-controller"

// Annotations that users put on a CustomResourceDefinition.
const (
	// AnnotationEnabled opts the kind in when it is "true".
	AnnotationEnabled = "sheaf.dev/enabled"
	// AnnotationReadyWhen is a CEL rule over self that says when an object is ready.
	AnnotationReadyWhen = "sheaf.dev/ready-when"
	// AnnotationFailedWhen is a CEL rule over self that says when an object has failed.
	AnnotationFailedWhen = "sheaf.dev/failed-when"
	// AnnotationHoldsData, "true" or "false", says whether the kind's objects hold data.
	AnnotationHoldsData = "sheaf.dev/holds-data"
)

// Annotations that users put on a Bundle and its objects.
const (
	// AnnotationRetry, on a Bundle, answers what the Bundle reports each time it changes: it reruns
	// failed Jobs, ends a rollback, and lets Sheaf replace what is lost.
	AnnotationRetry = "sheaf.dev/retry"
	// AnnotationRollback, on a Bundle, an instance or a template, asks for a rollback, as GENERATION:REVISION or GENERATION:REVISION:force.
	AnnotationRollback = "sheaf.dev/rollback"
	// AnnotationDeletionDelay keeps an object for that duration once it is due for pruning.
	AnnotationDeletionDelay = "sheaf.dev/deletion-delay"
	// AnnotationPruneInUse, if "true", lets Sheaf delete an object although it is in use.
	AnnotationPruneInUse = "sheaf.dev/prune-in-use"
	// AnnotationRollOnChange, if "false", stops a workload from rolling with its ConfigMaps and Secrets.
	AnnotationRollOnChange = "sheaf.dev/roll-on-change"
	// AnnotationRerunOnChange, if "true", runs a Job again when one of its ConfigMaps and Secrets changes.
	AnnotationRerunOnChange = "sheaf.dev/rerun-on-change"
	// AnnotationExpireAfter, if Complete or Failed, gives a Job its TTL only after that outcome.
	AnnotationExpireAfter = "sheaf.dev/expire-after"
	// AnnotationSucceededJobs, on a Bundle, lists the names of the Jobs that had succeeded before the Bundle first declared them.
	AnnotationSucceededJobs = "sheaf.dev/succeeded-jobs"
	// AnnotationChangeCause, on a Bundle, is kept with each revision.
	AnnotationChangeCause = "kubernetes.io/change-cause"
)

// Annotations that Sheaf puts on the objects it manages.
const (
	// AnnotationDigest is a digest of what Sheaf last applied.
	AnnotationDigest = "sheaf.dev/digest"
	// AnnotationRevision is the time at which that digest last changed.
	AnnotationRevision = "sheaf.dev/revision"
	// AnnotationDeclaredAgain is the time at which Sheaf last called off the pruning of an object.
	AnnotationDeclaredAgain = "sheaf.dev/declared-again"
	// AnnotationOwner names the Bundle, as namespace/name, of an object that carries no owner reference.
	AnnotationOwner = "sheaf.dev/owner"
	// AnnotationLeftBy has the AnnotationInstance of the Bundle that left an object behind.
	AnnotationLeftBy = "sheaf.dev/left-by"
	// AnnotationDeletionPolicy passes a Bundle's spec.deletionPolicy Delete to a child, and on to the Bundle of an instance.
	AnnotationDeletionPolicy = "sheaf.dev/deletion-policy"
	// AnnotationReplicas is the count that the Bundle declares, whatever the object was scaled to.
	AnnotationReplicas = "sheaf.dev/replicas"
	// AnnotationConfigDigest, on a pod template, has a digest of each ConfigMap and Secret that the pods use.
	AnnotationConfigDigest = "sheaf.dev/config-digest"
	// AnnotationAdoptedTemplate is the digest of a pod template that is left as it was adopted. The object itself then has the AnnotationConfigDigest.
	AnnotationAdoptedTemplate = "sheaf.dev/adopted-template"
	// AnnotationIsRollback is "true" on an instance whose parent has gone back to earlier inputs. An instance has no spec.release.
	AnnotationIsRollback = "sheaf.dev/is-rollback"
	// AnnotationAncestors lists the Bundles above a child, from the outermost: each as namespace/name, and then /Kind.group/name if it has an instance.
	AnnotationAncestors = "sheaf.dev/ancestors"
	// AnnotationBudgetFor marks a generated PodDisruptionBudget, and describes its workload.
	AnnotationBudgetFor = "sheaf.dev/budget-for"
)

const (
	// Finalizer keeps a deleted Bundle until its objects are gone.
	Finalizer = "sheaf.dev/cleanup"
	// FieldManager is the name under which Sheaf applies objects.
	FieldManager = "sheaf"
)

// Condition types, as kstatus reads them.
const (
	// ConditionReady is true when all is as declared and ready.
	ConditionReady = "Ready"
	// ConditionReconciling is true while Sheaf works or waits.
	ConditionReconciling = "Reconciling"
	// ConditionStalled is true when the user must fix something.
	ConditionStalled = "Stalled"
	// ConditionUpToDate is true on an instance that runs the newest revision of its template.
	ConditionUpToDate = "UpToDate"
)

// Reason says in one word why a resource or a Bundle is in its state.
type Reason string

// Reasons of resources and of a Bundle's conditions.
const (
	ReasonReady                Reason = "Ready"
	ReasonProgressing          Reason = "Progressing"
	ReasonDegraded             Reason = "Degraded"
	ReasonKindNotFound         Reason = "KindNotFound"
	ReasonKindNotEnabled       Reason = "KindNotEnabled"
	ReasonWatchFailed          Reason = "WatchFailed"
	ReasonDependenciesNotReady Reason = "DependenciesNotReady"
	ReasonReferenceUnresolved  Reason = "ReferenceUnresolved"
	ReasonSecretExposure       Reason = "SecretExposure"
	ReasonSecretLost           Reason = "SecretLost"
	ReasonDataLost             Reason = "DataLost"
	ReasonRunUnknown           Reason = "RunUnknown"
	ReasonNotOwned             Reason = "NotOwned"
	ReasonForbidden            Reason = "Forbidden"
	ReasonInvalid              Reason = "Invalid"
	ReasonFailed               Reason = "Failed"
	ReasonTimeout              Reason = "Timeout"
	ReasonFieldConflict        Reason = "FieldConflict"
	ReasonSuspended            Reason = "Suspended"
	ReasonPruneLimit           Reason = "PruneLimit"
	ReasonDeletionDelayed      Reason = "DeletionDelayed"
	ReasonInUse                Reason = "InUse"
	ReasonLimitExceeded        Reason = "LimitExceeded"
	ReasonRolledBack           Reason = "RolledBack"
	ReasonRollbackBlocked      Reason = "RollbackBlocked"
	ReasonRequestFailed        Reason = "RequestFailed"
	ReasonRequestKeepsFailing  Reason = "RequestKeepsFailing"
	ReasonPruning              Reason = "Pruning"
	ReasonDeleting             Reason = "Deleting"
)

// Reasons of ConditionUpToDate, beside ReasonRolloutHalted.
const (
	ReasonUpToDate Reason = "UpToDate"
	ReasonBehind   Reason = "Behind"
	ReasonPinned   Reason = "Pinned"
)

// Reasons of events only.
const (
	// ReasonReleasing says that Sheaf has begun to apply a changed spec.
	ReasonReleasing Reason = "Releasing"
	// ReasonPruned names objects that Sheaf has deleted because they are no longer declared.
	ReasonPruned Reason = "Pruned"
	// ReasonRepaired says that Sheaf has undone another client's change.
	ReasonRepaired Reason = "Repaired"
	// ReasonRetained names objects that a Bundle has left behind.
	ReasonRetained Reason = "Retained"
	// ReasonReclaimed names objects that were left behind, and that a Bundle has taken back.
	ReasonReclaimed Reason = "Reclaimed"
	// ReasonHistoryNotStored says that a Ready spec could not be stored as a revision.
	ReasonHistoryNotStored Reason = "HistoryNotStored"
	// ReasonRepairPostponed says that a repair would restart pods, and so waits for the object's next change.
	ReasonRepairPostponed Reason = "RepairPostponed"
)
