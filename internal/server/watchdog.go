package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/rest"
)

const (
	// silence is how long a watch may send nothing. The server sends a bookmark once a minute.
	silence = 75 * time.Second
	// probeTimeout bounds the question for the server's resource version, which all writes wait for.
	probeTimeout = 10 * time.Second
)

var (
	errSilent   = errors.New("the watch has sent nothing")
	errRestored = errors.New("the API server's resource versions have gone backwards, as after a restore of etcd, so all caches must be filled again")
)

// watchdog finds the watches that have gone blind, for all informers of the process.
//
// It ends a silent watch, which its informer then resumes. After a restore of etcd, the server accepts a watch from
// a version that it has not reached, and sends nothing. So once a watch has broken, no write is sent before the server has shown that version.
type watchdog struct {
	client *http.Client
	crds   url.URL
	abort  context.CancelCauseFunc
	// probing lets one request ask the server while the others wait.
	probing chan struct{}

	mu sync.Mutex
	// highest is the highest version that a watch has resumed from, and highestAt is that watch's address.
	highest   string
	highestAt url.URL
	// broken counts the watches that have broken. The first checked of them need no further probe.
	broken, checked int
}

func newWatchdog(cfg *rest.Config, abort context.CancelCauseFunc) (*watchdog, error) {
	server, _, urlErr := rest.DefaultServerUrlFor(cfg)
	client, clientErr := rest.HTTPClientFor(cfg)
	if err := errors.Join(urlErr, clientErr); err != nil {
		return nil, err
	}
	return &watchdog{client: client, crds: *server.JoinPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions"), abort: abort, probing: make(chan struct{}, 1)}, nil
}

// guardWatch is a roundtrip.Func.
func (d *watchdog) guardWatch(req *http.Request, next http.RoundTripper) (*http.Response, error) {
	query := req.URL.Query()
	if query.Get("watch") != "true" {
		return next.RoundTrip(req)
	}
	d.mu.Lock()
	if version := query.Get("resourceVersion"); isBefore(d.highest, version) {
		d.highest, d.highestAt = version, *req.URL
	}
	d.mu.Unlock()
	_ = d.check(req.Context()) // The watch meets an outage by itself, and the next write asks again.

	ctx, cancel := context.WithCancelCause(req.Context())
	timeout, _ := time.ParseDuration(query.Get("timeoutSeconds") + "s") // With none, any end is in time.
	body := &watchBody{watchdog: d, ctx: ctx, cancel: cancel, due: time.Now().Add(timeout), timer: time.AfterFunc(silence, func() { cancel(errSilent) })}
	resp, err := next.RoundTrip(req.WithContext(ctx))
	if err != nil || resp.StatusCode >= http.StatusInternalServerError {
		body.noteBreak()
	}
	if err != nil {
		body.stop()
		return nil, err
	}
	body.ReadCloser, resp.Body = resp.Body, body
	return resp, nil
}

// check fails unless the server is known to have every version that the caches have seen. If it lacks one, the process ends.
func (d *watchdog) check(ctx context.Context) error {
	select {
	case d.probing <- struct{}{}:
		defer func() { <-d.probing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	d.mu.Lock()
	broken, checked, highest, highestAt := d.broken, d.checked, d.highest, d.highestAt
	d.mu.Unlock()
	if broken == checked {
		return nil
	}
	version, err := d.versionAt(ctx, d.crds)
	if err != nil {
		return fmt.Errorf("asking for the server's resource version after a broken watch: %w", err)
	}
	// A built-in kind can be stored in an etcd of its own, with other versions.
	if isBefore(version, highest) {
		if version, _ = d.versionAt(ctx, highestAt); isBefore(version, highest) {
			d.abort(errRestored)
			return errRestored
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.checked = broken
	return nil
}

// versionAt returns the present resource version of a collection.
func (d *watchdog) versionAt(ctx context.Context, collection url.URL) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	collection.RawQuery = "limit=1"
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, collection.String(), nil)
	if err != nil {
		return "", err
	}
	req.Header.Set("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1")
	resp, err := d.client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("the server answers %d", resp.StatusCode)
	}
	var list metav1.PartialObjectMetadataList
	err = json.NewDecoder(resp.Body).Decode(&list)
	return list.ResourceVersion, err
}

// isBefore compares resource versions. The empty one is before all others.
func isBefore(a, b string) bool {
	if a == "" {
		a = "1"
	}
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}

// watchBody is the stream of one watch.
type watchBody struct {
	io.ReadCloser
	watchdog *watchdog
	ctx      context.Context
	cancel   context.CancelCauseFunc
	timer    *time.Timer
	// due is when the server was asked to end the watch.
	due time.Time
}

func (b *watchBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	switch {
	case err == nil:
		b.timer.Reset(silence)
	case errors.Is(context.Cause(b.ctx), errSilent):
		err = io.EOF // The informer then resumes, and does not list.
	case time.Now().Before(b.due):
		b.noteBreak()
	}
	return n, err
}

func (b *watchBody) Close() error {
	b.stop()
	return b.ReadCloser.Close()
}

func (b *watchBody) stop() {
	b.timer.Stop()
	b.cancel(nil)
}

// noteBreak does not count a watch that this process has ended.
func (b *watchBody) noteBreak() {
	if b.ctx.Err() == nil {
		b.watchdog.mu.Lock()
		defer b.watchdog.mu.Unlock()
		b.watchdog.broken++
	}
}
