package testcluster

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// RestartAPIServer kills the API server, starts it on the same port with the
// flags added, and waits until it serves. Calls must not overlap.
func (c *Cluster) RestartAPIServer(ctx context.Context, flags ...string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	c.processes.kill("kube-apiserver")
	return c.runAPIServer(ctx, flags...)
}

// Compact discards etcd's history. On an API server with --watch-cache=false, a
// watch that resumes from an earlier revision then expires.
func (c *Cluster) Compact(ctx context.Context) error {
	// A revision can be compacted only once, so a write makes a new one.
	var put struct{ Header struct{ Revision string } }
	if err := c.askEtcd(ctx, "put", `{"key": "dGVzdGNsdXN0ZXI="}`, &put); err != nil {
		return err
	}
	return c.askEtcd(ctx, "compaction", fmt.Sprintf(`{"revision": %q}`, put.Header.Revision), &struct{}{})
}

// askEtcd uses the JSON gateway, since not every etcd comes with etcdctl.
func (c *Cluster) askEtcd(ctx context.Context, method, request string, answer any) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.etcd+"/v3/kv/"+method, strings.NewReader(request))
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return err
	}
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("etcd answers %s to a %s: %s", resp.Status, method, body)
	}
	return json.Unmarshal(body, answer)
}
