// Image builds a Go command for each platform, and writes an OCI archive whose
// images hold that one static file and run it as a user other than root. It
// needs no container engine and no base image. The same source, toolchain and
// flags give the same digest.
//
//	image -name sheaf:0.1.0 -o dist/sheaf.tar ./cmd/sheaf
package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"github.com/distribution/reference"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// user is numeric, or a kubelet could not check runAsNonRoot.
const user = "65532:65532"

type options struct{ command, name, platforms, ldflags, archive string }

func main() {
	var o options
	flag.StringVar(&o.name, "name", "", "the image's name and tag")
	flag.StringVar(&o.platforms, "platforms", "linux/amd64,linux/arm64", "platforms, with commas between")
	flag.StringVar(&o.ldflags, "ldflags", "", "flags for the linker")
	flag.StringVar(&o.archive, "o", "image.tar", "the archive to write")
	flag.Parse()
	o.command = flag.Arg(0)
	if flag.NArg() != 1 {
		fmt.Fprintln(os.Stderr, "usage: image -name NAME:TAG [flags] PACKAGE")
		os.Exit(2)
	}
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	name, err := reference.ParseNormalizedNamed(o.name)
	if err != nil {
		return fmt.Errorf("-name %q: %w", o.name, err)
	}
	tagged, ok := name.(reference.Tagged)
	if !ok {
		return fmt.Errorf("-name %q has no tag", o.name)
	}
	scratch, err := os.MkdirTemp("", "sheaf-image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	var index v1.ImageIndex = empty.Index
	for text := range strings.SplitSeq(o.platforms, ",") {
		arch, ok := strings.CutPrefix(text, "linux/")
		if !ok || arch == "" {
			return fmt.Errorf("-platforms: %q is not linux/ARCH", text)
		}
		platform := v1.Platform{OS: "linux", Architecture: arch}
		program, err := compile(o, platform, filepath.Join(scratch, arch))
		if err != nil {
			return fmt.Errorf("building for %s: %w", text, err)
		}
		image, err := imageOf(path.Base(o.command), program, platform)
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	}

	folder, err := layout.Write(filepath.Join(scratch, "layout"), empty.Index)
	if err != nil {
		return err
	}
	// A kubelet asks containerd for the name in its long form.
	names := map[string]string{"io.containerd.image.name": name.String(), "org.opencontainers.image.ref.name": tagged.Tag()}
	if err := folder.AppendIndex(index, layout.WithAnnotations(names)); err != nil {
		return err
	}
	if err := archive(string(folder), o.archive); err != nil {
		return err
	}
	digest, err := index.Digest()
	fmt.Printf("%s: %s@%s\n", o.archive, o.name, digest)
	return err
}

func compile(o options, platform v1.Platform, file string) ([]byte, error) {
	cmd := exec.Command("go", "build", "-trimpath", "-tags", "grpcnotrace", "-ldflags", "-s -w "+o.ldflags, "-o", file, o.command)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+platform.OS, "GOARCH="+platform.Architecture)
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return nil, err
	}
	return os.ReadFile(file)
}

func imageOf(name string, program []byte, platform v1.Platform) (v1.Image, error) {
	var files bytes.Buffer
	w := tar.NewWriter(&files)
	if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o555, Size: int64(len(program))}); err != nil {
		return nil, err
	}
	if _, err := w.Write(program); err != nil {
		return nil, err
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}

	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err = mutate.ConfigFile(image, &v1.ConfigFile{
		OS:           platform.OS,
		Architecture: platform.Architecture,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{User: user, Entrypoint: []string{"/" + name}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

func archive(folder, file string) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	f, err := os.Create(file)
	if err != nil {
		return err
	}
	w := tar.NewWriter(f)
	return errors.Join(w.AddFS(os.DirFS(folder)), w.Close(), f.Close())
}
