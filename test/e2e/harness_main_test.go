package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"sheaf.dev/sheaf/internal/server/crdinstall"
	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

const gcPercent = 300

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
	// Recipes run the programs that a user has on the PATH.
	tools, _ := filepath.Abs(filepath.Join(RepoRoot, "bin", "tools")) // The build has used the working directory.
	path := []string{tools, filepath.Dir(shared.Kubectl), os.Getenv("PATH")}
	if err := os.Setenv("PATH", strings.Join(path, string(os.PathListSeparator))); err != nil {
		return err
	}
	m.Run()
	return nil
}

// build compiles a program of this module into binDir, with the race detector. The flags are
// those of "make test", so that the two share their compiled packages.
func build(ctx context.Context, pkg string) error {
	cmd := exec.CommandContext(ctx, "go", "build", "-race", "-gcflags=all=-d=checkptr=0", "-o", filepath.Join(binDir, filepath.Base(pkg)), pkg)
	cmd.Dir = RepoRoot
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", pkg, err, out)
	}
	return nil
}

// cluster is a whole control plane, in real time.
type cluster struct {
	*testcluster.Cluster
	admin *Cluster
}

func startCluster(ctx context.Context, nodes int) (_ *cluster, err error) {
	started, err := testcluster.Start(ctx, testcluster.Options{Version: os.Getenv("SHEAF_KUBE_VERSION"), Nodes: nodes, Progress: os.Stderr})
	if err != nil {
		return nil, err
	}
	started.Config.DisableCompression = true
	catalog, err := Prepare(ctx, started.Config)
	if err != nil {
		return nil, errors.Join(err, started.Stop())
	}
	c := &cluster{Cluster: started}
	c.admin = Connect(c, catalog, started.Kubeconfig, started.Config)
	return c, nil
}

// privateCluster is for a test that would disturb the others. It has no nodes and none of Sheaf's CRDs.
func privateCluster(t *testing.T) *cluster {
	t.Helper()
	c, err := startCluster(t.Context(), 0)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Stop()) })
	return c
}

// RequestsOf reads the server's audit log, and leaves out the requests about barriers.
func (c *cluster) RequestsOf(user string) ([]testcluster.Request, error) {
	all, err := c.Requests(user)
	return slices.DeleteFunc(all, func(r testcluster.Request) bool { return strings.HasPrefix(r.Name, barrierName) }), err
}

// Poll checks less often in a long wait, to leave the processor to what it is waiting for.
func (*cluster) Poll(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	start := time.Now()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		time.Sleep(min(time.Since(start)/5, 5*tick))
		check(c)
	}, patience, tick)
}

func (c *cluster) PollServer(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	c.Poll(t, check)
}

func (*cluster) Accompany(task func()) { task() }

func (*cluster) Serve(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	return server
}
