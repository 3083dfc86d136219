// Package crdinstall installs and upgrades Sheaf's own CRDs.
//
// It never deletes a CRD, since that would delete every object of the kind. It
// never drops a stored version, and never replaces a newer revision.
package crdinstall

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/wait"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"sheaf.dev/sheaf/internal/crds"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	timeout  = time.Minute
	interval = 200 * time.Millisecond
)

// rulesSince is the first release that keeps x-kubernetes-validations by default.
var rulesSince = version.MajorMinor(1, 25)

// Options say what Ensure does.
type Options struct {
	// Kinds are the kinds whose CRDs are needed, such as "Bundle".
	Kinds []string
	// Annotations are merged into those of each CRD. Default: none.
	Annotations map[string]string
	// CheckOnly writes nothing, and makes an absent or outdated CRD an error.
	CheckOnly bool
}

// Ensure creates or upgrades the CRDs, and waits up to a minute until they are
// Established and match. It writes nothing if they do, and several processes
// may call it at once. It needs get, create and update on those CRDs.
func Ensure(ctx context.Context, cfg *rest.Config, o Options) error {
	byKind, err := crds.ByKind()
	if err != nil {
		return err
	}
	client, err := apiextensions.NewForConfig(cfg)
	if err != nil {
		return fmt.Errorf("making the CRD client: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	for _, kind := range o.Kinds {
		c, ok := byKind[kind]
		if !ok {
			return fmt.Errorf("no CustomResourceDefinition is embedded for kind %q", kind)
		}
		i := installer{
			target:    target{name: c.Name, spec: c.Spec, revision: len(history[kind]), annotations: o.Annotations},
			client:    client,
			checkOnly: o.CheckOnly,
		}
		if err := i.run(ctx); err != nil {
			return fmt.Errorf("CustomResourceDefinition %s: %w", c.Name, err)
		}
	}
	return nil
}

// permanentError marks an error that waiting will not fix.
type permanentError struct{ error }

// installer installs one CRD.
type installer struct {
	target
	client    apiextensions.ApiextensionsV1Interface
	checkOnly bool
}

// run retries after a conflict with another replica, and while the server is unavailable.
func (i *installer) run(ctx context.Context) error {
	var last error
	err := wait.PollUntilContextCancel(ctx, interval, true, func(ctx context.Context) (bool, error) {
		err := i.attempt(ctx)
		if errors.As(err, &permanentError{}) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsInvalid(err) {
			return false, err
		}
		if ctx.Err() == nil {
			last = err
		}
		return err == nil, nil
	})
	if wait.Interrupted(err) && last != nil {
		return fmt.Errorf("%w: %w", last, err)
	}
	return err
}

func (i *installer) attempt(ctx context.Context) error {
	live, err := i.client.CustomResourceDefinitions().Get(ctx, i.name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) && i.checkOnly:
		return permanentError{errors.New("it is not installed; apply it, or run with --install-crds")}
	case apierrors.IsNotFound(err):
		live = &crd{}
	case err != nil:
		return err
	case live.DeletionTimestamp != nil:
		// Its Bundles cannot go until a controller removes their finalizers.
		return nil
	case !i.satisfiedBy(live):
		i.dropsRules, err = i.serverDropsRules(ctx)
		if err != nil {
			return err
		}
	}

	if next, changed := i.merge(live); changed && !i.checkOnly {
		live, err = i.write(ctx, next)
		if err != nil {
			return err
		}
	}
	return i.verify(live)
}

func (i *installer) serverDropsRules(ctx context.Context) (bool, error) {
	// Any user may read this. The discovery client would ask with no context.
	body, err := i.client.RESTClient().Get().AbsPath("/version").DoRaw(ctx)
	if err != nil {
		return false, fmt.Errorf("asking for the server's version: %w", err)
	}
	var info apiversion.Info
	if err := json.Unmarshal(body, &info); err != nil {
		return false, fmt.Errorf("reading the server's version: %w", err)
	}
	server, err := version.ParseGeneric(info.GitVersion)
	// A server built from source may call itself v0.0.0.
	return err == nil && server.Major() > 0 && server.LessThan(rulesSince), nil
}

// write sends the resourceVersion that was read, so it cannot undo a newer replica's work.
func (i *installer) write(ctx context.Context, next *crd) (live *crd, err error) {
	if definitions := i.client.CustomResourceDefinitions(); next.ResourceVersion == "" {
		live, err = definitions.Create(ctx, next, metav1.CreateOptions{FieldManager: v1.FieldManager})
	} else {
		live, err = definitions.Update(ctx, next, metav1.UpdateOptions{FieldManager: v1.FieldManager})
	}
	if err != nil {
		return nil, err
	}
	klog.FromContext(ctx).Info("CRD installed", "crd", i.name, "revision", revisionOf(live))
	if !i.satisfiedBy(live) {
		i.dropsRules, err = i.serverDropsRules(ctx)
	}
	return live, err
}

func (i *installer) verify(live *crd) error {
	switch matches := i.satisfiedBy(live); {
	case !matches && i.checkOnly:
		return permanentError{fmt.Errorf("it does not match revision %d; apply that, or run with --install-crds", i.revision)}
	case !matches:
		return permanentError{errors.New("the server stored another spec than it was sent; look for a mutating webhook")}
	}
	for _, v := range i.spec.Versions {
		if v.Served && !apihelpers.HasServedCRDVersion(live, v.Name) {
			return permanentError{fmt.Errorf("its newer revision %d no longer serves %s; upgrade Sheaf", revisionOf(live), v.Name)}
		}
	}
	for _, needed := range []apiextv1.CustomResourceDefinitionConditionType{apiextv1.NamesAccepted, apiextv1.Established} {
		if c := apihelpers.FindCRDCondition(live, needed); c == nil {
			return fmt.Errorf("it is not %s", needed)
		} else if c.Status != apiextv1.ConditionTrue {
			return fmt.Errorf("it is not %s: %s", needed, c.Message)
		}
	}
	return nil
}
