package plan

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestThePlannerImportsNoInformerOrClient(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps").Output()
	require.NoError(t, err)
	imported := strings.Fields(string(out))
	require.Contains(t, imported, "sheaf.dev/sheaf/internal/bundle/inventory")
	for _, impure := range []string{"sheaf.dev/sheaf/pkg/watch", "sheaf.dev/sheaf/pkg/store", "k8s.io/client-go/tools/cache", "k8s.io/client-go/discovery"} {
		assert.NotContains(t, imported, impure)
	}
}
