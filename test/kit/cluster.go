package kit

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// RepoRoot is relative to a package of tests.
const RepoRoot = "../.."

// Backend is what differs between a whole control plane and a bubble.
type Backend interface {
	// User returns the credentials of a user who has no rights of their own.
	User(name string, groups ...string) (kubeconfig string, cfg *rest.Config, err error)
	// RequestsOf returns every request of a user that has been answered, in order.
	RequestsOf(user string) ([]testcluster.Request, error)
	// Poll repeats check until its assertions hold. PollServer is for what only the API server's own caches hold up.
	Poll(t *testing.T, check func(*assert.CollectT))
	PollServer(t *testing.T, check func(*assert.CollectT))
	// Accompany runs a task that may wait for the cluster.
	Accompany(task func())
	// Serve starts a server for the API server to call, until the test ends.
	Serve(t *testing.T, handler http.Handler) *httptest.Server
}

// Cluster is a server with the administrator's clients.
type Cluster struct {
	Backend
	*Catalog
	Kubeconfig string
	Client     kubernetes.Interface
	Dynamic    dynamic.Interface
}

// Connect takes the administrator's credentials.
func Connect(b Backend, catalog *Catalog, kubeconfig string, cfg *rest.Config) *Cluster {
	cfg = rest.CopyConfig(cfg)
	cfg.WarningHandler = rest.NoWarnings{}
	return &Cluster{b, catalog, kubeconfig, kubernetes.NewForConfigOrDie(cfg), dynamic.NewForConfigOrDie(cfg)}
}

// Catalog is what all tests on one server need to know of it.
type Catalog struct {
	version *version.Version
	// builtin holds the server's own kinds and Sheaf's, by name.
	builtin map[string]Kind
	// grants are the Roles and bindings of the manifest.
	grants []rbacObject
}

// Kind says where the objects of a kind are served.
type Kind struct {
	schema.GroupVersionResource
	Namespaced bool
}

// Prepare reads a new server's kinds, and installs the manifest's ClusterRoles.
func Prepare(ctx context.Context, cfg *rest.Config) (*Catalog, error) {
	c, client := &Catalog{}, kubernetes.NewForConfigOrDie(cfg)
	return c, errors.Join(c.discover(client.Discovery()), c.installRoles(ctx, client))
}

func (c *Catalog) discover(server discovery.DiscoveryInterface) error {
	info, err := server.ServerVersion()
	if err != nil {
		return err
	}
	if c.version, err = version.ParseGeneric(info.GitVersion); err != nil {
		return err
	}
	lists, err := server.ServerPreferredResources()
	if err != nil {
		return err
	}
	c.builtin = map[string]Kind{}
	for _, own := range []schema.GroupVersionKind{v1.BundleKind, v1.PodMoveKind, v1.NodeDrainKind, v1.BundleTemplateKind, v1.BundleTemplateRevisionKind} {
		c.builtin[own.Kind] = Kind{v1.GroupVersion.WithResource(strings.ToLower(own.Kind) + "s"), own == v1.BundleKind || own == v1.PodMoveKind}
	}
	for _, list := range lists {
		gv, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			return err
		}
		for _, r := range list.APIResources {
			if _, taken := c.builtin[r.Kind]; !taken {
				c.builtin[r.Kind] = Kind{gv.WithResource(r.Name), r.Namespaced}
			}
		}
	}
	return nil
}

// Since reports whether the server is of release 1.minor or later.
func (c *Catalog) Since(minor uint) bool { return c.version.AtLeast(version.MajorMinor(1, minor)) }
