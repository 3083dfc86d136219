package testcluster

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
)

// etcdRequest has the fields of the requests that etcd is sent here.
type etcdRequest struct {
	Key        []byte        `json:"key,omitempty"`
	RangeEnd   []byte        `json:"range_end,omitempty"`
	KeysOnly   bool          `json:"keys_only,omitempty"`
	MinCreated int64         `json:"min_create_revision,omitempty"`
	Revision   int64         `json:"revision,omitempty"`
	Steps      []etcdRequest `json:"success,omitempty"`
	Delete     *etcdRequest  `json:"request_delete_range,omitempty"`
}

type etcdAnswer struct {
	Header struct {
		Revision int64 `json:",string"`
	}
	KVs []struct{ Key []byte }
}

// Revision writes to etcd, and returns the revision of that write.
func (c *Cluster) Revision(ctx context.Context) (int64, error) {
	answer, err := c.askEtcd(ctx, "put", etcdRequest{Key: []byte("testcluster")})
	return answer.Header.Revision, err
}

// Compact discards etcd's history. On an API server with --watch-cache=false, a
// watch that resumes from an earlier revision then expires.
func (c *Cluster) Compact(ctx context.Context) error {
	// A revision can be compacted only once, so this needs a new one.
	revision, err := c.Revision(ctx)
	if err == nil {
		_, err = c.askEtcd(ctx, "compaction", etcdRequest{Revision: revision})
	}
	return err
}

// EraseSince deletes from etcd the objects that were created after a revision, whatever their finalizers, unless keep is true for their key.
func (c *Cluster) EraseSince(ctx context.Context, revision int64, keep func(key string) bool) error {
	const mostSteps = 128
	created, err := c.askEtcd(ctx, "range", etcdRequest{Key: []byte("/registry/"), RangeEnd: []byte("/registry0"), KeysOnly: true, MinCreated: revision + 1})
	var deletions []etcdRequest
	for _, kv := range created.KVs {
		if !keep(string(kv.Key)) {
			deletions = append(deletions, etcdRequest{Delete: &etcdRequest{Key: kv.Key}})
		}
	}
	for steps := range slices.Chunk(deletions, mostSteps) {
		if err == nil {
			_, err = c.askEtcd(ctx, "txn", etcdRequest{Steps: steps})
		}
	}
	return err
}

// askEtcd uses the JSON gateway, since not every etcd comes with etcdctl.
func (c *Cluster) askEtcd(ctx context.Context, method string, request etcdRequest) (answer etcdAnswer, err error) {
	body, _ := json.Marshal(request) // It has only plain fields.
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.etcd+"/v3/kv/"+method, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return answer, err
	}
	defer resp.Body.Close()
	if body, err = io.ReadAll(resp.Body); err != nil {
		return answer, err
	}
	if resp.StatusCode != http.StatusOK {
		return answer, fmt.Errorf("etcd answers %s to a %s: %s", resp.Status, method, body)
	}
	err = json.Unmarshal(body, &answer)
	return answer, err
}
