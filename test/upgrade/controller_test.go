//go:build upgrade

package upgrade

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	// lull is longer than the controller ever puts off a status write.
	lull = 3 * time.Second
	// logTail is how many lines of a controller's log a failed test shows.
	logTail = 30
)

var childAttributes *syscall.SysProcAttr

// controller is a run of "sheaf controller" that serves the whole cluster.
type controller struct {
	cluster        *cluster
	cmd            *exec.Cmd
	exited         chan struct{}
	metricsAddress string
	features       []string
}

// install applies the RBAC of a version, and starts its controller with every feature.
func (c *cluster) install(t *testing.T, v version) *controller {
	t.Helper()
	c.installRBAC(t, v)
	return c.start(t, v, v.features())
}

// start starts the controller of a version, and waits until that has installed its CRDs.
func (c *cluster) start(t *testing.T, v version, features []string) *controller {
	t.Helper()
	c.installed = v
	log, err := os.CreateTemp(c.Dir, "sheaf-*.log")
	require.NoError(t, err)
	defer log.Close()

	ctl := &controller{cluster: c, exited: make(chan struct{}), metricsAddress: testcluster.FreeAddress(), features: features}
	ctl.cmd = exec.CommandContext(t.Context(), v.binary, "controller", "--kubeconfig", c.sheafKubeconfig, "--leader-elect",
		"--metrics-bind-address", ctl.metricsAddress, "--health-probe-bind-address", "0")
	for _, feature := range ctl.features {
		ctl.cmd.Args = append(ctl.cmd.Args, "--enable-"+feature)
	}
	if slices.Contains(ctl.features, "surge") {
		ctl.cmd.Args = append(ctl.cmd.Args, "--webhook-url", "https://"+testcluster.FreeAddress())
	}
	ctl.cmd.Stdout, ctl.cmd.Stderr, ctl.cmd.SysProcAttr = log, log, childAttributes
	require.NoError(t, ctl.cmd.Start())
	go func() {
		_ = ctl.cmd.Wait() // ProcessState has the outcome.
		close(ctl.exited)
	}()
	t.Cleanup(func() {
		<-ctl.exited // The end of the test's context kills it.
		if t.Failed() {
			text, _ := os.ReadFile(log.Name())
			lines := strings.Split(string(text), "\n")
			t.Logf("The log of %s ends:\n%s", v.binary, strings.Join(lines[max(0, len(lines)-logTail):], "\n"))
		}
	})

	// Nothing listens until the CRDs are established.
	eventually(t, func(collect *assert.CollectT) {
		if ctl.running() {
			ctl.scrape(collect)
		}
	})
	require.True(t, ctl.running(), "the controller exited at its start")
	return ctl
}

func (c *controller) running() bool {
	select {
	case <-c.exited:
		return false
	default:
		return true
	}
}

// stop ends the controller as a rollout does.
func (c *controller) stop(t *testing.T) {
	t.Helper()
	require.NoError(t, c.cmd.Process.Signal(syscall.SIGTERM))
	eventually(t, func(collect *assert.CollectT) { assert.False(collect, c.running(), "whether the controller runs") })
	require.Zero(t, c.cmd.ProcessState.ExitCode(), "the exit code after SIGTERM")
}

// settle waits until the controller has reconciled every Bundle, NodeDrain and template,
// has nothing queued, and has sent no write for a lull. Without the first of
// these, a controller that had not begun would pass for one that changes nothing.
func (c *controller) settle(t *testing.T) {
	t.Helper()
	bundles := len(c.cluster.list(t, bundleKind))
	nodes := 0
	if slices.Contains(c.features, "drain") {
		for _, obj := range c.cluster.list(t, nodeDrainKind) {
			nodes += len(statusOf[v1.NodeDrainStatus](t, &obj).Nodes)
		}
	}
	templates := 0
	if slices.Contains(c.features, "templates") {
		templates = len(c.cluster.list(t, v1.BundleTemplateKind))
	}

	writes, quietSince := -1, time.Now()
	eventually(t, func(collect *assert.CollectT) {
		previous := quietSince
		quietSince = time.Now() // Each check that fails starts the lull again.
		page := c.scrape(collect)
		require.Equal(collect, bundles, page.sum("sheaf_bundles"), "Bundles reconciled")
		require.Equal(collect, nodes, page.sum("sheaf_drain_nodes"), "nodes of the NodeDrains reconciled")
		require.Equal(collect, templates, page["sheaf_template_stalled"].series, "templates reconciled")
		require.Zero(collect, page.sum("workqueue_depth"), "items queued")

		all := c.cluster.writes(collect)
		if len(all) == writes {
			quietSince = previous
		}
		writes = len(all)
		require.Greater(collect, time.Since(quietSince), lull, "the controller keeps writing: %v", all[max(0, writes-5):])
	})
}
