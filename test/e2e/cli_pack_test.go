package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sheaf.dev/sheaf/internal/cli"
	. "sheaf.dev/sheaf/test/kit"
)

func TestTheChartThatHelmCreatesPacksIntoABundleThatTurnsReady(t *testing.T) {
	t.Parallel()
	w := running(t)
	chart := filepath.Join(t.TempDir(), "shop")
	w.helm("create", chart)
	manifests := w.helm("template", "shop", chart)

	var packed, notes strings.Builder
	require.Zero(t, cli.Run(t.Context(), []string{"sheaf", "pack", "shop", "-f", "-"}, strings.NewReader(manifests), &packed, &notes), notes.String())
	AssertSays(t, notes.String(), "Pod shop-test-connection is left out", "hook")

	w.Apply(packed.String())
	s := w.AwaitReady("shop")
	assert.Equal(t, "3/3", s.Ready)
	assert.Equal(t, []string{"serviceaccount-shop"}, s.Of("deployment-shop").DependsOn)
	assert.False(t, w.Exists("Pod/shop-test-connection"))
	w.AwaitObject("PodDisruptionBudget/shop-pdb")
	w.Diff(0, packed.String())
}
