package templatec

import (
	"context"
	"fmt"
	"slices"
	"time"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/execute"
	"sheaf.dev/sheaf/internal/status/verdict"
	"sheaf.dev/sheaf/internal/template/crd"
	"sheaf.dev/sheaf/internal/template/rollout"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/pkg/watch"
)

const (
	// schemaDelay is how long the API servers get to load a repaired schema.
	schemaDelay = time.Second
	// versionDelay is the time between checks whether a version that was removed from spec.api must still be served.
	versionDelay = 3 * time.Second
)

func definitionOf(uid types.UID, generation int64) string {
	return fmt.Sprint(uid, "/", generation)
}

// isDefined reports whether a kind's CRD is the one that its template has written. Under a narrower
// schema, a read hides inputs of an instance, and a write of even its status erases them.
func isDefined(t *v1.BundleTemplate, kind watch.Kind) bool {
	return t.Status.Definition == definitionOf(kind.UID, kind.Generation)
}

// define gives the CRD the accepted API, and the schema of the newest revision. It returns a verdict until the kind is served in that way.
func (p *templatePass) define(ctx context.Context, kind watch.Kind, target *rollout.Revision) (verdict.Verdict, error) {
	api := crd.AcceptedAPI(p.template)
	wanted := target.Digest + drift.Digest(api)
	if kind.CRD != "" && p.memory.defined == wanted {
		return verdict.Verdict{}, nil
	}
	written, err := p.writeCRD(ctx, api, target)
	if err != nil {
		return verdict.Verdict{}, err
	}
	p.template.Status.Definition, p.memory.defined = definitionOf(written.UID, written.Generation), ""
	for _, v := range written.Spec.Versions[1:] {
		if v.Served && !slices.Contains(api.OlderVersions, v.Name) {
			p.recheckAt(p.clock.Now().Add(versionDelay))
			return verdict.Progressing("version %s is served until no Bundle names it in an owner reference", v.Name), nil
		}
	}
	if p.memory.defined = wanted; isDefined(p.template, kind) {
		return verdict.Verdict{}, nil
	}
	return verdict.Progressing("waiting until CustomResourceDefinition %s is served", written.Name), nil
}

// repair restores a CRD that someone else has changed, and then lists the instances again.
func (p *templatePass) repair(ctx context.Context, kind watch.Kind, target *rollout.Revision) error {
	t, m := p.template, p.memory
	// A template that is out of date would take the inputs of a newer revision out of the schema.
	var stored v1.BundleTemplate
	if err := p.server.Get(ctx, client.ObjectKeyFromObject(t), &stored); err != nil || stored.ResourceVersion != t.ResourceVersion {
		return err
	}
	written, err := p.writeCRD(ctx, crd.AcceptedAPI(t), target)
	if err != nil {
		return p.reportFailure(ctx, err)
	}
	definition := definitionOf(written.UID, written.Generation)
	if m.repaired != definition {
		m.repaired, m.repairedAt = definition, p.clock.Now()
	}
	switch due := m.repairedAt.Add(schemaDelay); {
	case definition == t.Status.Definition: // The cache does not show Sheaf's own write yet.
	case p.clock.Now().Before(due):
		p.recheckAt(due)
	default:
		p.watches.Relist(kind.GroupKind())
		t.Status.Definition, m.defined = definition, ""
	}
	return p.storeStatus(ctx)
}

// writeCRD creates the template's CRD, or updates it if it differs. It never touches one that is not the template's.
func (p *templatePass) writeCRD(ctx context.Context, api v1.TemplateAPI, r *rollout.Revision, dryRun ...string) (*apiextv1.CustomResourceDefinition, error) {
	wanted := r.Definition(p.template.Name, api)
	live, err := p.crds.Get(ctx, wanted.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return p.crds.Create(ctx, wanted, metav1.CreateOptions{FieldManager: v1.FieldManager, DryRun: dryRun})
	case err != nil:
		return nil, err
	case live.Annotations[v1.AnnotationTemplate] != p.template.Name || live.Spec.Names.Kind != wanted.Spec.Names.Kind:
		return nil, execute.Refusal{Verdict: notOwned(live.Name, live.Annotations[v1.AnnotationTemplate])}
	}
	// A version stays in the CRD, because instances are stored in it, and their field managers name it.
	for _, v := range live.Spec.Versions {
		crd.AddVersion(wanted, v.Name, v.Served && (v.Storage || p.isOwnerVersion(ctx, crd.Kind(api).GroupKind().WithVersion(v.Name))))
	}
	if equality.Semantic.DeepEqual(live.Spec, wanted.Spec) {
		return live, nil
	}
	live.Spec = wanted.Spec
	return p.crds.Update(ctx, live, metav1.UpdateOptions{FieldManager: v1.FieldManager, DryRun: dryRun})
}

// isOwnerVersion reports whether a Bundle names its instance at a version. If that stopped
// being served, the garbage collector could take the instance for deleted, and delete the Bundle.
func (p *templatePass) isOwnerVersion(ctx context.Context, kind schema.GroupVersionKind) bool {
	var all v1.BundleList
	return p.cached.List(ctx, &all, client.UnsafeDisableDeepCopy) != nil || slices.ContainsFunc(all.Items, func(b v1.Bundle) bool {
		owner := metav1.GetControllerOfNoCopy(&b)
		return owner != nil && schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind) == kind
	})
}
