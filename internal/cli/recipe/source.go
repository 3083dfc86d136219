package recipe

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"sheaf.dev/sheaf/internal/cli/manifest"
	"sheaf.dev/sheaf/internal/cli/pack"
)

// run runs one of the user's programs, with no shell.
func run(ctx context.Context, env []string, input []byte, program string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stdin, cmd.Stderr = append(os.Environ(), env...), bytes.NewReader(input), &stderr
	out, err := cmd.Output()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return nil, fmt.Errorf("the Recipe needs the program %s, which is not on the PATH", program)
	case err != nil:
		return nil, fmt.Errorf("%s %s has failed (%w):\n%s", program, args[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}

// pullReport is what Helm prints before the manifests of a chart from a registry.
var pullReport = regexp.MustCompile(`\A(?:(?:Pulled|Digest): .*\n)+`)

func parse(name string, text []byte, err error) ([]manifest.Document, error) {
	if err != nil {
		return nil, err
	}
	docs, errs := manifest.Parse(name, bytes.NewReader(pullReport.ReplaceAll(text, nil)))
	return docs, errors.Join(errs...)
}

// path returns a path that no program takes for a flag or a URL.
func (r *Recipe) path(written string) string {
	path, _ := filepath.Abs(r.doc.Beside(written)) // Without a working directory, the program names what is missing.
	return path
}

// readPlain reads the source of a Recipe that has no chart.
func (r *Recipe) readPlain(ctx context.Context) ([]manifest.Document, error) {
	if r.Spec.Kustomize != "" {
		out, err := run(ctx, nil, nil, "kubectl", "kustomize", r.path(r.Spec.Kustomize))
		return parse("kubectl kustomize", out, err)
	}
	var paths []string
	for _, path := range r.Spec.Manifests {
		paths = append(paths, r.path(path))
	}
	docs, errs := manifest.Read(paths, nil)
	return docs, errors.Join(errs...)
}

// chart runs Helm for a Recipe. Its server is nil if there is no cluster.
type chart struct {
	*Recipe
	server *Server
}

func (c chart) helm(ctx context.Context, input []byte, args ...string) ([]byte, error) {
	var env []string
	if c.server != nil {
		env = c.server.HelmEnv
	}
	return run(ctx, env, input, "helm", args...)
}

// flags returns the flags that find the chart.
func (h Helm) flags() (flags []string) {
	if h.Repo != "" {
		flags = append(flags, "--repo="+h.Repo)
	}
	if h.Version != "" {
		flags = append(flags, "--version="+h.Version)
	}
	return flags
}

// valuesFlag names a file. Helm reads the flag as a line of CSV.
func valuesFlag(path string) string {
	if strings.ContainsAny(path, `,"`) {
		path = `"` + strings.ReplaceAll(path, `"`, `""`) + `"`
	}
	return "--values=" + path
}

// location is a path if the chart is one, and otherwise its name in a repository.
func (c chart) location() string {
	h := c.Spec.Helm
	if _, err := os.Stat(c.path(h.Chart)); h.Repo == "" && (err == nil || strings.HasPrefix(h.Chart, ".")) {
		return c.path(h.Chart)
	}
	return h.Chart
}

// describe returns the chart's name and version.
func (c chart) describe(ctx context.Context) (string, error) {
	out, err := c.helm(ctx, nil, slices.Concat([]string{"show", "chart"}, c.Spec.Helm.flags(), []string{"--", c.location()})...)
	if err != nil {
		return "", err
	}
	var about struct{ Name, Version string }
	err = yaml.Unmarshal(out, &about)
	return about.Name + " " + about.Version, err
}

// render returns what Helm would apply. Helm reads the cluster only if lookups is true.
func (c chart) render(ctx context.Context, occasion pack.Occasion, lookups bool) ([]manifest.Document, error) {
	h := c.Spec.Helm
	args := append([]string{"template", "--include-crds", "--namespace=" + c.Namespace}, h.flags()...)
	if occasion == pack.Upgrade {
		args = append(args, "--is-upgrade")
	}
	if lookups {
		args = append(args, "--dry-run=server", "--take-ownership", "--disable-openapi-validation")
	}
	// Helm 3 does not ask the server for these, even in a dry run on it.
	if c.server != nil {
		args = append(args, "--kube-version="+c.server.Version)
		for _, api := range c.server.APIs {
			args = append(args, "--api-versions="+api)
		}
	}
	for _, file := range h.ValuesFiles {
		args = append(args, valuesFlag(c.path(file)))
	}
	values, _ := json.Marshal(h.Values) // They were decoded from JSON.
	if len(h.Values) > 0 {
		args = append(args, valuesFlag("-"))
	}
	out, err := c.helm(ctx, values, append(args, "--", h.Release, c.location())...)
	return parse("helm template", out, err)
}

// renderTwice renders the chart twice, to find the values that change each time. It waits for the next
// second in between, so that timestamps differ too. With no cluster, it renders only once.
func (c chart) renderTwice(ctx context.Context, occasion pack.Occasion) (first, second []manifest.Document, err error) {
	lookups := c.server != nil
	first, err = c.render(ctx, occasion, lookups)
	// Helm's dry run fails on an object whose CRD the chart has yet to install. A new release has nothing of its own to look up.
	if err != nil && lookups && strings.Contains(err.Error(), "ensure CRDs are installed first") {
		if occasion == pack.Upgrade {
			return nil, nil, fmt.Errorf("%w\nif the chart brings that CRD, apply it first: helm show crds CHART | kubectl apply --server-side -f -", err)
		}
		lookups = false
		first, err = c.render(ctx, occasion, lookups)
	}
	if err != nil || c.server == nil {
		return first, nil, err
	}
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
	second, err = c.render(ctx, occasion, lookups)
	return first, second, err
}

// record returns the status of Helm's record of the release, or "" if there is none.
func (c chart) record(ctx context.Context) (string, error) {
	out, err := c.helm(ctx, nil, "list", "--namespace="+c.Namespace, "--deployed", "--failed", "--pending", "--output=json", "--filter=^"+regexp.QuoteMeta(c.Spec.Helm.Release)+"$")
	if err != nil {
		return "", err
	}
	var releases []struct{ Status string }
	if err := json.Unmarshal(out, &releases); err != nil || len(releases) == 0 {
		return "", err
	}
	return releases[0].Status, nil
}

// deployed returns the objects and hooks of the release, if Helm records it as deployed. A release in another state cannot be adopted.
func (c chart) deployed(ctx context.Context, adopted bool) (docs []manifest.Document, _ error) {
	release, namespace := c.Spec.Helm.Release, "--namespace="+c.Namespace
	switch status, err := c.record(ctx); {
	case err != nil, status == "", status != "deployed" && adopted:
		return nil, err
	case status != "deployed":
		return nil, fmt.Errorf("the Helm release %s is %s, so it is not known which of its hooks have run; upgrade it or roll it back with Helm first", release, status)
	}
	for _, part := range []string{"manifest", "hooks"} {
		out, err := c.helm(ctx, nil, "get", part, namespace, "--", release)
		read, err := parse("helm get "+part, out, err)
		if err != nil {
			return nil, err
		}
		docs = append(docs, read...)
	}
	return docs, nil
}
