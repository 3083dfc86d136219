package bundlec

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// announceCustody records events for the objects that the pass has pruned, taken back, retained or abandoned.
func (p *pass) announceCustody(ctx context.Context) {
	b := p.executor.Plan.Bundle
	announce := func(kind string, reason v1.Reason, message string) {
		log.FromContext(ctx).Info("Objects changed hands", "reason", reason, "message", message)
		p.recorder.Event(b, kind, string(reason), message)
	}
	var pruned, reclaimed, retained, stay, collected []string
	for key := range p.pruned.Range {
		pruned = append(pruned, nameOf(key.(kube.Key)))
	}
	if len(pruned) > 0 {
		p.recorder.Event(b, corev1.EventTypeNormal, string(v1.ReasonPruned), sentence("These are no longer declared, and Sheaf has deleted them", pruned))
	}
	for _, key := range p.executor.Reclaimed {
		reclaimed = append(reclaimed, nameOf(key))
	}
	if len(reclaimed) > 0 {
		announce(corev1.EventTypeNormal, v1.ReasonReclaimed, sentence("These were left behind earlier, and belong to the Bundle again", reclaimed))
	}
	for _, left := range p.executor.Left {
		if left.Why.Message == "" {
			retained = append(retained, nameOf(left.Key))
		} else {
			announce(corev1.EventTypeWarning, v1.ReasonRetained, nameOf(left.Key)+" is retained, because "+left.Why.Message)
		}
	}
	if len(retained) > 0 {
		announce(corev1.EventTypeNormal, v1.ReasonRetained, sentence("These are left behind, with the label "+v1.LabelRetained, retained))
	}
	var why verdict.Verdict
	for _, a := range p.executor.Abandoned {
		if why = cmp.Or(why, a.Why); a.Key.Namespace == b.Namespace {
			collected = append(collected, nameOf(a.Key))
		} else {
			stay = append(stay, nameOf(a.Key))
		}
	}
	if !why.IsZero() {
		parts := []string{"cleanup cannot reach every object: " + why.Message,
			sentence("These have no owner reference, and stay until you delete them", stay), sentence("These are left to the garbage collector", collected)}
		announce(corev1.EventTypeWarning, why.Reason, strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ". "))
	}
	if b.DeletionTimestamp != nil {
		p.announceOutside()
	}
}

// announceOutside records an event on each object that stays outside the namespace of a deleted Bundle. That namespace may be terminating, and then accepts no events.
func (p *pass) announceOutside() {
	b := p.executor.Plan.Bundle
	for _, left := range slices.Concat(p.executor.Left, p.executor.Abandoned) {
		if left.Key.Namespace == b.Namespace || left.Record.UID == "" {
			continue
		}
		object := &corev1.ObjectReference{APIVersion: left.Kind.GroupVersion().String(), Kind: left.Key.Kind.Kind, Namespace: left.Key.Namespace, Name: left.Key.Name, UID: left.Record.UID}
		kind, message := corev1.EventTypeNormal, fmt.Sprintf("Bundle %s/%s is deleted, and %s stays until you delete it", b.Namespace, b.Name, nameOf(left.Key))
		if left.Why.Message != "" {
			kind, message = corev1.EventTypeWarning, message+": "+left.Why.Message
		}
		p.recorder.Event(object, kind, string(v1.ReasonRetained), message)
	}
}

func nameOf(key kube.Key) string {
	return fmt.Sprint(key.Kind.Kind, " ", klog.KRef(key.Namespace, key.Name))
}

func sentence(start string, names []string) string {
	const mostNames = 100
	if len(names) == 0 {
		return ""
	}
	slices.Sort(names)
	return start + ": " + verdict.List(names, mostNames)
}
