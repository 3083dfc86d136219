package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func writeFiles(t *testing.T, files map[string]string) (dir string) {
	dir = t.TempDir()
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

func TestAKustomizeOverlayPatchesOneResourceAndLeavesTheOthers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	dir := writeFiles(t, map[string]string{
		"base/kustomization.yaml": "resources: [bundle.yaml]",
		"base/bundle.yaml":        example(t, "webapp", "bundle.yaml"),
		"prod/kustomize.json":     example(t, "..", "deploy", "schemas", "kustomize.json"),
		"prod/kustomization.yaml": "{resources: [../base], openapi: {path: kustomize.json}, patches: [{path: web.yaml}]}",
		"prod/web.yaml":           BundleManifest("shop", "", `- {name: web, spec: {object: {spec: {replicas: 5, template: {spec: {containers: [{name: web, image: "nginx:2"}]}}}}}}`),
	})
	var base, prod v1.Bundle
	require.NoError(t, yaml.Unmarshal([]byte(strings.NewReplacer("replicas: 2", "replicas: 5", "nginx:1.29", "nginx:2").Replace(example(t, "webapp", "bundle.yaml"))), &base))
	require.NoError(t, yaml.Unmarshal([]byte(w.kubectl("kustomize", filepath.Join(dir, "prod"))), &prod))
	assert.ElementsMatch(t, base.Spec.Resources, prod.Spec.Resources)
}
