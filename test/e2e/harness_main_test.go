package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"sheaf.dev/sheaf/internal/server/crdinstall"
	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	repoRoot  = "../.."
	gcPercent = 300
)

var (
	// shared is the cluster of every test that does not start its own.
	shared *cluster
	// binDir holds the programs under test.
	binDir string
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more run at once than there are cores. -parallel still wins.
	if err := flag.Set("test.parallel", "6"); err != nil {
		log.Fatal(err)
	}
	flag.Parse()
	// The tests and every program that they start trade memory for time.
	debug.SetGCPercent(gcPercent)
	if err := os.Setenv("GOGC", strconv.Itoa(gcPercent)); err != nil {
		log.Fatal(err)
	}
	if err := run(m); err != nil {
		log.Fatal(err)
	}
}

func run(m *testing.M) (err error) {
	if binDir, err = os.MkdirTemp("", "sheaf-e2e-"); err != nil {
		return err
	}
	defer func() {
		if shared != nil {
			err = errors.Join(err, shared.Stop())
		}
		err = errors.Join(err, os.RemoveAll(binDir))
	}()

	g, ctx := errgroup.WithContext(context.Background())
	g.Go(func() error { return build(ctx, "./cmd/sheaf") })
	g.Go(func() (err error) {
		if shared, err = startCluster(ctx, 3); err != nil {
			return err
		}
		// The garbage collector takes up to 30 s to notice a kind, so start its clock now.
		return crdinstall.Ensure(ctx, shared.Config, crdinstall.Options{Kinds: []string{v1.BundleKind.Kind}})
	})
	if err := g.Wait(); err != nil {
		return err
	}
	m.Run()
	return nil
}

// build compiles a program of this module into binDir, with the race detector. The flags are
// those of "make test", so that the two share their compiled packages.
func build(ctx context.Context, pkg string) error {
	cmd := exec.CommandContext(ctx, "go", "build", "-race", "-gcflags=all=-d=checkptr=0", "-o", filepath.Join(binDir, filepath.Base(pkg)), pkg)
	cmd.Dir = repoRoot
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", pkg, err, out)
	}
	return nil
}

// cluster is a control plane with the administrator's clients.
type cluster struct {
	*testcluster.Cluster
	client  kubernetes.Interface
	dynamic dynamic.Interface
	version *version.Version
	// builtin holds the server's own kinds and Sheaf's, by name.
	builtin map[string]kind
	// grants are the Roles and bindings of the manifest.
	grants []rbacObject
}

// kind says where the objects of a kind are served.
type kind struct {
	schema.GroupVersionResource
	namespaced bool
}

func startCluster(ctx context.Context, nodes int) (_ *cluster, err error) {
	started, err := testcluster.Start(ctx, testcluster.Options{Version: os.Getenv("SHEAF_KUBE_VERSION"), Nodes: nodes, Progress: os.Stderr})
	if err != nil {
		return nil, err
	}
	cfg := rest.CopyConfig(started.Config)
	cfg.WarningHandler, cfg.DisableCompression = rest.NoWarnings{}, true
	c := &cluster{Cluster: started, client: kubernetes.NewForConfigOrDie(cfg), dynamic: dynamic.NewForConfigOrDie(cfg)}
	if err := errors.Join(c.discover(), c.installRoles(ctx)); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *cluster) discover() error {
	info, err := c.client.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	if c.version, err = version.ParseGeneric(info.GitVersion); err != nil {
		return err
	}
	lists, err := c.client.Discovery().ServerPreferredResources()
	if err != nil {
		return err
	}
	c.builtin = map[string]kind{v1.BundleKind.Kind: {v1.GroupVersion.WithResource("bundles"), true}}
	for _, list := range lists {
		gv, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			return err
		}
		for _, r := range list.APIResources {
			if _, taken := c.builtin[r.Kind]; !taken {
				c.builtin[r.Kind] = kind{gv.WithResource(r.Name), r.Namespaced}
			}
		}
	}
	return nil
}

// since reports whether the server is of release 1.minor or later.
func (c *cluster) since(minor uint) bool { return c.version.AtLeast(version.MajorMinor(1, minor)) }

// privateCluster is for a test that would disturb the others. It has no nodes and none of Sheaf's CRDs.
func privateCluster(t *testing.T) *cluster {
	t.Helper()
	c, err := startCluster(t.Context(), 0)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Stop()) })
	return c
}
