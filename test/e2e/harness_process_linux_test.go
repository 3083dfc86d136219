package e2e

import (
	"syscall"
)

// A test binary that times out runs no cleanup, so have the kernel end its children.
func init() { childAttributes = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
