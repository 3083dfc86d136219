// Package crds holds the generated CustomResourceDefinitions of Sheaf's own kinds. It makes no request.
package crds

import (
	"embed"
	"fmt"
	"io/fs"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

//go:embed generated/*.yaml
var generated embed.FS

// ByKind returns the generated CRDs by kind, with the server's defaults.
func ByKind() (map[string]*apiextv1.CustomResourceDefinition, error) {
	files, err := fs.Glob(generated, "generated/*.yaml")
	if err != nil {
		return nil, err
	}
	crds := map[string]*apiextv1.CustomResourceDefinition{}
	for _, file := range files {
		text, err := generated.ReadFile(file)
		if err != nil {
			return nil, err
		}
		c := &apiextv1.CustomResourceDefinition{}
		if err := yaml.UnmarshalStrict(text, c); err != nil {
			return nil, fmt.Errorf("reading %s: %w", file, err)
		}
		apiextv1.SetObjectDefaults_CustomResourceDefinition(c)
		crds[c.Spec.Names.Kind] = c
	}
	return crds, nil
}
