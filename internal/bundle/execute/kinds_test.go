package execute

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestTheAdviceOnAMissingBuiltinKindNamesTheLikelyMistake(t *testing.T) {
	for _, c := range []struct{ apiVersion, kind, want string }{
		{"v1", "Configmap", `did you mean "ConfigMap"?`},
		{"apps/v1", "Deploymnet", `did you mean "Deployment"?`},
		{"v1", "Deployment", "Kubernetes has this kind in apps/v1"},
		{"policy/v1beta1", "PodSecurityPolicy", "has removed it"},
		{"batch/v1beta1", "CronJob", "has removed it"},
	} {
		assert.Contains(t, adviceOnBuiltin(schema.FromAPIVersionAndKind(c.apiVersion, c.kind)), c.want)
	}
}
