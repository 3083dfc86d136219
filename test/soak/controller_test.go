package soak

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var childAttributes *syscall.SysProcAttr

// build leaves out the race detector, under which a start takes several times as long.
func build(t *testing.T) string {
	program := filepath.Join(t.TempDir(), "sheaf")
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "sheaf.dev/sheaf/cmd/sheaf").CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program
}

// controller runs "sheaf controller", one life at a time.
type controller struct {
	t                   *testing.T
	program, kubeconfig string
	log                 *os.File
	life                *life
}

type life struct {
	cmd    *exec.Cmd
	exited chan struct{}
	killed atomic.Bool
}

func newController(t *testing.T, program, kubeconfig string) *controller {
	log, err := os.Create(filepath.Join(t.TempDir(), "sheaf.log"))
	require.NoError(t, err)
	c := &controller{t: t, program: program, kubeconfig: kubeconfig, log: log}
	t.Cleanup(func() {
		if c.life != nil {
			c.stop()
		}
		require.NoError(t, log.Close())
		text, err := os.ReadFile(log.Name())
		require.NoError(t, err)
		if _, report, found := strings.Cut(string(text), "Observed a panic"); found {
			t.Errorf("The controller recovered from a panic: %.6000s", report)
		}
		if t.Failed() {
			t.Logf("The controller's log ends:\n%s", text[max(0, len(text)-8000):])
		}
	})
	return c
}

func (c *controller) start() {
	l := &life{exited: make(chan struct{})}
	l.cmd = exec.CommandContext(c.t.Context(), c.program, "controller", "--kubeconfig", c.kubeconfig,
		"--leader-elect=false", "--metrics-bind-address=0", "--health-probe-bind-address=0")
	l.cmd.Stdout, l.cmd.Stderr, l.cmd.SysProcAttr = c.log, c.log, childAttributes
	require.NoError(c.t, l.cmd.Start())
	go func() {
		_ = l.cmd.Wait() // ProcessState has the outcome.
		close(l.exited)
	}()
	c.life = l
}

// killer returns what kills the present life, from any goroutine.
func (c *controller) killer() func() {
	l := c.life
	return func() {
		l.killed.Store(true)
		_ = l.cmd.Process.Kill() // It may have exited already.
		<-l.exited
	}
}

func (c *controller) stop() { c.killer()() }

// endsWithin fails the test if the controller ends without being killed.
func (c *controller) endsWithin(d time.Duration) bool {
	select {
	case <-c.life.exited:
		require.True(c.t, c.life.killed.Load(), "the controller ended by itself: %s", c.life.cmd.ProcessState)
		return true
	case <-time.After(d):
		return false
	}
}
