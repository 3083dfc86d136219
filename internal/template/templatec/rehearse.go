package templatec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/compact"
	"sheaf.dev/sheaf/internal/bundle/diff"
	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/kube/apierror"
	"sheaf.dev/sheaf/internal/status/verdict"
	"sheaf.dev/sheaf/internal/template/crd"
	"sheaf.dev/sheaf/internal/template/rollout"
	"sheaf.dev/sheaf/internal/template/trial"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// The API server is asked again about a change that it has refused, since a CRD or a policy may have changed.
const firstRetrial, lastRetrial = 2 * time.Second, 5 * time.Minute

// refusal is the last answer of the API server that has rejected the candidate.
type refusal struct {
	trial.Result
	// inputs is the result of inputsOf for the instance that was refused. The refusal applies only while that is unchanged.
	inputs   string
	at, next time.Time
}

// rehearse tries a revision on every instance, and its CRD and its objects on the server. It writes nothing.
func (p *templatePass) rehearse(ctx context.Context, candidate *rollout.Revision, isNew bool) (verdict.Verdict, error) {
	if errs := candidate.Errors; len(errs) > 0 {
		return verdict.Error(limit.Reason(errs[0]), "%v%s", errs[0], verdict.AndMore(len(errs)-1)), nil
	}
	if refusals := candidate.Refusals(crd.Kind(p.template.Spec.API).GroupKind()); isNew && len(refusals) > 0 {
		return verdict.Error(v1.ReasonRejected, "%v%s", refusals[0], verdict.AndMore(len(refusals)-1)), nil
	}
	start := p.clock.Now()
	defer func() { rehearsals.Observe(p.clock.Since(start).Seconds()) }()
	causes, changing := p.expandAll(ctx, candidate)
	if ctx.Err() != nil {
		return verdict.Verdict{}, ctx.Err()
	} else if len(causes) > 0 {
		return verdict.Error(v1.ReasonRejected, "%s%s", causes[0], verdict.AndMore(len(causes)-1)), nil
	}
	if problem, err := p.tryCRD(ctx, candidate); err != nil || !problem.IsZero() || !isNew {
		return problem, err
	}
	return p.tryObjects(ctx, candidate, changing), ctx.Err()
}

// expandAll returns why instances reject a revision, and those that a rollout of it would change.
func (p *templatePass) expandAll(ctx context.Context, candidate *rollout.Revision) (causes []string, changing []rollout.Changing) {
	earlier := p.memory.rejections
	p.memory.rejections = map[types.NamespacedName]outcome{}
	for _, in := range p.instances {
		o := earlier[in.Key()]
		if inputs := p.inputsOf(in, candidate); o.inputs != inputs {
			e := p.revisions.Rehearse(ctx, in, candidate, p.expand(ctx), p.inventories(ctx))
			o = outcome{inputs: inputs, change: e.Change()}
			if e.Rejects() && !errors.Is(e.Invalid, errDeleted) {
				o.rejection = fmt.Sprintf("instance %s: %v", in.Key(), e.Invalid)
			} else if e.NeedsTrial(in) {
				o.signature = e.Signature(in)
			}
		}
		switch p.memory.rejections[in.Key()] = o; {
		case in.Deleting:
		case o.rejection != "":
			causes = append(causes, o.rejection)
		case o.signature != rollout.Signature{} && !p.settings.Skips(in):
			changing = append(changing, rollout.Changing{Instance: in, Signature: o.signature})
		}
	}
	return causes, changing
}

func (s *shared) inventories(ctx context.Context) rollout.Inventories {
	return func(name types.NamespacedName) *v1.Bundle {
		var b v1.Bundle
		// If the Bundle cannot be read, the rehearsal uses only the spec.
		if s.cached.Get(ctx, name, &b) != nil || compact.Expand(&b) != nil {
			return &v1.Bundle{}
		}
		return &b
	}
}

// tryCRD returns why the CRD cannot have the spec's API and the schema of a revision.
func (p *templatePass) tryCRD(ctx context.Context, r *rollout.Revision) (verdict.Verdict, error) {
	if errs := crd.CheckColumns(p.template.Spec.API); len(errs) > 0 {
		return verdict.Error(v1.ReasonInvalid, "%v", errs[0]), nil
	}
	_, err := p.writeCRD(ctx, p.template.Spec.API, r, metav1.DryRunAll)
	if refusal, refused := errors.AsType[execute.Refusal](err); refused {
		return refusal.Verdict, nil
	} else if apierrors.IsInvalid(err) {
		return apierror.Verdict(err), nil
	}
	return verdict.Verdict{}, err
}

// tryObjects returns a verdict if the server refuses an object of the candidate.
func (p *templatePass) tryObjects(ctx context.Context, candidate *rollout.Revision, changing []rollout.Changing) verdict.Verdict {
	last, now := &p.memory.refusal, p.clock.Now()
	holds := last.Refusal != "" && last.inputs == p.memory.rejections[last.Instance].inputs &&
		slices.ContainsFunc(changing, func(c rollout.Changing) bool { return c.Key() == last.Instance })
	if !holds {
		*last = refusal{}
	}
	if !now.Before(last.next) {
		result := p.trials.Run(ctx, changing, func(in rollout.Instance) rollout.Effect {
			return rollout.Compare(in, p.revisions[in.Status.TemplateRevision], candidate, p.expand(ctx))
		})
		delay := min(max(2*last.next.Sub(last.at), firstRetrial), lastRetrial)
		*last = refusal{result, p.memory.rejections[result.Instance].inputs, now, p.clock.Now().Add(delay)}
	}
	p.template.Status.Rehearsal = last.RehearsalCounts
	if last.Refusal == "" {
		return verdict.Verdict{}
	}
	p.recheckAt(last.next)
	return verdict.Error(v1.ReasonRejected, "%s", last.Refusal)
}

// newTrials returns a trial.Server whose dry runs have the Bundle's permissions: those of its service
// account or, if it has none, the part of the controller's that any Bundle may use.
func newTrials(cfg *rest.Config, direct client.Client, defaultAccount string) trial.Server {
	return trial.Server{Bundles: direct, For: func(account types.NamespacedName) (diff.Cluster, error) {
		name, cfg := cmp.Or(account.Name, defaultAccount), rest.CopyConfig(cfg)
		if name == "" {
			cluster, err := diff.Connect(cfg, direct)
			return cluster.Confined(), err
		}
		cfg.Impersonate.UserName = serviceaccount.MakeUsername(account.Namespace, name)
		return diff.Connect(cfg, direct)
	}}
}
