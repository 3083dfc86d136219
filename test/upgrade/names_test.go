//go:build upgrade

package upgrade

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"
)

func TestDocumentedChartValuesRemain(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, current version) {
		released.manual(t).assertNoneGone(t, chartValues(t, released), chartValues(t, current))
	})
}

// chartValues reads the chart's schema, which rejects any value that it does not list.
func chartValues(t *testing.T, v version) sets.Set[string] {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(v.source, "deploy", "chart", "values.schema.json"))
	require.NoError(t, err)
	var schema apiextv1.JSONSchemaProps
	require.NoError(t, json.Unmarshal(text, &schema))
	return sets.New(fieldsOf("", &schema)...)
}

func TestDocumentedCRDFieldsRemain(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, current version) {
		released.manual(t).assertNoneGone(t, crdFields(t, released), crdFields(t, current))
	})
}

// crdFields lists the short names of each CRD, and the fields of each served version.
func crdFields(t *testing.T, v version) sets.Set[string] {
	t.Helper()
	names := sets.New[string]()
	for _, path := range v.find(t, "sheaf.dev_*.yaml", "internal", "pkg", "deploy") {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		var crd apiextv1.CustomResourceDefinition
		require.NoError(t, yaml.Unmarshal(text, &crd))
		for _, short := range crd.Spec.Names.ShortNames {
			names.Insert(fmt.Sprintf("%s (short name of %s)", short, crd.Name))
		}
		for _, served := range crd.Spec.Versions {
			if !served.Served {
				continue
			}
			for _, path := range fieldsOf(crd.Spec.Names.Kind, served.Schema.OpenAPIV3Schema) {
				names.Insert(fmt.Sprintf("%s (%s)", path, served.Name))
			}
		}
	}
	return names
}

// fieldsOf lists the path of a schema and of all within it, and each value of an enum.
func fieldsOf(path string, schema *apiextv1.JSONSchemaProps) []string {
	fields := []string{path}
	for _, value := range schema.Enum {
		fields = append(fields, fmt.Sprintf("%s=%s", path, value.Raw))
	}
	for name, property := range schema.Properties {
		fields = append(fields, fieldsOf(path+"."+name, &property)...)
	}
	if schema.Items != nil && schema.Items.Schema != nil {
		fields = append(fields, fieldsOf(path+"[]", schema.Items.Schema)...)
	}
	if schema.AdditionalProperties != nil && schema.AdditionalProperties.Schema != nil {
		fields = append(fields, fieldsOf(path+".*", schema.AdditionalProperties.Schema)...)
	}
	return fields
}

// find returns the files under the folders whose names match a pattern, so that a file may move between versions.
func (v version) find(t *testing.T, pattern string, folders ...string) (paths []string) {
	t.Helper()
	for _, folder := range folders {
		require.NoError(t, filepath.WalkDir(filepath.Join(v.source, folder), func(path string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			matches, err := filepath.Match(pattern, entry.Name())
			if matches {
				paths = append(paths, path)
			}
			return err
		}))
	}
	return paths
}
