package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"

	"sheaf.dev/sheaf/internal/testcluster"
)

// patience is how long one expectation may take to come true.
const patience = time.Minute

// terminal plays one step. It shows commands with their output, and checks
// expectations silently. After the first failure, kept in err, it does nothing.
type terminal struct {
	ctx     context.Context
	cluster *testcluster.Cluster
	err     error
}

// background starts a program for the rest of the demo. It runs as a user named
// after it, so that the audit log tells its requests apart.
func (t *terminal) background(program string, args ...string) {
	if t.err != nil {
		return
	}
	name := filepath.Base(program)
	var kubeconfig string
	kubeconfig, _, t.err = t.cluster.User(name, user.SystemPrivilegedGroup)
	if t.err != nil {
		return
	}
	fmt.Printf("\n$ %s &\n", commandLine(program, args))
	t.err = t.cluster.Run(name, program, slices.Concat(args, []string{"--kubeconfig", kubeconfig})...)
}

// kubectl shows a command and its output.
func (t *terminal) kubectl(args ...string) {
	if t.err != nil {
		return
	}
	fmt.Printf("\n$ %s\n", commandLine("kubectl", args))
	var out string
	out, t.err = t.output(t.ctx, args...)
	if t.err == nil {
		fmt.Println(out)
	}
}

// sheaf shows a command and its output, and checks its exit code.
func (t *terminal) sheaf(code int, args ...string) {
	if t.err != nil {
		return
	}
	fmt.Printf("\n$ %s\n", commandLine("bin/sheaf", args))
	ctx, cancel := context.WithTimeout(t.ctx, patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bin/sheaf", args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+t.cluster.Kubeconfig)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != code {
		t.err = errors.Join(fmt.Errorf("sheaf %s: want exit code %d, got %s", args[0], code, cmd.ProcessState), err)
	}
}

// ok says what the step's expectations have shown.
func (t *terminal) ok(finding string) {
	if t.err == nil {
		fmt.Printf("\nok: %s\n", finding)
	}
}

// expect waits until a JSONPath template on the object gives the wanted text.
func (t *terminal) expect(object, template, want string) {
	t.expectOutput(want, "get", object, "-o", "jsonpath="+template)
}

func (t *terminal) expectAbsent(object string) {
	t.expectOutput("", "get", object, "--ignore-not-found", "-o", "name")
}

func (t *terminal) expectOutput(want string, args ...string) {
	t.await(commandLine("kubectl", args), func(ctx context.Context) error {
		got, err := t.output(ctx, args...)
		if err == nil && got != want {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return err
	})
}

// expectWatch checks whether the controller has ever watched the resource.
func (t *terminal) expectWatch(resource string, want bool) {
	t.await("the audit log", func(context.Context) error {
		requests, err := t.cluster.Requests("sheaf")
		if err != nil {
			return err
		}
		got := slices.ContainsFunc(requests, func(r testcluster.Request) bool {
			return r.Verb == "watch" && r.Resource == resource
		})
		if got != want {
			return fmt.Errorf("a watch on %s: got %t, want %t", resource, got, want)
		}
		return nil
	})
}

func (t *terminal) await(what string, check func(context.Context) error) {
	if t.err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(t.ctx, patience)
	defer cancel()
	t.err = t.cluster.Await(ctx, what, check)
}

func (t *terminal) output(ctx context.Context, args ...string) (string, error) {
	global := []string{"--kubeconfig", t.cluster.Kubeconfig, "--cache-dir", filepath.Join(t.cluster.Dir, "kubectl")}
	cmd := exec.CommandContext(ctx, t.cluster.Kubectl, slices.Concat(global, args)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("kubectl: %w: %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(out)), nil
}

// commandLine writes a command so that it can be pasted into a shell.
func commandLine(program string, args []string) string {
	words := []string{program}
	for _, arg := range args {
		if strings.ContainsAny(arg, ` "{}[]*?\`) {
			arg = "'" + arg + "'"
		}
		words = append(words, arg)
	}
	return strings.Join(words, " ")
}
