package testcluster

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// tool is a module under hack/tools, and the module that it pins.
type tool struct{ folder, pins string }

var (
	kubernetesTool = tool{folder: "kubernetes", pins: "k8s.io/kubernetes"}
	kwokTool       = tool{folder: "kwok", pins: "sigs.k8s.io/kwok"}
)

// version returns the pinned version, without its "v". It downloads nothing.
func (t tool) version(ctx context.Context) (string, error) {
	var mod struct {
		Require []struct{ Path, Version string }
	}
	if err := t.query(ctx, &mod, "mod", "edit", "-json"); err != nil {
		return "", err
	}
	for _, r := range mod.Require {
		if r.Path == t.pins {
			return strings.TrimPrefix(r.Version, "v"), nil
		}
	}
	return "", fmt.Errorf("hack/tools/%s does not require %s", t.folder, t.pins)
}

// source returns the pinned module's folder in the module cache.
func (t tool) source(ctx context.Context) (string, error) {
	var mod struct{ Dir string }
	err := t.query(ctx, &mod, "mod", "download", "-json", t.pins)
	return mod.Dir, err
}

// build writes the module's tools into dir.
func (t tool) build(ctx context.Context, dir, ldflags string) error {
	_, err := t.goCommand(ctx, "build", "-buildvcs=false", "-ldflags", ldflags, "-o", dir+string(filepath.Separator), "tool")
	return err
}

func (t tool) query(ctx context.Context, into any, args ...string) error {
	out, err := t.goCommand(ctx, args...)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(out), into)
}

func (t tool) goCommand(ctx context.Context, args ...string) (string, error) {
	gomod, err := output(ctx, "go", "env", "GOMOD")
	if err != nil {
		return "", err
	}
	dir := filepath.Join(filepath.Dir(gomod), "hack", "tools", t.folder)
	return output(ctx, "go", append([]string{"-C", dir}, args...)...)
}

// output runs a program to its end. An error includes all that it printed.
func output(ctx context.Context, program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
