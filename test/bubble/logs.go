package bubble

import (
	"context"
	"fmt"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/go-logr/logr/funcr"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

// logs holds what the controllers of the running test have logged, and the panics that they have recovered from.
var logs struct {
	sync.Mutex
	lines, panics []string
}

// captureLogs logs as "--log-level debug" does.
func captureLogs() {
	logger := funcr.New(func(prefix, line string) {
		logs.Lock()
		defer logs.Unlock()
		logs.lines = append(logs.lines, prefix+" "+line)
	}, funcr.Options{Verbosity: 1})
	ctrllog.SetLogger(logger)
	klog.SetLoggerWithOptions(logger, klog.ContextualLogger(true))
	utilruntime.PanicHandlers = append(utilruntime.PanicHandlers, func(_ context.Context, cause any) {
		logs.Lock()
		defer logs.Unlock()
		logs.panics = append(logs.panics, fmt.Sprintf("%v\n%s", cause, debug.Stack()))
	})
}

// Log returns what the test's controllers have logged.
func (c *Cluster) Log() string {
	logs.Lock()
	defer logs.Unlock()
	return strings.Join(logs.lines, "\n")
}

// showLog shows the end of the log if the test has failed.
func (c *Cluster) showLog() {
	const shown = 20
	logs.Lock()
	defer logs.Unlock()
	if c.T.Failed() {
		c.T.Logf("The log ends:\n%s", strings.Join(logs.lines[max(0, len(logs.lines)-shown):], "\n"))
	}
}

// endLog empties the log, and fails the test after a panic.
func (c *Cluster) endLog() {
	logs.Lock()
	defer logs.Unlock()
	for _, report := range logs.panics {
		c.T.Errorf("The controller recovered from a panic: %s", report)
	}
	logs.lines, logs.panics = nil, nil
}
