package explain

import (
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"sheaf.dev/sheaf/internal/cli/terminal"
	"sheaf.dev/sheaf/internal/template/crd"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Instance reports on an instance. view holds the instance's metadata and status. bundle is the report on its Bundle, or the zero value.
func Instance(view *v1.Bundle, obj *unstructured.Unstructured, bundle Report) Report {
	r := Summarise(view)
	r.Kind = obj.GetKind()
	r.TemplateRevision, _, _ = unstructured.NestedInt64(obj.Object, "status", "templateRevision")
	r.Status.Fields = &runtime.RawExtension{}
	r.Status.Fields.Raw, _ = json.Marshal(crd.AddedFields(obj.Object["status"])) // It was decoded from JSON.
	if bundle.Name == "" {
		return r
	}
	conditions, generation := r.Status.Conditions, r.Status.ObservedGeneration
	r.Status, r.Moves, r.Suspended = bundle.Status, bundle.Moves, bundle.Suspended
	r.Status.Conditions, r.Status.ObservedGeneration = conditions, generation
	if r.Cause == nil || bundle.Cause == nil || r.Cause.Reason != bundle.Cause.Reason {
		return r
	}
	r.Cause.Resource, r.Cause.Pod = bundle.Cause.Resource, bundle.Cause.Pod
	// Use the Bundle's message, which is about the pod's resource. A message about a blocked rollback stays, because it may be the instance's own.
	if r.Cause.Pod != nil && r.Cause.Reason != string(v1.ReasonRollbackBlocked) {
		r.Cause.Message = bundle.Cause.Message
	}
	return r
}

// Template reports on a template and its rollout.
func Template(view *v1.Bundle, obj *unstructured.Unstructured) (Report, error) {
	var t v1.BundleTemplate
	r := Summarise(view)
	r.Kind, r.Template = obj.GetKind(), &t.Status
	return r, runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &t)
}

// describeRollout gives the counts of a template, and the instances that are moving.
func describeRollout(s *v1.BundleTemplateStatus) string {
	const listed = 20
	counts := s.Instances
	out := fmt.Sprintf("Revision %d. Instances: %d in all, %d updated, %d ready, %d pinned\n", s.Revision, counts.Total, counts.Updated, counts.Ready, counts.Pinned)
	for _, m := range s.Rollout.Moving[:min(len(s.Rollout.Moving), listed)] {
		state := "is moving to"
		switch {
		case s.Rollout.Reverted:
			state = "is reverted from"
		case s.Rollout.Halted != "":
			state = "was moved to"
		case m.ReadySince != nil:
			state = "is Ready, and soaks at"
		}
		out += fmt.Sprintf("  %s %s revision %d\n", terminal.Plain(m.Namespace+"/"+m.Name), state, m.Revision)
	}
	if more := len(s.Rollout.Moving) - listed; more > 0 {
		out += fmt.Sprintf("  and %d more\n", more)
	}
	return out + Unchecked(s.Rehearsal)
}

// Unchecked is a line about the changes that a rehearsal could not try, if there are any.
func Unchecked(c v1.RehearsalCounts) string {
	if c.Unchecked == 0 {
		return ""
	}
	return fmt.Sprintf("The API server could not check %d of %d distinct changes in full, as happens when an object takes a value from one that is not ready, a kind is missing, or a request is denied.\n", c.Unchecked, c.Checked+c.Unchecked)
}
