package testcluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

var (
	errStopped   = errors.New("the cluster has stopped")
	errPortTaken = errors.New("its port was taken")
)

// processGroup runs programs that cannot outlive this process.
//
// They join the process group of a shell that reads from a pipe, and kills its
// own group when the pipe closes. The kernel closes the pipe however this
// process ends, so a panic or SIGKILL cleans up as well as stop does. Envtest's
// servers would stay behind, which is why it is not used here.
type processGroup struct {
	dir      string
	leader   int
	lifeline io.Closer
	running  sync.WaitGroup

	// alive ends with the first exit of a program, or with stop.
	alive context.Context
	end   context.CancelCauseFunc

	// mu keeps a program from joining the group while it is being killed.
	mu       sync.Mutex
	children map[string]*child
}

// child is one run of a program.
type child struct {
	cmd    *exec.Cmd
	exited chan struct{}
	// killed says that its exit is no failure.
	killed atomic.Bool
}

func newProcessGroup(dir string) (*processGroup, error) {
	leader := exec.Command("/bin/sh", "-c", "read -r line; kill -s KILL 0")
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := leader.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := leader.Start(); err != nil {
		return nil, err
	}
	g := &processGroup{dir: dir, leader: leader.Process.Pid, lifeline: lifeline, children: map[string]*child{}}
	g.alive, g.end = context.WithCancelCause(context.Background())
	g.running.Go(func() { _ = leader.Wait() }) // It always dies by its own signal.
	return g, nil
}

func (g *processGroup) run(name, program string, args ...string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := context.Cause(g.alive); err != nil {
		return fmt.Errorf("starting %s: %w", name, err)
	}
	log, err := os.Create(filepath.Join(g.dir, name+".log"))
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	// Without this, kwok would also load the user's own stages.
	cmd.Env = append(os.Environ(), "KWOK_WORKDIR="+g.dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.leader}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting %s: %w", name, err)
	}
	c := &child{cmd: cmd, exited: make(chan struct{})}
	g.children[name] = c
	g.running.Go(func() {
		defer close(c.exited)
		_ = cmd.Wait() // ProcessState says how it ended.
		if !c.killed.Load() {
			g.end(exitError(name, cmd.ProcessState, log.Name()))
		}
	})
	return nil
}

// kill ends one program and leaves the group alive.
func (g *processGroup) kill(name string) { g.signal(name, syscall.SIGKILL) }

// terminate is kill that lets the program write its files.
func (g *processGroup) terminate(name string) { g.signal(name, syscall.SIGTERM) }

func (g *processGroup) signal(name string, signal syscall.Signal) {
	g.mu.Lock()
	c := g.children[name]
	g.mu.Unlock()
	c.killed.Store(true)
	_ = c.cmd.Process.Signal(signal) // It may have exited already.
	<-c.exited
}

// stop kills the programs outright, since nothing that they hold is kept.
func (g *processGroup) stop() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.end(errStopped)
	_ = g.lifeline.Close() // Fails only if it is closed already.
	g.running.Wait()
}

func exitError(name string, state *os.ProcessState, logPath string) error {
	log, err := os.ReadFile(logPath)
	if err != nil {
		return fmt.Errorf("%s ended (%s): %w", name, state, err)
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	tail := strings.Join(lines[max(0, len(lines)-20):], "\n")
	if strings.Contains(tail, "address already in use") {
		return fmt.Errorf("%s ended: %w:\n%s", name, errPortTaken, tail)
	}
	return fmt.Errorf("%s ended (%s):\n%s", name, state, tail)
}
