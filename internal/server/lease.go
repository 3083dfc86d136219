package server

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"sheaf.dev/sheaf/internal/kube/roundtrip"
)

// certainFor is how long after the start of its last renewal a Lease counts as held. A standby waits 15 seconds.
const certainFor = 12 * time.Second

var errLeaseUncertain = fmt.Errorf("the Lease has not been renewed for %s, so another replica may be the leader", certainFor)

// leaseName gives each shard a Lease of its own. Controllers of different
// releases must agree on it, or both would lead during an upgrade.
func leaseName(namespace string, bundles labels.Selector) string {
	if namespace == "" && bundles.Empty() {
		return "sheaf"
	}
	return fmt.Sprintf("sheaf-%.5x", sha256.Sum256([]byte(namespace+"/"+bundles.String())))
}

// lease goes by the local clock. After a pause of the process, the elector would need ten more seconds to notice a loss.
type lease struct {
	abort context.CancelCauseFunc

	mu sync.Mutex
	// renewed is zero until this replica leads.
	renewed time.Time
	// lost is final, since the caches and the running passes may be older than another leader's work.
	lost error
}

// check fails, and ends the process, if this replica has led and may no longer.
func (l *lease) check(context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	// Only the wall clock counts the time for which a machine was suspended.
	if !l.renewed.IsZero() && max(time.Since(l.renewed), time.Since(l.renewed.Round(0))) > certainFor {
		l.lost = errLeaseUncertain
		l.abort(l.lost)
	}
	return l.lost
}

// guard returns a copy of cfg whose writes need the Lease. It is checked again when the body is sent, since the
// process may be paused while a request waits for its connection.
func (l *lease) guard(cfg *rest.Config) *rest.Config {
	return roundtrip.GuardWrites(roundtrip.Wrap(cfg, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if req.Body == nil || req.GetBody == nil {
			return next.RoundTrip(req)
		}
		guarded := *req
		guarded.Body = leasedBody{req.Body, l}
		guarded.GetBody = func() (io.ReadCloser, error) {
			body, err := req.GetBody()
			return leasedBody{body, l}, err
		}
		return next.RoundTrip(&guarded)
	}), l.check)
}

// leasedBody is the body of a request, which fails once the Lease is uncertain.
type leasedBody struct {
	io.ReadCloser
	lease *lease
}

func (b leasedBody) Read(p []byte) (int, error) {
	if err := b.lease.check(context.Background()); err != nil {
		return 0, err
	}
	return b.ReadCloser.Read(p)
}

// electorConfig returns a copy of cfg through which the lease learns of each renewal.
func (l *lease) electorConfig(cfg *rest.Config) *rest.Config {
	return roundtrip.GuardWrites(roundtrip.Wrap(cfg, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		start := time.Now()
		resp, err := next.RoundTrip(req)
		if err == nil && resp.StatusCode < http.StatusMultipleChoices && req.Method != http.MethodGet && strings.Contains(req.URL.Path, "/apis/coordination.k8s.io/") {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.renewed = start
		}
		return resp, err
	}), l.check)
}
