package templatec

import (
	"cmp"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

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
	gvk := crd.Kind(t.Spec.API).GroupKind().WithVersion("")
	kind, err := p.watches.Resolve(gvk)
	switch owner, invalid := kind.Annotations[v1.AnnotationTemplate], crd.CheckNames(t, p.options.Groups); {
	case invalid != nil && owner == t.Name: // The group is no longer served, and the kind may still have instances.
		return kind, verdict.Error(v1.ReasonInvalid, "%v", invalid)
	case invalid != nil:
		return watch.Kind{}, verdict.Error(v1.ReasonInvalid, "%v", invalid)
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
	switch {
	case errors.Is(err, store.ErrUnknown):
		return kind, unknown
	case apierrors.IsNotFound(err):
		return kind, verdict.Progressing("waiting until the API server serves %s at %s", kind.CRD, kind.Version)
	case err != nil:
		return kind, verdict.Blocked(v1.ReasonWatchFailed, "cannot watch %s: %v; add its group to the chart's templates.groups", kind.CRD, err)
	}
	earlier := p.memory.read
	p.memory.read, p.instances = make(map[*unstructured.Unstructured]*rollout.Instance, len(all)), make([]rollout.Instance, len(all))
	for i, obj := range all {
		in := earlier[obj]
		if in == nil {
			in = new(rollout.InstanceOf(obj))
		}
		p.memory.read[obj], p.instances[i] = in, *in
	}
	rollout.Sort(p.instances)
	return kind, verdict.Verdict{}
}
