package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	. "sheaf.dev/sheaf/test/kit"
)

func TestAScaleToZeroStandsAndACountThatIsDeclaredAgainApplies(t *testing.T) {
	t.Parallel()
	w := running(t)
	declare := func(replicas, tag string) {
		var resources []string
		for kind, name := range map[string]string{"Deployment": "web", "StatefulSet": "db"} {
			resources = append(resources, strings.Replace(Released(Workload(kind, name), tag), "replicas: 2,", replicas, 1))
		}
		w.BundleWith("app", NoBudgets+"\n"+Revert, resources...)
		w.AwaitReady("app")
	}
	counts := func() string {
		return w.kubectl("get", "deployment,statefulset", "-o", "jsonpath={.items[*].spec.replicas}")
	}
	declare("replicas: 2,", "a")
	w.kubectl("scale", "deployment/web", "statefulset/db", "--replicas=0")
	declare("replicas: 2,", "b")
	declare("replicas: 2,", "c")
	assert.Equal(t, "0 0", counts())

	declare("", "c")
	w.kubectl("scale", "deployment/web", "statefulset/db", "--replicas=1")
	declare("replicas: 3,", "c")
	assert.Equal(t, "3 3", counts())
}
