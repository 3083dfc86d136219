package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"sheaf.dev/sheaf/internal/status/summary"
	"sheaf.dev/sheaf/internal/template/expand"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Instance is what a rollout reads of an instance.
type Instance struct {
	expand.Instance
	Generation int64
	// Pin is its v1.AnnotationTemplateRevision.
	Pin      string
	Deleting bool
	Status   v1.InstanceStatus
	// Version changes whenever the instance's expansion may change.
	Version string
}

// InstanceOf reads an object. A status that cannot be read counts as none.
func InstanceOf(obj *unstructured.Unstructured) Instance {
	in := Instance{Instance: expand.InstanceOf(obj), Generation: obj.GetGeneration(), Deleting: obj.GetDeletionTimestamp() != nil, Pin: obj.GetAnnotations()[v1.AnnotationTemplateRevision]}
	in.Version = fmt.Sprint(obj.GetUID(), in.Generation, in.Labels, in.Annotations, in.DataPolicy)
	status, _ := obj.Object["status"].(map[string]any)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(status, &in.Status); err != nil {
		in.Status = v1.InstanceStatus{}
	}
	return in
}

// Key identifies the instance among those of its kind.
func (in Instance) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: in.Namespace, Name: in.Name}
}

// BundleKey identifies the instance's Bundle.
func (in Instance) BundleKey() types.NamespacedName {
	return types.NamespacedName{Namespace: in.Namespace, Name: cmp.Or(in.Bundle, in.Name)}
}

func (in Instance) is(condition string) bool {
	return in.Status.ObservedGeneration == in.Generation && meta.IsStatusConditionTrue(in.Status.Conditions, condition)
}

// Works reports whether the instance's Bundle is Ready with its present inputs, even if
// a blocked rollback keeps the instance itself from being Ready.
func (in Instance) Works() bool {
	return in.is(v1.ConditionReady) || in.Status.BundleReady && in.Status.ObservedGeneration == in.Generation
}

func (in Instance) ready() metav1.Condition {
	return summary.Ready(v1.BundleStatus{Conditions: in.Status.Conditions})
}

// reason returns the reason of the Ready condition. Degraded counts as Progressing, because the
// same problem shows as Progressing once the instance has a new revision.
func (in Instance) reason() v1.Reason {
	if reason := v1.Reason(in.ready().Reason); reason != v1.ReasonDegraded {
		return reason
	}
	return v1.ReasonProgressing
}

// Sort puts instances in a stable order.
func Sort(instances []Instance) {
	slices.SortFunc(instances, func(a, b Instance) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
}

// Assignment is the revision that an instance is to run.
type Assignment struct {
	Revision int64
	// Back says that going there is a rollback.
	Back bool
	// IfUnchanged says that the instance may go there only if its Bundle stays the same.
	IfUnchanged bool
}

// Assign returns the revision that an instance should run. current is the one that it runs
// now, or 0 if it is new. An error means that its pin is invalid.
func Assign(t *v1.BundleTemplate, s Settings, rs Revisions, in Instance, current int64) (Assignment, error) {
	stay, target, r := Assignment{Revision: current}, t.Status.Revision, t.Status.Rollout
	at := slices.IndexFunc(r.Moving, func(m v1.InstanceMove) bool { return keyOf(m) == in.Key() })
	switch {
	case in.Status.Held && current != 0:
	case in.Pin != "":
		pin, err := strconv.ParseInt(in.Pin, 10, 64)
		if err != nil || rs[pin] == nil || pin != current && !rs[pin].RolledOut {
			return stay, fmt.Errorf("the annotation %s is %.20q, and must name the revision that the instance runs, or a stored one that has rolled out in full, such as %d",
				v1.AnnotationTemplateRevision, in.Pin, rs.Stable())
		}
		return Assignment{Revision: pin, Back: pin < current}, nil
	case current == 0 && s.Wave(in) < r.Wave && !r.Reverted:
		return Assignment{Revision: target}, nil
	case current == 0:
		return Assignment{Revision: cmp.Or(rs.Stable(), target)}, nil
	case s.Skips(in):
	case reverts(r, current, target, rs.Stable()):
		return Assignment{Revision: cmp.Or(rs.Stable(), target), Back: true}, nil
	case r.Halted != "":
	case at >= 0 && (r.Moving[at].Revision > current || rs[current] == nil):
		return Assignment{Revision: r.Moving[at].Revision}, nil
	case !s.Paused && (target > current || rs[current] == nil):
		return Assignment{Revision: target, IfUnchanged: true}, nil
	}
	return stay, nil
}

// reverts reports whether a rollout of target takes an instance back from its current revision.
func reverts(r v1.RolloutStatus, current, target, stable int64) bool {
	return r.Reverted && (current == target || r.Requested && current > stable)
}

func keyOf(m v1.InstanceMove) types.NamespacedName {
	return types.NamespacedName{Namespace: m.Namespace, Name: m.Name}
}
