package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestACompletedPodThatHoldsUpAClaimIsNamed(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.Storage(1, false)
	w.BundleWith("app", Discard, Claim("data", "$NS"))
	w.AwaitReady("app")
	w.PodWith("done", MountingClaim, Fate(testcluster.PodFail))
	w.AwaitField("Pod/done", ".status.phase", "Failed")
	w.DropResources("app")
	w.AwaitUnready("app", v1.ReasonPruning, "Pod done uses it; delete that pod")
	w.Remove("Pod/done")
	w.AwaitGone(DataClaim)
}

func TestDroppingAServiceAccountRollsThePodsAndThenPrunesIt(t *testing.T) {
	t.Parallel()
	for _, field := range []string{"serviceAccountName", "serviceAccount"} {
		t.Run(field, func(t *testing.T) {
			t.Parallel()
			w := running(t)
			const account = ".spec.template.spec.serviceAccountName"
			for _, name := range []string{"first", "second"} {
				w.Bundle("app", ServiceAccount(name), WithPodSpec(Workload("Deployment", "web"), field+": "+name))
				w.AwaitReady("app")
				assert.Equal(t, name, w.Field("Deployment/web", account))
			}
			w.AwaitGone("ServiceAccount/first") // The Bundle is Ready while the first pods still terminate.
			w.Bundle("app", Workload("Deployment", "web"))
			w.AwaitGone("ServiceAccount/second")
			w.AwaitReady("app")
			assert.Empty(t, w.Field("Deployment/web", account))
			assert.Equal(t, "default default", w.kubectl("get", "pods", "-o", "jsonpath={.items[*].spec.serviceAccountName}"))
			assert.Empty(t, w.cost(func() { w.Nudge("app") }).Writes())
		})
	}
}
