package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// controller is a run of the binary. Only its addresses differ from the defaults, to stay on loopback.
type controller struct {
	cmd     *exec.Cmd
	metrics string
}

// startController returns once the workers have started.
func (r *rig) startController(ctx context.Context, flags ...string) error {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	c := &controller{metrics: l.Addr().String()}
	out, err := os.Create(filepath.Join(r.Dir, "sheaf.log"))
	err = errors.Join(err, l.Close())
	if err != nil {
		return err
	}
	defer out.Close()
	c.cmd = exec.CommandContext(context.WithoutCancel(ctx), r.binary, "controller", "--kubeconfig", r.kubeconfig, "--metrics-bind-address", c.metrics, "--health-probe-bind-address", "0")
	c.cmd.Args, c.cmd.Stderr = slices.Concat(c.cmd.Args, flags, strings.Fields(r.flags)), out
	if err := c.cmd.Start(); err != nil {
		return err
	}
	r.controller = c
	return r.Await(ctx, "the controller", func(context.Context) error {
		log, err := os.ReadFile(out.Name())
		if err == nil && !strings.Contains(string(log), "Starting workers") {
			err = fmt.Errorf("its log so far: %.2000s", log)
		}
		return err
	})
}

func (r *rig) stopController() error {
	c := r.controller
	r.controller = nil
	if c == nil {
		return nil
	}
	return errors.Join(c.cmd.Process.Signal(syscall.SIGTERM), c.cmd.Wait())
}

// notePeakMemory notes the controller's most resident memory so far, in MB.
func (r *rig) notePeakMemory(measure string) error {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.controller.cmd.Process.Pid))
	if err != nil {
		return err
	}
	kB, err := numberAfter(string(status), "VmHWM:")
	r.add(measure, kB*1024/1e6)
	return err
}

// cpuSeconds is the processor time that the controller has used.
func (c *controller) cpuSeconds() (float64, error) {
	const userField, ticksPerSecond = 13, 100
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", c.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	var user, system float64
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[userField:], " "), &user, &system)
	return (user + system) / ticksPerSecond, err
}

// passes is how many reconciles have ended well, once every kind of the workload has been listed.
func (c *controller) passes(ctx context.Context) (float64, error) {
	page, err := c.scrapeListed(ctx, "ConfigMap", "Secret", "ServiceAccount", "Widget."+group)
	if err != nil {
		return 0, err
	}
	return numberAfter(page, `controller_runtime_reconcile_total{controller="bundle",result="success"}`)
}

// checkIdle fails unless the kinds have been listed, and no Bundle is queued or in a pass.
func (c *controller) checkIdle(ctx context.Context, kinds ...string) error {
	page, err := c.scrapeListed(ctx, kinds...)
	for line := range strings.Lines(page) {
		counts := strings.HasPrefix(line, `workqueue_depth{controller="bundle"`) || strings.HasPrefix(line, `controller_runtime_active_workers{controller="bundle"`)
		if counts && !strings.HasSuffix(line, " 0\n") {
			return errors.New(line)
		}
	}
	return err
}

// scrapeListed fails until each of the kinds has been listed.
func (c *controller) scrapeListed(ctx context.Context, kinds ...string) (string, error) {
	page, err := c.scrape(ctx)
	for _, kind := range kinds {
		if err == nil {
			_, err = numberAfter(page, fmt.Sprintf(`sheaf_informers{kind=%q,state="synced"}`, kind))
		}
	}
	return page, err
}

// hasReportedOn reports whether so many Bundles have had a pass.
func (c *controller) hasReportedOn(ctx context.Context, bundles int) bool {
	page, _ := c.scrape(ctx) // Without a page the count is zero.
	for _, state := range []string{"ready", "reconciling", "stalled"} {
		count, _ := numberAfter(page, fmt.Sprintf(`sheaf_bundles{state=%q}`, state))
		bundles -= int(count)
	}
	return bundles <= 0
}

func (c *controller) scrape(ctx context.Context) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.metrics+"/metrics", nil)
	if err != nil {
		return "", err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	return string(page), err
}

func numberAfter(text, key string) (float64, error) {
	_, rest, found := strings.Cut(text, key)
	if !found {
		return 0, fmt.Errorf("there is no %s", key)
	}
	return strconv.ParseFloat(strings.Fields(rest)[0], 64)
}
