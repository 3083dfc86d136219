package e2e

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sheaf.dev/sheaf/internal/cli"
)

func TestTheChartThatHelmCreatesPacksIntoABundleThatTurnsReady(t *testing.T) {
	t.Parallel()
	w := running(t)
	output := func(program string, args ...string) []byte {
		t.Helper()
		var stderr strings.Builder
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		require.NoError(t, err, stderr.String())
		return out
	}
	output("make", "-C", repoRoot, "bin/tools/helm") // A plain `go test` may be the first to need it.
	helm, chart := filepath.Join(repoRoot, "bin", "tools", "helm"), filepath.Join(t.TempDir(), "shop")
	output(helm, "create", chart, "--kubeconfig", w.Kubeconfig)
	manifests := output(helm, "template", "shop", chart, "--namespace", w.ns, "--kubeconfig", w.Kubeconfig)

	var packed, notes strings.Builder
	require.Zero(t, cli.Run(t.Context(), []string{"sheaf", "pack", "shop", "-f", "-"}, bytes.NewReader(manifests), &packed, &notes), notes.String())
	assertSays(t, notes.String(), "Pod shop-test-connection is left out", "hook")

	w.apply(packed.String())
	s := w.awaitReady("shop")
	assert.Equal(t, "3/3", s.Ready)
	assert.Equal(t, []string{"serviceaccount-shop"}, s.of("deployment-shop").DependsOn)
	assert.False(t, w.exists("Pod/shop-test-connection"))
	w.awaitObject("PodDisruptionBudget/shop-pdb")
	w.diff(0, packed.String())
}
