package bundlec

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// finalize deletes a deleted Bundle's objects, and then removes its finalizer. From
// the spec it reads only a late Retain, so no error in the spec can block it.
func (p *pass) finalize(ctx context.Context) error {
	if !controllerutil.ContainsFinalizer(p.Plan.Bundle, v1.Finalizer) {
		return nil
	}
	if !controllerutil.ContainsFinalizer(p.Plan.Bundle, metav1.FinalizerOrphanDependents) {
		p.Inventory = p.Plan.FinalInventory(p.status.prior, p.Kinds.Identity)
		p.watched.subscribe(p.currentStatus())
		done := p.Finalize(ctx)
		p.announceAbandoned(ctx)
		if !done {
			return p.report(ctx)
		}
	}
	return p.status.setFinalizer(ctx, controllerutil.RemoveFinalizer)
}

// announceAbandoned names what the cleanup leaves behind, first what nothing will delete.
// It also logs, because a terminating namespace accepts no events.
func (p *pass) announceAbandoned(ctx context.Context) {
	announce := func(reason v1.Reason, message string) {
		log.FromContext(ctx).Info("Left objects behind", "message", message)
		p.recorder.Event(p.Plan.Bundle, corev1.EventTypeWarning, string(reason), message)
	}
	var stay, collected []string
	var why verdict.Verdict
	for _, a := range p.Abandoned {
		switch name := fmt.Sprint(a.Key.Kind.Kind, " ", klog.KRef(a.Key.Namespace, a.Key.Name)); {
		case a.Why.Reason == v1.ReasonInUse:
			announce(a.Why.Reason, name+" is retained, because "+a.Why.Message)
		case a.Key.Namespace != p.Kinds.Namespace:
			stay, why = append(stay, name), cmp.Or(why, a.Why)
		default:
			collected, why = append(collected, name), cmp.Or(why, a.Why)
		}
	}
	if !why.IsZero() {
		announce(why.Reason, "cleanup cannot reach every object: "+why.Message+
			sentence("These have no owner reference, and stay until you delete them", stay)+sentence("These are left to the garbage collector", collected))
	}
}

func sentence(start string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	slices.Sort(names)
	return ". " + start + ": " + strings.Join(names, ", ")
}
