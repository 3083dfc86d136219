package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"sheaf.dev/sheaf/internal/bundle/suggest"
	"sheaf.dev/sheaf/internal/cli/manifest"
	"sheaf.dev/sheaf/internal/cli/pack"
	"sheaf.dev/sheaf/internal/cli/recipe"
	"sheaf.dev/sheaf/internal/cli/validate"
	"sheaf.dev/sheaf/internal/template/crd"
	"sheaf.dev/sheaf/internal/template/expand"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func addFiles(cmd *cobra.Command, required bool) *[]string {
	files := cmd.Flags().StringArrayP("filename", "f", nil, "file, folder, or - for standard input; may be repeated")
	utilruntime.Must(cmd.MarkFlagFilename("filename", "yaml", "yml", "json"))
	if required {
		utilruntime.Must(cmd.MarkFlagRequired("filename"))
	}
	return files
}

func addDefinitions(cmd *cobra.Command) *[]string {
	return cmd.Flags().StringArray("crds", nil, "file or folder with the CustomResourceDefinitions or templates of custom kinds; may be repeated")
}

// onlyFileFlags refuses positional arguments, which are usually file names without -f.
func onlyFileFlags(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no argument; to read a file, write -f %s", cmd.CommandPath(), args[0])
	}
	return nil
}

// input is what files hold, as far as it can be read.
type input struct {
	// bundles include those of the instances whose template is known.
	bundles []*v1.Bundle
	// ownBundles are those that belong to no instance.
	ownBundles []*v1.Bundle
	templates  []validate.Template
	// recipes are turned into Bundles later, by packRecipes.
	recipes []*recipe.Recipe
	// direct are the templates and the instances, as the files have them.
	direct []manifest.Document
	// others are of kinds that no template in the files defines.
	others   []manifest.Document
	mistakes []error
	warnings []validate.Error
	// kinds are the custom kinds whose objects can be checked.
	kinds validate.Kinds
}

// readInput reads the Bundles, templates and instances in files. definitions are files with CRDs.
func readInput(cmd *cobra.Command, files []string, namespace string, definitions ...string) *input {
	in := &input{kinds: validate.Kinds{}}
	docs, unreadable := manifest.Read(files, cmd.InOrStdin())
	in.mistakes = slices.Concat(unreadable, in.kinds.Read(definitions, cmd.InOrStdin()))
	byKind := map[schema.GroupKind]validate.Template{}
	for _, doc := range docs {
		if validate.IsTemplate(doc) {
			t, mistakes := validate.ReadTemplate(cmd.Context(), doc, in.kinds)
			in.templates, byKind[crd.Kind(t.Spec.API).GroupKind()] = append(in.templates, t), t
			in.direct = append(in.direct, doc)
			in.add(nil, mistakes)
		}
	}
	for _, doc := range docs {
		switch t, isInstance := byKind[doc.GroupVersionKind().GroupKind()]; {
		case validate.IsTemplate(doc):
		case recipe.Is(doc):
			if r, err := recipe.Read(doc, namespace); err != nil {
				in.mistakes = append(in.mistakes, err)
			} else {
				in.recipes = append(in.recipes, r)
			}
		case validate.MeantAsBundle(doc):
			b, mistakes := validate.Bundle(cmd.Context(), doc, namespace, in.kinds)
			in.add(b, mistakes)
			in.ownBundles = append(in.ownBundles, b)
			if note := pack.SizeNote(b); note != "" && len(mistakes) == 0 {
				in.warnings = append(in.warnings, validate.Error{File: doc.File, Line: doc.Line(""), Message: "warning: " + note})
			}
		case !isInstance:
			in.others = append(in.others, doc)
			in.warnOfTypo(doc)
		case len(t.Compiled.Errors) == 0:
			in.direct = append(in.direct, doc)
			in.add(validate.Instance(cmd.Context(), doc, t.Spec.API, t.Compiled, namespace, in.kinds))
		}
	}
	return in
}

// warnOfTypo warns if a document's kind looks like a misspelling of a template's kind. It is
// not an error, because the kind may belong to a template in the cluster.
func (in *input) warnOfTypo(doc manifest.Document) {
	for _, t := range in.templates {
		kind := crd.Kind(t.Spec.API)
		if hint := suggest.Near(doc.GetKind(), slices.Values([]string{kind.Kind})); hint != "" && doc.GroupVersionKind().Group == kind.Group {
			message := fmt.Sprintf("warning: no template in the files has the kind %q, so it is not checked%s", doc.GetKind(), hint)
			in.warnings = append(in.warnings, validate.Error{File: doc.File, Line: doc.Line("kind"), Field: "kind", Message: message})
		}
	}
}

func (in *input) add(b *v1.Bundle, mistakes []validate.Error) {
	if b != nil {
		kind, name, _ := strings.Cut(b.Annotations[v1.AnnotationInstance], "/")
		if name != "" && slices.ContainsFunc(in.bundles, func(other *v1.Bundle) bool {
			instance := other.Annotations[v1.AnnotationInstance]
			return other.Namespace == b.Namespace && other.Name == b.Name && instance != "" && instance != b.Annotations[v1.AnnotationInstance]
		}) {
			b.Name = expand.LongName(schema.ParseGroupKind(kind), name)
		}
		in.bundles = append(in.bundles, b)
	}
	for _, mistake := range mistakes {
		in.mistakes = append(in.mistakes, mistake)
	}
}

// problems returns every mistake, or one that says that there is nothing to work on.
func (in *input) problems(files []string) []error {
	if len(in.bundles)+len(in.templates)+len(in.mistakes) > 0 {
		return in.mistakes
	}
	return []error{fmt.Errorf("%s: there is no Bundle or BundleTemplate, and no Recipe; sheaf pack makes a Bundle from plain manifests, and an instance needs its template in another -f", strings.Join(files, ", "))}
}
