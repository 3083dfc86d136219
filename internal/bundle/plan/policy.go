package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-openapi/jsonpointer"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/data"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/cel"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// parsePolicies checks the fields that say how a resource is treated.
func (r *Resource) parsePolicies() {
	for _, rule := range []struct{ field, source string }{{"readyWhen", r.ReadyWhen}, {"failedWhen", r.FailedWhen}} {
		if rule.source != "" && r.plan.compilesCEL {
			if _, err := cel.CompileRule(rule.source); err != nil {
				r.plan.refuse(r.Name, r.field(rule.field), fmt.Errorf("%s: %w", rule.field, err))
			}
		}
	}
	if r.timeout = r.plan.timeout; r.Timeout != "" {
		r.timeout, _ = time.ParseDuration(r.Timeout) // It is zero on an error.
		if r.timeout <= 0 {
			r.invalid(r.field("timeout"), "timeout %q is not a positive duration, such as 90s or 20m", r.Timeout)
		}
	}
	if r.External() && (r.Adopt || r.DeletionPolicy != "" || r.UpdatePolicy != "" || r.RollbackPolicy != "" || len(r.IgnoreFields) > 0) {
		r.invalid(r.field("spec", "reference"), "a spec.reference is never written, so adopt, deletionPolicy, updatePolicy, rollbackPolicy and ignoreFields do not apply")
	}
	if r.UpdatePolicy == v1.UpdateRecreate && r.DeletionPolicy == v1.DeletionRetain {
		r.invalid(r.field("updatePolicy"), "updatePolicy Recreate deletes the object, which deletionPolicy Retain forbids; drop one")
	}
	if r.UpdatePolicy == v1.UpdateRecreate && r.class == data.Data && kube.BuiltinGroup(r.Kind.Group) && !r.isSecret() {
		r.invalid(r.field("updatePolicy"), "updatePolicy Recreate is refused for a %s, since its contents would be lost", r.Kind.Kind)
	}
	for i, pointer := range r.IgnoreFields {
		if tokens, problem := r.parsePointer(pointer); problem != "" {
			r.invalid(r.field("ignoreFields").Index(i), "ignoreFields: %q %s", pointer, problem)
		} else {
			r.ignored = append(r.ignored, tokens)
		}
	}
	r.ignored = append(r.ignored, injectedFields(r.template)...)
}

func (r *Resource) parsePointer(text string) (tokens []string, problem string) {
	pointer, err := jsonpointer.New(text)
	tokens = pointer.DecodedTokens()
	if err != nil || len(tokens) == 0 || slices.Contains(tokens, "") {
		return nil, "is not a JSON pointer to a field, such as /spec/paused"
	}
	switch tokens[0] {
	case "apiVersion", "kind", "metadata":
		if len(tokens) != 3 || tokens[1] != "labels" && tokens[1] != "annotations" || strings.HasPrefix(tokens[2], v1.GroupVersion.Group+"/") {
			return nil, "is a field that Sheaf needs; of metadata, only single labels and annotations can be ignored"
		}
	case "stringData":
		if r.isSecret() {
			tokens[0] = "data"
		}
	}
	return tokens, ""
}

// External reports whether the resource only reads its object.
func (r *Resource) External() bool { return r.Spec.Reference != nil }

// recreates reports whether Sheaf may delete the object in order to replace it.
func (r *Resource) recreates() bool {
	if r.isJob() {
		return (r.UpdatePolicy == "" || r.UpdatePolicy == v1.UpdateRecreate) && !r.retained()
	}
	return r.UpdatePolicy == v1.UpdateRecreate && !r.markedToKeep && (!IsRollback(r.plan.Bundle) || !r.retained() && lostInRollback(r.class, r.RollbackPolicy) == "")
}

// unsafeToReplace returns an error verdict for a StatefulSet whose claims would be deleted with it, and otherwise the zero verdict.
func unsafeToReplace(live *unstructured.Unstructured) (v verdict.Verdict) {
	if DeletesClaims(live) {
		return verdict.Error(v1.ReasonInvalid, "an immutable field changes, but it is kept, since its claims would be deleted with it; "+
			"undo the change, release persistentVolumeClaimRetentionPolicy.whenDeleted: Retain, and then make the change")
	}
	return v
}

// adviceOnImmutable says how to change an immutable field without losing data or all pods at once.
func (r *Resource) adviceOnImmutable(f Facts, o Outcome) string {
	switch kind := r.Kind.GroupKind(); {
	case o.Live == nil:
		return "declare the value that the object has, since Sheaf does not replace an object that it adopts"
	case inventory.DeletesContents(kind):
		return "undo the change, since replacing a " + kind.Kind + " deletes all that is in it"
	case r.class == data.Data && !r.isSecret():
		return "undo the change. To move the data, declare a second " + kind.Kind + ", and copy the data before you remove this one"
	case kind == statefulSetKind:
		return fmt.Sprintf("undo the change. If the selector and the replica count stay the same, you can instead run: kubectl delete statefulset %s -n %s --cascade=orphan "+
			"(its pods and claims stay as they are, and Sheaf creates it again)", r.ObjectName, f.Key.Namespace)
	case r.retained():
		return "undo the change, or rename the object; the old one is retained"
	case f.Kind.CRD != "":
		return "undo the change, or set deletionPolicy: Retain and then rename the object. If it holds no data, you can set updatePolicy: Recreate, which deletes it"
	case kind.Group == appsv1.GroupName:
		return "undo the change, or rename the object, which starts the new pods before the old ones go; updatePolicy: Recreate stops all pods first"
	}
	return "undo the change, rename the object, or set updatePolicy: Recreate"
}
