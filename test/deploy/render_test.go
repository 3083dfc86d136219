package deploy

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const root = "../../"

func TestMain(m *testing.M) {
	// A plain `go test` may be the first to need Helm.
	if out, err := exec.Command("make", "-C", root, "bin/tools/helm").CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "fetching Helm: %v\n%s", err, out)
		os.Exit(1)
	}
	m.Run()
}

// release is an installation of the chart; values are YAML.
type release struct{ name, namespace, values string }

func withValues(values string) release { return release{"sheaf", "sheaf-system", values} }

func (r release) template() (string, error) {
	var stderr strings.Builder
	cmd := exec.Command(root+"bin/tools/helm", "template", r.name, root+"deploy/chart",
		"--namespace", r.namespace, "--kube-version", "1.34.0", "--values", "-")
	cmd.Stdin, cmd.Stderr = strings.NewReader(r.values), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, &stderr)
	}
	return string(out), nil
}

func (r release) render(t *testing.T) []unstructured.Unstructured {
	t.Helper()
	text, err := r.template()
	require.NoError(t, err)
	var objects []unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		var o unstructured.Unstructured
		err := decoder.Decode(&o.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		require.NoError(t, err)
		objects = append(objects, o)
	}
}

// ofKind converts the objects of a kind, and fails on a field that T lacks.
func ofKind[T any](t *testing.T, objects []unstructured.Unstructured, kind string) []T {
	t.Helper()
	var all []T
	for _, o := range objects {
		if o.GetKind() == kind {
			var typed T
			require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(o.Object, &typed, true))
			all = append(all, typed)
		}
	}
	return all
}

func only[T any](t *testing.T, objects []unstructured.Unstructured, kind string) T {
	t.Helper()
	all := ofKind[T](t, objects, kind)
	require.Len(t, all, 1, kind)
	return all[0]
}
