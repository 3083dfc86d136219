package cli_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAKubeconfigMayUseTheOIDCProvider(t *testing.T) {
	t.Parallel()
	var authorization atomic.Value
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		authorization.Store(r.Header.Get("Authorization"))
		http.NotFound(w, r)
	}))
	defer server.Close()
	token := "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp": %d}`, time.Now().Add(time.Hour).Unix())) + ".e30"
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: a,
  contexts: [{name: a, context: {cluster: a, user: a}}], clusters: [{name: a, cluster: {server: %q, insecure-skip-tls-verify: true}}],
  users: [{name: a, user: {auth-provider: {name: oidc, config: {client-id: a, idp-issuer-url: %[1]q, id-token: %q}}}}]}`, server.URL, token), 0o600))

	r := run(t, "", "sheaf", "status", "--kubeconfig", kubeconfig)
	assert.Equal(t, "Bearer "+token, authorization.Load(), r.stderr)
}
