// Package version tells which build this is.
package version

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// stamp is set by the linker: -X sheaf.dev/sheaf/internal/version.stamp=v1.2.3.
var stamp string

// String returns the version, then the toolchain and the platform.
func String() string {
	return fmt.Sprintf("%s (%s, %s/%s)", number(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// number falls back on what Go derives from the checkout's tag or commit.
func number() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
