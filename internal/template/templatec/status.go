package templatec

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// mostUnready bounds the resources that an instance's status lists.
const mostUnready = 20

// unreadyOf returns the verdicts of the resources that are not Ready, the worst first.
func unreadyOf(b *v1.Bundle) (unready []v1.ResourceStatus) {
	for _, r := range b.Status.Resources {
		if v := verdict.Of(r); v.Severity() > 0 {
			unready = append(unready, v.Into(v1.ResourceStatus{Name: r.Name, Kind: r.Kind, ObjectName: r.ObjectName}))
		}
	}
	slices.SortStableFunc(unready, func(a, b v1.ResourceStatus) int { return verdict.Of(b).Severity() - verdict.Of(a).Severity() })
	return unready[:min(len(unready), mostUnready)]
}

// noteRevision sets the condition UpToDate, once the instance has a revision.
func (p *instancePass) noteRevision() {
	t, s := p.template, &p.Status
	if t == nil || s.TemplateRevision == 0 {
		return
	}
	status, reason, why := metav1.ConditionFalse, v1.ReasonBehind, ", and the rollout of revision %d has not reached it"
	switch {
	case s.TemplateRevision >= t.Status.Revision:
		status, reason, why = metav1.ConditionTrue, v1.ReasonUpToDate, ", and the newest is %d"
	case p.settings.Skips(p.Instance):
		reason, why = v1.ReasonPinned, ", and does not get revision %d because it is pinned, skipped or rolled back"
	case t.Status.Rollout.Halted != "":
		reason, why = v1.ReasonRolloutHalted, ", and the rollout of revision %d is halted"
	}
	meta.SetStatusCondition(&s.Conditions, metav1.Condition{
		Type: v1.ConditionUpToDate, Status: status, Reason: string(reason), ObservedGeneration: p.Generation, LastTransitionTime: metav1.NewTime(p.clock.Now()).Rfc3339Copy(),
		Message: fmt.Sprintf("it runs revision %d of the template"+why, s.TemplateRevision, max(t.Status.Revision, s.TemplateRevision)),
	})
}
