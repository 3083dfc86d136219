package templatec

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"sheaf.dev/sheaf/internal/bundle/compact"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/status/verdict"
	"sheaf.dev/sheaf/internal/template/expand"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// readBundle finds the instance's Bundle in the cache, or the name for a new one.
func (p *instancePass) readBundle(ctx context.Context) (err error) {
	p.Bundle, p.bundle, err = expand.FindBundle(p.key.kind, p.Instance.Instance, func(name string) (*v1.Bundle, error) {
		b, assumed, err := p.bundles.Get(ctx, client.ObjectKey{Namespace: p.Namespace, Name: name})
		if assumed {
			p.again = compact.CreationLag
		}
		return b, client.IgnoreNotFound(err)
	})
	return err
}

// BundleGetter reads the Bundles of a namespace for expand.FindBundle.
func BundleGetter(ctx context.Context, reader client.Reader, namespace string) func(name string) (*v1.Bundle, error) {
	return func(name string) (*v1.Bundle, error) {
		b := &v1.Bundle{}
		if err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, b); err != nil {
			return nil, client.IgnoreNotFound(err)
		}
		return b, nil
	}
}

// checkOwner returns a verdict unless the instance may write its Bundle.
func (p *instancePass) checkOwner() verdict.Verdict {
	b, identity := p.bundle, inventory.InstanceID(p.key.kind, p.Name)
	if b == nil {
		return verdict.Verdict{}
	}
	switch controller, earlier := metav1.GetControllerOfNoCopy(b), b.Annotations[v1.AnnotationInstance]; {
	case controller != nil && controller.UID != p.object.GetUID():
		return verdict.Error(v1.ReasonNotOwned, "Bundle %s exists and belongs to %s %s; give the instance another name", b.Name, controller.Kind, controller.Name)
	case controller == nil && earlier != "" && earlier != identity:
		return verdict.Error(v1.ReasonNotOwned, "Bundle %s was left by %s. To take it over with its objects and its data, run: kubectl annotate bundle %[1]s -n %[3]s --overwrite %s=%s",
			b.Name, earlier, b.Namespace, v1.AnnotationInstance, identity)
	case controller == nil && earlier != identity:
		return verdict.Error(v1.ReasonNotOwned, "Bundle %s exists and is not this instance's; give the instance another name or, to replace that Bundle's spec, annotate it %s=%s",
			b.Name, v1.AnnotationInstance, identity)
	case b.DeletionTimestamp != nil:
		return verdict.Progressing("its Bundle is being deleted; it will then be created again")
	}
	return verdict.Verdict{}
}

// adviseMove returns advice on how to take over the Bundle of an instance that has the same name and another kind, if there is one.
func (p *instancePass) adviseMove(ctx context.Context) string {
	var other v1.Bundle
	if p.Bundle == p.Name || p.bundle.Annotations[v1.AnnotationAncestors] != "" || p.cached.Get(ctx, p.Key(), &other, client.UnsafeDisableDeepCopy) != nil {
		return ""
	}
	return fmt.Sprintf(". To move %s to this kind with its objects and its data, delete this instance, delete that one with --cascade=orphan, annotate Bundle %s %s=%s, and create this instance again",
		other.Annotations[v1.AnnotationInstance], other.Name, v1.AnnotationInstance, inventory.InstanceID(p.key.kind, p.Name))
}

// own gives the instance its finalizer, notes the Bundle's name on it if that is not its own, and makes it the Bundle's controller.
func (p *instancePass) own(ctx context.Context, b *v1.Bundle) error {
	err := p.patchMetadata(ctx, func(instance client.Object) {
		controllerutil.AddFinalizer(instance, v1.Finalizer)
		if annotations := instance.GetAnnotations(); b.Name != p.Name || annotations[v1.AnnotationBundleName] != "" {
			instance.SetAnnotations(labels.Merge(annotations, labels.Set{v1.AnnotationBundleName: b.Name}))
		}
	})
	if err != nil || metav1.IsControlledBy(b, p.object) {
		return err
	}
	// The cache can show an orphaned Bundle before it shows that its instance is deleted.
	if p.bundle != nil {
		live, err := p.objects.Resource(p.kind.GroupVersionResource()).Namespace(p.Namespace).Get(ctx, p.Name, metav1.GetOptions{})
		if err != nil {
			return err
		} else if live.GetUID() != p.object.GetUID() || live.GetDeletionTimestamp() != nil {
			return apierrors.NewConflict(p.kind.GroupVersionResource().GroupResource(), p.Name, errors.New("the instance is deleted"))
		}
	}
	owner := metav1.NewControllerRef(p.object, p.kind.GroupVersionKind)
	owner.BlockOwnerDeletion = nil // The finalizer does the waiting.
	b.OwnerReferences = append(b.OwnerReferences, *owner)
	return nil
}

// refreshMetadata makes the changes to the Bundle's metadata that must not wait for an expansion. It removes an inherited deletion
// policy that the instance no longer has, and updates the owner reference to the instance's current API version.
func (p *instancePass) refreshMetadata(ctx context.Context, b *v1.Bundle) error {
	if b == nil {
		return nil
	}
	version := p.kind.GroupVersion().String()
	outdated := slices.IndexFunc(b.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.UID == p.object.GetUID() && owner.APIVersion != version
	})
	withdrawn := p.DataPolicy == "" && b.Annotations[v1.AnnotationDeletionPolicy] != ""
	if outdated < 0 && !withdrawn {
		return nil
	}
	before := b.DeepCopy()
	if outdated >= 0 {
		b.OwnerReferences[outdated].APIVersion = version
	}
	if withdrawn {
		delete(b.Annotations, v1.AnnotationDeletionPolicy)
	}
	return p.cached.Patch(ctx, b, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}
