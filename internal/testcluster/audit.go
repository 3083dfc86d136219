package testcluster

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: None, userGroups: ["` + unaudited + `"]}
- {level: None, users: ["system:apiserver"]}
- {level: Metadata}
`

// Request is one request, as the API server recorded it. One that is for no
// resource, such as discovery, has only Verb, URI and Code.
type Request struct {
	Verb, Group, Resource, Subresource, Namespace, Name, URI string
	Code                                                     int
}

// Requests returns every request of the authenticated user that the server has
// answered, in order. A watch counts once, when it starts. The administrator
// and the control plane are not recorded.
func (c *Cluster) Requests(user string) ([]Request, error) {
	c.audit.mu.Lock()
	defer c.audit.mu.Unlock()
	if err := c.audit.catchUp(); err != nil {
		return nil, fmt.Errorf("reading the audit log: %w", err)
	}
	return slices.Clone(c.audit.byUser[user]), nil
}

// auditLog reads each line of the server's audit log once.
type auditLog struct {
	path string

	// mu keeps two readers from recording the same line.
	mu      sync.Mutex
	offset  int64
	byUser  map[string][]Request
	started map[types.UID]bool // long requests, which are logged again when they end
}

func newAuditLog(path string) *auditLog {
	return &auditLog{path: path, byUser: map[string][]Request{}, started: map[types.UID]bool{}}
}

func (a *auditLog) catchUp() error {
	f, err := os.Open(a.path)
	if errors.Is(err, os.ErrNotExist) && a.offset == 0 {
		return nil // Old servers create the file with its first line.
	}
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := f.Seek(a.offset, io.SeekStart); err != nil {
		return err
	}
	lines := bufio.NewReader(f)
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil // A line that is half written is read again next time.
		}
		if err != nil {
			return err
		}
		var event auditv1.Event
		if err := json.Unmarshal(line, &event); err != nil {
			return err
		}
		a.record(&event)
		a.offset += int64(len(line))
	}
}

func (a *auditLog) record(event *auditv1.Event) {
	if a.started[event.AuditID] {
		delete(a.started, event.AuditID)
		return
	}
	if event.Stage == auditv1.StageResponseStarted {
		a.started[event.AuditID] = true
	}
	r := Request{Verb: event.Verb, URI: event.RequestURI}
	if o := event.ObjectRef; o != nil {
		r.Group, r.Resource, r.Subresource, r.Namespace, r.Name = o.APIGroup, o.Resource, o.Subresource, o.Namespace, o.Name
	}
	if event.ResponseStatus != nil {
		r.Code = int(event.ResponseStatus.Code)
	}
	a.byUser[event.User.Username] = append(a.byUser[event.User.Username], r)
}
