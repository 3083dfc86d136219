package templatec

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/status/verdict"
	"sheaf.dev/sheaf/internal/template/crd"
	"sheaf.dev/sheaf/internal/template/rollout"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/store"
	"sheaf.dev/sheaf/pkg/watch"
)

// unknown is the verdict while a cache has not caught up. It changes no condition of the same generation.
var unknown = verdict.Progressing("waiting for watches to start")

func notOwned(crd, owner string) verdict.Verdict {
	if owner == "" {
		return verdict.Error(v1.ReasonNotOwned, "CustomResourceDefinition %s exists, and was not made by a template; choose another kind or group", crd)
	}
	return verdict.Error(v1.ReasonNotOwned, "CustomResourceDefinition %s belongs to the template %s; choose another kind or, if that template is gone, set the CRD's annotation %s to this one",
		crd, owner, v1.AnnotationTemplate)
}

// observe reads the template's instances. It returns their kind if the template's CRD exists, and what keeps the pass from going on.
func (p *templatePass) observe() (watch.Kind, verdict.Verdict) {
	t := p.template
	gvk := crd.Kind(t.Spec.API)
	if err := crd.CheckNames(t, p.options.Groups); err != nil {
		return watch.Kind{}, verdict.Error(v1.ReasonInvalid, "%v", err)
	}
	kind, err := p.watches.Resolve(gvk)
	switch owner := kind.Annotations[v1.AnnotationTemplate]; {
	case kind.CRD == "":
		return kind, verdict.Verdict{}
	case owner != t.Name:
		return watch.Kind{}, notOwned(kind.CRD, owner)
	case errors.Is(err, watch.ErrKindNotFound):
		return kind, verdict.Deleting("CustomResourceDefinition %s is being deleted, and its instances with it; their Bundles are kept, and Sheaf then creates it again", kind.CRD)
	case errors.Is(err, watch.ErrKindNotEnabled):
		return kind, verdict.Blocked(v1.ReasonKindNotEnabled, "%v, so no instance is served; run \"sheaf enable %s\"", err, kind.CRD)
	case kind.CRD != crd.Resource(t.Spec.API).GroupResource().String(), err != nil:
		return kind, verdict.Blocked(v1.ReasonKindNotFound, "the kind is not served as spec.api names it: %v", cmp.Or(err, fmt.Errorf("its CustomResourceDefinition is %s", kind.CRD)))
	}
	all, err := p.store.All(p.watches.Standing(kind))
	if errors.Is(err, store.ErrUnknown) {
		return kind, unknown
	} else if err != nil {
		return kind, verdict.Blocked(v1.ReasonWatchFailed, "cannot watch %s: %v; add its group to the chart's templates.groups", kind.CRD, err)
	}
	for _, obj := range all {
		p.instances = append(p.instances, rollout.InstanceOf(obj))
	}
	rollout.Sort(p.instances)
	return kind, verdict.Verdict{}
}

// define gives the CRD the schema of the newest revision. It returns a verdict until the kind is served with it.
func (p *templatePass) define(ctx context.Context, kind watch.Kind) (verdict.Verdict, error) {
	t, target := p.template, p.revisions[p.template.Status.Revision]
	identify := func(uid types.UID, generation int64) string {
		return drift.Digest([]any{uid, generation, target.Digest})
	}
	switch {
	case len(target.Errors) > 0:
		return verdict.Error(v1.ReasonInvalid, "the stored revision %d is invalid: %v", target.Number, target.Errors[0]), nil
	case kind.CRD != "" && t.Status.Definition == identify(kind.UID, kind.Generation):
		return verdict.Verdict{}, nil
	}
	written, err := p.writeCRD(ctx, target)
	if err != nil {
		return verdict.Verdict{}, err
	}
	t.Status.Definition = identify(written.UID, written.Generation)
	if written.UID == kind.UID && written.Generation == kind.Generation {
		return verdict.Verdict{}, nil
	}
	return verdict.Progressing("waiting until CustomResourceDefinition %s is served", written.Name), nil
}

// writeCRD creates the template's CRD, or updates it if it differs. It never touches one that is not the template's.
func (p *templatePass) writeCRD(ctx context.Context, r *rollout.Revision, dryRun ...string) (*apiextv1.CustomResourceDefinition, error) {
	wanted := crd.Generate(p.template.Name, p.template.Spec.API, r.Inputs)
	live, err := p.crds.Get(ctx, wanted.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return p.crds.Create(ctx, wanted, metav1.CreateOptions{FieldManager: v1.FieldManager, DryRun: dryRun})
	case err != nil:
		return nil, err
	case live.Annotations[v1.AnnotationTemplate] != p.template.Name || live.Spec.Names.Kind != wanted.Spec.Names.Kind:
		return nil, execute.Refusal{Verdict: notOwned(live.Name, live.Annotations[v1.AnnotationTemplate])}
	case equality.Semantic.DeepEqual(live.Spec, wanted.Spec):
		return live, nil
	}
	live.Spec = wanted.Spec
	return p.crds.Update(ctx, live, metav1.UpdateOptions{FieldManager: v1.FieldManager, DryRun: dryRun})
}
