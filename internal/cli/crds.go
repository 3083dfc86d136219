package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/bundle/suggest"
	"sheaf.dev/sheaf/internal/kube"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var crdKind = apiextv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")

// findCRDs finds all the CRDs or none, so that a typo changes nothing.
func findCRDs(ctx context.Context, conn connection, names []string, groups ...string) (_ client.Client, crds []*apiextv1.CustomResourceDefinition, _ error) {
	cluster, err := conn.client()
	if err != nil {
		return nil, nil, err
	}
	var list apiextv1.CustomResourceDefinitionList
	if err := cluster.List(ctx, &list); err != nil {
		return nil, nil, err
	}
	var errs []error
	for _, group := range groups {
		before := len(names)
		for _, crd := range list.Items {
			if crd.Spec.Group == group {
				names = append(names, crd.Name)
			}
		}
		if len(names) == before {
			errs = append(errs, fmt.Errorf("the cluster has no CustomResourceDefinition in the API group %q", group))
		}
	}
	for _, name := range names {
		name, optional := strings.CutPrefix(name, optionalMark)
		name = name[strings.LastIndex(name, "/")+1:] // "kubectl get -o name" puts the kind before it.
		switch crd, err := findCRD(list, name); {
		case err != nil && !optional:
			errs = append(errs, err)
		case err == nil && !slices.ContainsFunc(crds, func(other *apiextv1.CustomResourceDefinition) bool { return other.Name == crd.Name }):
			crds = append(crds, crd)
		}
	}
	return cluster, crds, errors.Join(errs...)
}

// findCRD takes a CRD's name or, if only one has it, its plural or kind.
func findCRD(list apiextv1.CustomResourceDefinitionList, name string) (*apiextv1.CustomResourceDefinition, error) {
	all, matches := map[string]*apiextv1.CustomResourceDefinition{}, []string(nil)
	for _, crd := range list.Items {
		names := crd.Spec.Names
		all[crd.Name] = &crd
		if slices.Contains([]string{crd.Name, names.Plural, strings.ToLower(names.Kind), strings.ToLower(names.Kind + "." + crd.Spec.Group)}, strings.ToLower(name)) {
			matches = append(matches, crd.Name)
		}
	}
	switch {
	case len(matches) == 0:
		return nil, fmt.Errorf("the cluster has no CustomResourceDefinition %q (built-in kinds need no opt-in)%s", name, suggest.Near(name, maps.Keys(all)))
	case len(matches) > 1:
		return nil, fmt.Errorf("%q could be any of %s; name one", name, strings.Join(matches, ", "))
	case all[matches[0]].Spec.Group == v1.GroupVersion.Group:
		return nil, fmt.Errorf("%s is Sheaf's own: Bundles need no opt-in, and NodeDrains are for administrators", matches[0])
	}
	return all[matches[0]], nil
}

// kindsIn returns the custom kinds of the Bundles and templates in files, as Kind.group. That of an optional resource has optionalMark.
func kindsIn(cmd *cobra.Command, files []string) ([]string, error) {
	if len(files) == 0 {
		return nil, nil
	}
	in, kinds := readInput(cmd, files, ""), sets.New[string]()
	in.packRecipes(cmd, nil)
	if errs := in.problems(files); len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	for _, t := range in.templates {
		in.bundles = append(in.bundles, outlineOf(t.BundleTemplate))
	}
	for _, b := range in.bundles {
		for _, r := range plan.Compile(b).Resources {
			switch name := r.Kind.GroupKind().String(); {
			case kube.BuiltinGroup(r.Kind.Group), r.Kind.Group == v1.GroupVersion.Group:
			case r.Optional:
				kinds.Insert(optionalMark + name)
			default:
				kinds.Insert(name)
			}
		}
	}
	return sets.List(kinds), nil
}

// optionalMark starts the name of a CRD that may be absent.
const optionalMark = "?"
