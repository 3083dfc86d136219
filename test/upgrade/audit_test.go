//go:build upgrade

package upgrade

import (
	"net/http"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// writes returns the write requests of every controller so far, in order, also
// those sent as a Bundle's service account. Leases and access reviews do not count.
func (c *cluster) writes(t require.TestingT) []testcluster.Request {
	all, err := c.Requests(sheafUser)
	require.NoError(t, err)
	return slices.DeleteFunc(all, func(r testcluster.Request) bool {
		isWrite := slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, r.Verb)
		return !isWrite || r.Resource == "leases" || r.Group == authorizationv1.GroupName
	})
}

// allowedAtUpgrade reports whether a new version may send the write with no
// change to act on. It may reword a status, record an event, register and probe its webhook and upgrade its CRDs,
// and a drain may go on asking for an eviction that is refused.
func allowedAtUpgrade(r testcluster.Request) bool {
	switch r.Resource {
	case "pods":
		return r.Subresource == "eviction" && (r.Code == http.StatusTooManyRequests || strings.Contains(r.URI, "dryRun=All"))
	case "events", "validatingwebhookconfigurations":
		return true
	case "customresourcedefinitions":
		return strings.HasSuffix(r.Name, "."+v1.GroupVersion.Group)
	}
	return (r.Group == v1.GroupVersion.Group || r.Group == instanceGroup) && r.Subresource == "status"
}
