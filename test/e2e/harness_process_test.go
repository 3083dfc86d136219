package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sheaf.dev/sheaf/internal/testcluster"
)

// logTail is how many lines of a program's log a failed test shows.
const logTail = 60

var childAttributes *syscall.SysProcAttr

// process is a program under test. It is stopped when the test ends, which
// fails if it had a data race or a panic.
type process struct {
	w       *world
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
}

// spawn starts a program from binDir.
func (w *world) spawn(program string, args ...string) *process {
	w.T.Helper()
	out, err := os.CreateTemp(binDir, program+"-*.log")
	require.NoError(w.T, err)
	defer out.Close()

	p := &process{w: w, cmd: exec.CommandContext(w.Ctx, filepath.Join(binDir, program), args...), logPath: out.Name(), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = out, out, childAttributes
	p.cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0", fmt.Sprint("KUBE_CACHE_MUTATION_DETECTOR=", !w.large))
	require.NoError(w.T, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // ProcessState has the outcome.
		close(p.exited)
	}()

	w.T.Cleanup(func() {
		if !p.hasExited() {
			p.stop()
		}
		log := p.log()
		for _, sign := range []string{"WARNING: DATA RACE", "panic:", "Observed a panic", "fatal error:"} {
			if _, report, found := strings.Cut(log, sign); found {
				w.T.Errorf("%s logged %s%.6000s", program, sign, report)
			}
		}
		if w.T.Failed() {
			lines := strings.Split(log, "\n")
			w.T.Logf("The log of %s ends:\n%s", program, strings.Join(lines[max(0, len(lines)-logTail):], "\n"))
		}
	})
	return p
}

func (p *process) log() string {
	text, err := os.ReadFile(p.logPath)
	assert.NoError(p.w.T, err)
	return string(text)
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// wait returns the exit code, which is -1 if the program had to be killed.
func (p *process) wait() int {
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.kill()
	}
	return p.cmd.ProcessState.ExitCode()
}

// stop sends SIGTERM, and fails the test unless the program exits with 0.
func (p *process) stop() {
	p.w.T.Helper()
	assert.NoError(p.w.T, p.cmd.Process.Signal(syscall.SIGTERM))
	assert.Zero(p.w.T, p.wait(), "the exit code after SIGTERM")
}

// kill is a crash.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // It may have exited just now.
	<-p.exited
}

// controller is a run of "sheaf controller".
type controller struct {
	*process
	metricsAddress, probeAddress string
	// ended says that the test itself expects the process to be over.
	ended bool
}

// start runs a controller for the world's namespace, and waits until it is
// ready. Flags override the usual ones: "--namespace=" serves the whole cluster.
func (w *world) start(flags ...string) *controller {
	w.T.Helper()
	c := w.launch(flags...)
	c.awaitReady()
	return c
}

// launch is start without the wait.
func (w *world) launch(flags ...string) *controller {
	w.T.Helper()
	c := &controller{metricsAddress: testcluster.FreeAddress(), probeAddress: testcluster.FreeAddress()}
	c.process = w.spawn("sheaf", slices.Concat([]string{
		"controller", "--kubeconfig", w.ControllerKubeconfig, "--namespace", w.NS, "--log-level", "debug",
		"--metrics-bind-address", c.metricsAddress, "--health-probe-bind-address", c.probeAddress,
	}, flags)...)
	*w.controllers = append(*w.controllers, c)
	w.T.Cleanup(func() {
		if c.hasExited() && !c.ended {
			w.T.Errorf("The controller ended by itself: %s", c.cmd.ProcessState)
		}
		if w.T.Failed() && !c.ended {
			w.LogBundles()
		}
	})
	return c
}

func (c *controller) stop() { c.w.T.Helper(); c.ended = true; c.process.stop() }

func (c *controller) kill() { c.ended = true; c.process.kill() }

func (c *controller) wait() int { c.ended = true; return c.process.wait() }

func (c *controller) awaitReady() {
	c.w.T.Helper()
	c.w.Eventually(func(t *assert.CollectT) {
		if !c.hasExited() {
			c.fetch(t, c.probeAddress, "/readyz")
		}
	})
	require.False(c.w.T, c.hasExited(), "the controller exited at its start")
}

// fetch returns a page that must answer 200.
func (c *controller) fetch(t require.TestingT, address, path string) string {
	req, err := http.NewRequestWithContext(c.w.Ctx, http.MethodGet, "http://"+address+path, nil)
	require.NoError(t, err)
	req.Close = true // An idle connection would be a goroutine in the controller.
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, resp.StatusCode, "%s: %s", path, body)
	return string(body)
}

// gauge sums the series of a gauge that have the labels.
func gauge(t require.TestingT, page, name string, labels map[string]string) int {
	// The server's page is megabytes long.
	var lines strings.Builder
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, name) {
			lines.WriteString(line)
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(lines.String()))
	require.NoError(t, err)
	require.Contains(t, families, name)

	sum := 0
	for _, series := range families[name].GetMetric() {
		matched := 0
		for _, l := range series.GetLabel() {
			if want, ok := labels[l.GetName()]; ok && want == l.GetValue() {
				matched++
			}
		}
		if matched == len(labels) {
			sum += int(series.GetUntyped().GetValue())
		}
	}
	return sum
}
