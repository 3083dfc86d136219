package e2e

import (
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
	chart := filepath.Join(t.TempDir(), "shop")
	w.helm("create", chart)
	manifests := w.helm("template", "shop", chart)

	var packed, notes strings.Builder
	require.Zero(t, cli.Run(t.Context(), []string{"sheaf", "pack", "shop", "-f", "-"}, strings.NewReader(manifests), &packed, &notes), notes.String())
	assertSays(t, notes.String(), "Pod shop-test-connection is left out", "hook")

	w.apply(packed.String())
	s := w.awaitReady("shop")
	assert.Equal(t, "3/3", s.Ready)
	assert.Equal(t, []string{"serviceaccount-shop"}, s.of("deployment-shop").DependsOn)
	assert.False(t, w.exists("Pod/shop-test-connection"))
	w.awaitObject("PodDisruptionBudget/shop-pdb")
	w.diff(0, packed.String())
}
