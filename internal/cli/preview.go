package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/diff"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/cli/manifest"
	"sheaf.dev/sheaf/internal/cli/validate"
	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// preview is what applying files would do.
type preview struct {
	*input
	cluster   client.Client
	namespace string
	diffs     []bundleDiff
	// beside are the other objects that would be created or changed, in the order in which they can be applied.
	beside []*unstructured.Unstructured
}

// previewFiles works out what applying the files would do. applying says that "sheaf apply" will write them, and not another tool.
func previewFiles(cmd *cobra.Command, conn connection, files []string, applying bool) (*preview, error) {
	ctx := cmd.Context()
	namespace, explicit, err := conn.Namespace()
	if err != nil {
		return nil, err
	}
	p := &preview{input: readInput(cmd, files, namespace), namespace: namespace}
	if len(p.mistakes) > 0 {
		return nil, errors.Join(p.mistakes...)
	}
	if p.cluster, err = conn.client(); err != nil {
		return nil, err
	}
	err = expandFromCluster(ctx, p.cluster, p.input, namespace)
	for _, b := range p.bundles {
		if explicit && b.Namespace != namespace {
			return nil, fmt.Errorf("the file puts Bundle %s in namespace %s, and -n says %s", b.Name, b.Namespace, namespace)
		}
	}
	for _, r := range p.recipes {
		if explicit && r.Namespace != namespace && r.Spec.BundleNamespace != namespace {
			return nil, fmt.Errorf("the file puts Recipe %s in namespace %s, and -n says %s", r.Name, r.Namespace, namespace)
		}
	}
	if applying = applying || len(p.recipes) > 0; len(p.recipes) > 0 {
		server, err := conn.forRecipes()
		if err != nil {
			return nil, err
		}
		p.packRecipes(cmd, server)
	}
	if err := errors.Join(err, errors.Join(p.problems(files)...)); err != nil {
		return nil, err
	}
	server, err := conn.dryRun(p.cluster)
	if err == nil {
		err = p.previewOthers(ctx, server, applying)
	}
	if err == nil {
		err = p.previewOwn(ctx, server.With(p.beside))
	}
	return p, err
}

// placed returns an object as it is sent to the server.
func (p *preview) placed(doc manifest.Document) *unstructured.Unstructured {
	obj := doc.DeepCopy()
	plan.RemoveServerFields(obj.Object)
	if namespaced, err := p.cluster.IsObjectNamespaced(obj); namespaced || err != nil {
		obj.SetNamespace(cmp.Or(obj.GetNamespace(), p.namespace))
	}
	return obj
}

// previewOthers previews the plain objects. Unless Sheaf is to apply them, only the CRDs and
// the objects that Bundles refer to count, and the user need not be allowed to write those.
func (p *preview) previewOthers(ctx context.Context, server diff.Cluster, applying bool) error {
	var result diff.Result
	seen := map[kube.Key]bool{}
	// Other objects need these to exist.
	rank := map[string]int{"Namespace": -1, "CustomResourceDefinition": -1}
	slices.SortStableFunc(p.others, func(a, b manifest.Document) int { return rank[a.GetKind()] - rank[b.GetKind()] })
	for _, doc := range p.others {
		obj := p.placed(doc)
		key := kube.Key{Kind: obj.GroupVersionKind().GroupKind(), Namespace: obj.GetNamespace(), Name: obj.GetName()}
		if seen[key] && key.Kind.Kind == "Namespace" || doc.GetKind() == validate.TestKind || !applying && obj.GetKind() != "CustomResourceDefinition" && !p.refersTo(obj) {
			continue
		}
		seen[key] = true
		change, err := server.With(p.beside).Object(ctx, obj)
		switch {
		case err != nil:
			return err
		case change.Action == "":
			continue
		// A user with access to only one namespace cannot read its Namespace object, so assume that it exists.
		case change.Action == diff.Fail && key.Kind.Kind == "Namespace" && len(obj.GetLabels())+len(obj.GetAnnotations()) == 0:
			continue
		case change.Action == diff.Fail && !applying:
			result.Warnings = append(result.Warnings, fmt.Sprintf("%s %s is not checked: %s", change.Kind, change.Name, change.Notes[0]))
		default:
			result.Changes = append(result.Changes, change)
		}
		p.beside = append(p.beside, obj)
	}
	if len(result.Changes)+len(result.Warnings) > 0 {
		p.diffs = append(p.diffs, bundleDiff{Result: result})
	}
	return nil
}

func (p *preview) refersTo(obj *unstructured.Unstructured) bool {
	return slices.ContainsFunc(p.bundles, func(b *v1.Bundle) bool {
		return slices.ContainsFunc(b.Spec.Resources, func(r v1.Resource) bool {
			return r.Spec.Reference != nil && r.Spec.Reference.Kind == obj.GetKind() && r.Spec.Reference.Name == obj.GetName()
		})
	})
}

func (p *preview) previewOwn(ctx context.Context, server diff.Cluster) error {
	for _, t := range p.templates {
		result, err := previewTemplate(ctx, p.cluster, server, t)
		if err != nil {
			return fmt.Errorf("previewing BundleTemplate %s: %w", t.Name, err)
		}
		p.diffs = append(p.diffs, bundleDiff{Name: t.Name, Result: diff.Result{Changes: []diff.Change{}}, Template: result})
	}
	for _, b := range p.bundles {
		if err := nameAsInCluster(ctx, p.cluster, b); err != nil {
			return err
		}
		result, err := server.Bundle(ctx, b)
		if err != nil {
			return fmt.Errorf("previewing Bundle %s: %w", b.Name, err)
		}
		p.diffs = append(p.diffs, bundleDiff{Namespace: b.Namespace, Name: b.Name, Result: result})
	}
	return nil
}
