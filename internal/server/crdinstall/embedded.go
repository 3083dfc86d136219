package crdinstall

import (
	"embed"
	"fmt"
	"io/fs"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

//go:embed crds/*.yaml
var generated embed.FS

// history lists the digest of every spec that a kind's CRD has had, oldest
// first, and the revision is their count. Only ever append: a test prints the
// line when a generated CRD changes.
var history = map[string][]string{
	"Bundle": {
		"f49b5b5bd6249d6a",
		"fe7d77cfcc71c783",
		"5e18a8dd8e637065",
	},
	"BundleTemplate": {
		"c009b39c3601ddef",
		"1715394a4de4f8a0",
	},
	"BundleTemplateRevision": {
		"ac54f0f822dba082",
	},
	"PodMove": {
		"9b4d797d1c408614",
	},
	"NodeDrain": {
		"280168870b0cb458",
		"8b5153d559b89afd",
		"e1b51d96183adaaf",
	},
}

// embedded returns the generated CRDs by kind, with the server's defaults.
func embedded() (map[string]*crd, error) {
	files, err := fs.Glob(generated, "crds/*.yaml")
	if err != nil {
		return nil, err
	}
	crds := map[string]*crd{}
	for _, file := range files {
		text, err := generated.ReadFile(file)
		if err != nil {
			return nil, err
		}
		c := &crd{}
		if err := yaml.UnmarshalStrict(text, c); err != nil {
			return nil, fmt.Errorf("reading %s: %w", file, err)
		}
		apiextv1.SetObjectDefaults_CustomResourceDefinition(c)
		crds[c.Spec.Names.Kind] = c
	}
	return crds, nil
}
