package soak

import (
	"io"
	"math"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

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

// replica runs "sheaf controller", one life at a time.
type replica struct {
	t                *testing.T
	program, webhook string
	route            *route
	log              *os.File
	life             atomic.Pointer[life]
	// shard is the selector of its next life. Without one, the replicas elect a leader.
	shard string
}

type life struct {
	cmd            *exec.Cmd
	exited         chan struct{}
	killed, frozen atomic.Bool
	// logStart is where its lines begin in the log.
	logStart int64
}

func newReplica(t *testing.T, program string, p *proxy) *replica {
	log, err := os.Create(filepath.Join(t.TempDir(), "sheaf.log"))
	require.NoError(t, err)
	free, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	r := &replica{t: t, program: program, webhook: "https://" + free.Addr().String(), log: log}
	r.route = p.route(t, r)
	t.Cleanup(func() {
		r.kill()
		require.NoError(t, log.Close())
		text := r.logFrom(0)
		if _, report, found := strings.Cut(text, "Observed a panic"); found {
			t.Errorf("The controller recovered from a panic: %.6000s", report)
		}
		if t.Failed() {
			t.Logf("A replica's log ends:\n%s", text[max(0, len(text)-8000):])
		}
	})
	return r
}

func (r *replica) logFrom(offset int64) string {
	file, err := os.Open(r.log.Name())
	require.NoError(r.t, err)
	defer file.Close()
	text, err := io.ReadAll(io.NewSectionReader(file, offset, math.MaxInt32))
	require.NoError(r.t, err)
	return string(text)
}

func (r *replica) start() {
	info, err := r.log.Stat()
	require.NoError(r.t, err)
	l := &life{exited: make(chan struct{}), logStart: info.Size()}
	l.cmd = exec.CommandContext(r.t.Context(), r.program, "controller", "--kubeconfig", r.route.kubeconfig,
		"--enable-surge", "--webhook-url", r.webhook, "--metrics-bind-address=0", "--health-probe-bind-address=0")
	if r.shard == "" {
		l.cmd.Args = append(l.cmd.Args, "--leader-elect", "--enable-templates")
	} else {
		l.cmd.Args = append(l.cmd.Args, "--bundle-selector", r.shard)
	}
	l.cmd.Stdout, l.cmd.Stderr, l.cmd.SysProcAttr = r.log, r.log, childAttributes
	require.NoError(r.t, l.cmd.Start())
	go func() {
		_ = l.cmd.Wait() // ProcessState has the outcome.
		close(l.exited)
	}()
	r.life.Store(l)
}

// kill may be called from any goroutine.
func (r *replica) kill() {
	if l := r.life.Load(); l != nil {
		l.killed.Store(true)
		_ = l.cmd.Process.Kill() // It may have exited already.
		<-l.exited
	}
}

// freeze may be called from any goroutine.
func (r *replica) freeze() {
	l := r.life.Load()
	_ = l.cmd.Process.Signal(syscall.SIGSTOP) // It may have exited already.
	l.frozen.Store(true)
}

func (r *replica) hasLed() bool {
	l := r.life.Load()
	return l != nil && strings.Contains(strings.ToLower(r.logFrom(l.logStart)), "acquired lease")
}

var rightExit = regexp.MustCompile(`leader election lost|the Lease has not been renewed|resource versions have gone backwards|error: registering the webhook: .*(EOF|connection)`)

// down fails the test if the replica has ended for another reason than a kill, the loss of its Lease, a restore, or a connection that was cut as it started.
func (r *replica) down() bool {
	l := r.life.Load()
	if l == nil {
		return true
	}
	select {
	case <-l.exited:
		require.True(r.t, l.killed.Load() || rightExit.MatchString(r.logFrom(l.logStart)), "the controller ended by itself: %s", l.cmd.ProcessState)
		return true
	default:
		return false
	}
}
