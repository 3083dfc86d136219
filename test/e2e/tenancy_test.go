package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestAFailedWatchNamesTheMissingRoleAndLeavesTheControllerReady(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.DenyCustomKinds()
	w.Define("Widget")
	c := w.start()
	w.Bundle("app", Widget("db"))
	rule := fmt.Sprintf(`{apiGroups: [%q], resources: ["widgets"], verbs: %s}`, w.Group, ManageVerbs)
	w.AwaitUnready("app", v1.ReasonWatchFailed, v1.LabelAggregate+"=true", "sheaf enable widgets."+w.Group)
	assert.Equal(t, "ok", c.fetch(t, c.probeAddress, "/readyz"))

	w.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole,
		metadata: {name: $NS-widgets, labels: {` + v1.LabelAggregate + `: "true"}}, rules: [` + rule + `]}`)
	w.AwaitReady("app")
}
