package templatec

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/bundle/history"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/status/verdict"
	"sheaf.dev/sheaf/internal/template/expand"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Annotations that only this controller reads, on an instance's Bundle.
const (
	// annotationPassed holds the instance's annotations as they were last passed on.
	annotationPassed = "sheaf.dev/passed"
	// annotationRestored holds two digests after a rollback: of the expansion, and of the spec that was written
	// for it. They can differ, because that spec keeps the policies of the spec before it.
	annotationRestored = "sheaf.dev/restored"
)

// passed are the annotations that are copied from an instance to its Bundle. Each is copied only
// when it changes, so someone who may edit the Bundle can still set it there.
type passed struct {
	Retry    string `json:"retry,omitempty"`
	Rollback string `json:"rollback,omitempty"`
}

func passedTo(b *v1.Bundle) (p passed) {
	_ = json.Unmarshal([]byte(b.Annotations[annotationPassed]), &p) // Unreadable is as good as absent.
	return p
}

// writeBundle creates or updates the instance's Bundle with a spec. It returns a verdict if the spec is invalid.
func (p *instancePass) writeBundle(ctx context.Context, spec v1.BundleSpec) (verdict.Verdict, error) {
	b := expand.NewBundle(p.key.kind, p.Instance.Instance, v1.BundleSpec{})
	if p.bundle != nil {
		b = p.bundle.DeepCopy()
	} else if restore := p.Labels[plan.LabelRestore]; restore != "" {
		// A restore from a backup may create the instance before its Bundle and its data.
		b.Labels = map[string]string{plan.LabelRestore: restore}
	}
	changed := !p.holdsMove() && p.setSpec(b, spec)
	if changed {
		if err := expand.Check(p.Instance.Instance, spec); err != nil {
			return p.invalid(p.Status.TemplateRevision, err), nil
		}
	}
	metav1.SetMetaDataAnnotation(&b.ObjectMeta, v1.AnnotationInstance, inventory.InstanceID(p.key.kind, p.Name))
	p.passAnnotations(b, changed)
	setAnnotation(b, v1.AnnotationDeletionPolicy, string(p.DataPolicy))
	setAnnotation(b, v1.AnnotationAncestors, p.object.GetAnnotations()[v1.AnnotationAncestors])
	if err := p.own(ctx, b); err != nil {
		return verdict.Verdict{}, err
	}

	var err error
	switch {
	case p.bundle == nil:
		err = p.cached.Create(ctx, b)
	case changed || !equality.Semantic.DeepEqual(p.bundle.ObjectMeta, b.ObjectMeta):
		err = p.cached.Update(ctx, b)
	default:
		return verdict.Verdict{}, nil
	}
	if err == nil {
		p.bundles.Assume(p.bundle, b)
		p.bundle = b
	}
	return verdict.Verdict{}, err
}

// setSpec gives a Bundle the expansion, and reports whether that changes its spec.
func (p *instancePass) setSpec(b *v1.Bundle, spec v1.BundleSpec) bool {
	var wanted string // Only going back needs the digest, which is costly.
	if p.Status.Restored != "" || p.parentGoesBack() {
		wanted = expand.Digest(spec)
	}
	if p.Status.Restored != wanted {
		p.Status.Restored = ""
	}
	back, tie := p.Status.Restored != "" || p.parentGoesBack(), ""
	if back && b.Annotations[annotationRestored] == wanted+expand.Digest(b.Spec) && plan.IsRollback(b) {
		return false
	} else if back {
		spec = history.CarryPolicies(b, spec)
		// If the instance left this revision under format revision 1, the runs of its Jobs were not recorded.
		unrecorded := slices.ContainsFunc(p.Status.Left, func(l v1.LeftRevision) bool { return l.Revision == p.Status.TemplateRevision && l.Inputs == 0 })
		spec.Release, tie = v1.Release{Direction: v1.DirectionBack, WasReady: unrecorded}, wanted+expand.Digest(spec)
	}
	setAnnotation(b, annotationRestored, tie)
	delete(b.Annotations, v1.AnnotationIsRollback)
	if p.bundle != nil && spec.Release == b.Spec.Release && (reflect.DeepEqual(spec, b.Spec) || expand.Digest(spec) == expand.Digest(b.Spec)) {
		return false
	}
	b.Spec = spec
	metav1.SetMetaDataAnnotation(&b.ObjectMeta, v1.AnnotationTemplateRevision, strconv.FormatInt(p.Status.TemplateRevision, 10))
	return true
}

func (p *instancePass) passAnnotations(b *v1.Bundle, specChanges bool) {
	annotations := p.object.GetAnnotations()
	before, now := passedTo(b), passed{annotations[v1.AnnotationRetry], annotations[v1.AnnotationRollback]}
	// If the instance is rolled back, its retry is passed on only together with the newer revision, so that the failed revision does not run again.
	if p.awaitsTurn && b.Status.RolledBackTo != 0 && !specChanges {
		now.Retry = before.Retry
	}
	if now.Retry != before.Retry {
		setAnnotation(b, v1.AnnotationRetry, now.Retry)
	}
	if now.Rollback != before.Rollback {
		request, err := history.ParseRequest(now.Rollback)
		text := now.Rollback // An invalid request is passed on unchanged, and the Bundle reports the error.
		if err == nil {
			text = ""
		}
		// The force option is not passed on, because it needs permission to edit the Bundle.
		if err == nil && request.Generation == p.Generation {
			request = history.Request{Generation: b.Generation, Revision: request.Revision}
			if specChanges {
				request.Generation++
			}
			text = request.String()
		}
		setAnnotation(b, v1.AnnotationRollback, text)
	}
	if now != before {
		data, _ := json.Marshal(now) // Strings marshal.
		setAnnotation(b, annotationPassed, string(data))
	}
}

// setAnnotation removes the annotation if the value is empty.
func setAnnotation(b *v1.Bundle, key, value string) {
	metav1.SetMetaDataAnnotation(&b.ObjectMeta, key, value)
	if value == "" {
		delete(b.Annotations, key)
	}
}
