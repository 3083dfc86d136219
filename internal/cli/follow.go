package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"sheaf.dev/sheaf/internal/cli/terminal"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const followInterval = 500 * time.Millisecond

// frame is one snapshot of the object that a command follows.
type frame struct {
	// state is Ready, Reconciling or Stalled.
	state string
	// full is the complete output. brief is the progress that is printed when the output is not a terminal.
	full, brief string
}

// follow shows frames until one is Ready or Stalled, or until the timeout if there is one. It returns nil only for Ready. It
// polls, since a frame may be made of many objects, and continues while the API server is unavailable.
func follow(cmd *cobra.Command, timeout time.Duration, look func(context.Context, terminal.Screen) (frame, error)) error {
	ctx := cmd.Context()
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	live := &terminal.Live{Screen: terminal.NewScreen(cmd.OutOrStdout())}
	var last frame
	var lastErr error
	err := wait.PollUntilContextCancel(ctx, followInterval, true, func(ctx context.Context) (bool, error) {
		f, err := look(ctx, live.Screen)
		switch {
		case err != nil && (last.state == "" || apierrors.IsNotFound(err) || apierrors.IsForbidden(err)):
			return false, err
		case err != nil:
			if ctx.Err() == nil {
				lastErr = err
			}
			return false, nil
		}
		last, lastErr = f, nil
		if f.state != v1.ConditionReconciling {
			return true, nil
		}
		if !live.Terminal {
			f.full = f.brief
		}
		live.Show(f.full)
		return false, nil
	})

	live.Finish(last.full)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return errors.Join(fmt.Errorf("not ready after %s", timeout), lastErr)
	case err == nil && last.state == v1.ConditionStalled, errors.Is(err, context.Canceled):
		return errReported
	}
	return err
}
