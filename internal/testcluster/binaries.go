package testcluster

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	utilversion "k8s.io/apimachinery/pkg/util/version"
)

const (
	binariesVariable = "SHEAF_KUBE_BIN"
	condaDefault     = "1.34.3"
)

var controlPlanePrograms = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"}

// Binaries says where a cluster's programs are.
type Binaries struct {
	// Dir holds etcd, kube-apiserver, kube-controller-manager, kube-scheduler and kubectl.
	Dir string
	// Kwok is the path of kwok.
	Kwok string
}

func (b Binaries) path(program string) string { return filepath.Join(b.Dir, program) }

// Fetch finds the programs for o.Version, from the first of these that has it:
//
//   - the folder that $SHEAF_KUBE_BIN names;
//   - conda-forge, if micromamba, mamba or conda is on the PATH;
//   - a build of the module in hack/tools/kubernetes.
//
// Kwok is built from hack/tools/kwok unless that folder has it. Downloads and
// builds are kept in $SHEAF_CACHE, by default "sheaf" in the user's cache
// folder. Start calls Fetch; call it earlier to keep a cold build out of a
// test's time limit.
func Fetch(ctx context.Context, o Options) (Binaries, error) {
	cache, err := openCache(cmp.Or(o.Progress, io.Discard))
	if err != nil {
		return Binaries{}, err
	}
	var bin Binaries
	bin.Dir, err = controlPlane(ctx, cache, strings.TrimPrefix(o.Version, "v"))
	if err != nil {
		return Binaries{}, err
	}
	bin.Kwok, err = kwok(ctx, cache)
	if err != nil {
		return Binaries{}, err
	}
	return bin, nil
}

func controlPlane(ctx context.Context, cache cache, wanted string) (string, error) {
	if dir := os.Getenv(binariesVariable); dir != "" {
		has, err := versionIn(ctx, dir)
		if err != nil {
			return "", fmt.Errorf("$%s: %w", binariesVariable, err)
		}
		if satisfies(has, wanted) {
			return filepath.Abs(dir)
		}
	}
	pinned, err := kubernetesTool.version(ctx)
	if err != nil {
		return "", err
	}
	if wanted != "" && satisfies(pinned, wanted) {
		return buildControlPlane(ctx, cache, pinned)
	}
	dir, err := installFromConda(ctx, cache, cmp.Or(wanted, condaDefault))
	if err == nil || wanted != "" || ctx.Err() != nil {
		return dir, err
	}
	if !cache.has(builtEntry(pinned)) {
		cache.say("%v", err)
	}
	return buildControlPlane(ctx, cache, pinned)
}

// satisfies reports whether a full version is the wanted one, which may leave
// out the patch number, or be empty.
func satisfies(full, wanted string) bool {
	return wanted == "" || strings.HasPrefix(full+".", wanted+".")
}

// versionIn checks that a folder holds a control plane, and returns its version.
func versionIn(ctx context.Context, dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	for _, program := range controlPlanePrograms {
		if _, err := exec.LookPath(filepath.Join(dir, program)); err != nil {
			return "", err
		}
	}
	v, err := programVersion(ctx, filepath.Join(dir, "kube-apiserver"))
	if err != nil {
		return "", err
	}
	return v.String(), nil
}

var versionNumber = regexp.MustCompile(`\d+\.\d+\.\d+`)

func programVersion(ctx context.Context, program string) (*utilversion.Version, error) {
	out, err := output(ctx, program, "--version")
	if err != nil {
		return nil, err
	}
	return utilversion.ParseGeneric(versionNumber.FindString(out))
}

func installFromConda(ctx context.Context, cache cache, version string) (string, error) {
	prefix, err := cache.get("conda-kubernetes-"+version, func(prefix string) error {
		for _, conda := range []string{"micromamba", "mamba", "conda"} {
			if _, err := exec.LookPath(conda); err != nil {
				continue
			}
			cache.say("Installing Kubernetes %s from conda-forge with %s. This takes under a minute, once.", version, conda)
			_, err := output(ctx, conda, "create", "--yes", "--quiet", "--prefix", prefix,
				"--override-channels", "--channel", "conda-forge",
				"etcd", "kubernetes-server="+version, "kubernetes-client="+version)
			return err
		}
		return fmt.Errorf("no micromamba, mamba or conda is on the PATH to install Kubernetes %s, and $%s does not name a folder with it", version, binariesVariable)
	})
	if err != nil {
		return "", err
	}
	return filepath.Join(prefix, "bin"), nil
}

func builtEntry(version string) string { return "kubernetes-" + version }

func buildControlPlane(ctx context.Context, cache cache, version string) (string, error) {
	return cache.get(builtEntry(version), func(dir string) error {
		cache.say("Building Kubernetes %s and etcd from Go modules. This takes about 10 minutes on two cores, once.", version)
		// Unstamped, the programs call themselves v0.0.0.
		major, rest, _ := strings.Cut(version, ".")
		minor, _, _ := strings.Cut(rest, ".")
		ldflags := fmt.Sprintf("-s -w -X %[1]s.gitVersion=v%[2]s -X %[1]s.gitMajor=%[3]s -X %[1]s.gitMinor=%[4]s",
			"k8s.io/component-base/version", version, major, minor)
		if err := kubernetesTool.build(ctx, dir, ldflags); err != nil {
			return err
		}
		// Go names etcd after its package.
		return os.Rename(filepath.Join(dir, "server"), filepath.Join(dir, "etcd"))
	})
}

func kwok(ctx context.Context, cache cache) (string, error) {
	if dir := os.Getenv(binariesVariable); dir != "" {
		path, err := filepath.Abs(filepath.Join(dir, "kwok"))
		if err != nil {
			return "", err
		}
		if _, err := exec.LookPath(path); err == nil {
			return path, nil
		}
	}
	version, err := kwokTool.version(ctx)
	if err != nil {
		return "", err
	}
	dir, err := cache.get("kwok-"+version, func(dir string) error {
		cache.say("Building kwok %s from Go modules. This takes about 2 minutes on two cores, once.", version)
		return kwokTool.build(ctx, dir, "-s -w")
	})
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "kwok"), nil
}
