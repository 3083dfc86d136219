//go:build upgrade

package upgrade

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"
)

func TestReleasedGoAPIRemains(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, current version) {
		// apidiff exits with 0 whatever it finds.
		report, err := output(".", tool(t, "apidiff"), "-m", "-incompatible", exportAPI(t, released), exportAPI(t, current))
		require.NoError(t, err)
		assert.Empty(t, report, "incompatible changes under pkg/")
	})
}

// exportAPI writes the exported names of pkg/ to a file, and returns its path.
func exportAPI(t *testing.T, v version) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "api")
	_, err := output(v.source, tool(t, "apidiff"), "-m", "-w", path, "sheaf.dev/sheaf/pkg")
	require.NoError(t, err)
	return path
}

func TestReleasedChartValuesRemain(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, current version) {
		assertNoneGone(t, chartValues(t, released), chartValues(t, current))
	})
}

// chartValues reads the chart's schema, which rejects any value that it does not list.
func chartValues(t *testing.T, v version) sets.Set[string] {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(v.source, "deploy", "chart", "values.schema.json"))
	require.NoError(t, err)
	var schema apiextv1.JSONSchemaProps
	require.NoError(t, json.Unmarshal(text, &schema))
	return sets.New(fieldsOf(".Values", &schema)...)
}

func TestReleasedCRDFieldsRemain(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released, current version) {
		assertNoneGone(t, crdFields(t, released), crdFields(t, current))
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
			names.Insert(crd.Name + " short name " + short)
		}
		for _, served := range crd.Spec.Versions {
			if served.Served {
				names.Insert(fieldsOf(crd.Name+"/"+served.Name+" ", served.Schema.OpenAPIV3Schema)...)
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

func assertNoneGone(t *testing.T, released, current sets.Set[string]) {
	t.Helper()
	require.NotEmpty(t, released, "no released name was found")
	for _, name := range sets.List(released.Difference(current)) {
		t.Errorf("%s was released, and is gone", name)
	}
}
