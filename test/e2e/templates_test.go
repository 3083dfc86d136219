package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	templatecrd "sheaf.dev/sheaf/internal/template/crd"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestTheExampleTemplates(t *testing.T) {
	t.Parallel()
	w := newWorldOn(t, privateCluster(t))
	(&pool{world: w}).addNodes(2)
	w.GrantTemplates()
	w.start("--namespace=", "--enable-templates", "--template-groups", templatecrd.DefaultGroup)
	t.Run("a user with rights on WebApp alone gets a Ready application", func(t *testing.T) { servesWebApps(t, w.in(t)) })
	t.Run("a Tenant gets a namespace", func(t *testing.T) { servesTenants(t, w.in(t)) })
}

func example(t *testing.T, path ...string) string {
	text, err := os.ReadFile(filepath.Join(append([]string{RepoRoot, "examples"}, path...)...))
	require.NoError(t, err)
	return string(text)
}

func servesWebApps(t *testing.T, p *world) {
	database := &CRD{}
	require.NoError(t, json.Unmarshal(p.JSON(example(t, "webapp", "crd.yaml")), database))
	p.Annotate(p.Install(database), v1.AnnotationEnabled, "true")
	p.AwaitServed("Database")
	p.Publish(example(t, "templates", "webapp.yaml"), v1.ReasonReady)
	kubeconfig, _, err := p.User("developer")
	require.NoError(t, err)
	p.Permit("developer", "WebApp")
	developer := p.clone()
	developer.Cluster = new(*p.Cluster)
	developer.Kubeconfig = kubeconfig

	blog := example(t, "templates", "blog.yaml")
	assert.Equal(t, 10, strings.Count(blog, "\n"))
	AssertSays(t, p.Diff(1, blog).Stdout, "create Deployment blog-mail")
	developer.runTool(p.cluster.Kubectl, blog, "apply", "-f", "-")
	p.AwaitReason("WebApp/blog", v1.ReasonProgressing, `"db"`)
	p.AwaitObject("Database/blog")
	p.Report("Database/blog", `{host: db.internal, conditions: [{type: Ready, status: "True"}]}`)
	developer.kubectl("wait", "--for=condition=Ready", "webapp/blog", "--timeout=1m")
	assert.Regexp(t, `blog +True +Ready +https://blog.example.com +1 `, developer.kubectl("get", "webapps"))
	assert.Equal(t, "db.internal", developer.kubectl("get", "webapp/blog", "-o", "jsonpath={.status.outputs.database}"))
	AssertSays(t, developer.Sheaf(0, "status", "webapp/blog").Stdout, "WebApp "+p.NS+"/blog is Ready at revision 1", `database: "db.internal"`)
	AssertSays(t, p.Sheaf(0, "status", "WebApp/blog").Stdout, "worker-mail  Deployment/blog-mail")
	AssertSays(t, p.Sheaf(0, "graph", "bundletemplate/webapp").Stdout, "HTTPRoute")
	p.Eventually(func(c *assert.CollectT) {
		out, _ := developer.tryTool(p.cluster.Kubectl, "", nil, "explain", "webapp.spec.maxReplicas")
		assert.Contains(c, out, "Adds an autoscaler")
	})
	_, err = developer.tryTool(p.cluster.Kubectl, blog+"  priorityClass: system-node-critical\n", nil, "apply", "-f", "-")
	require.ErrorContains(t, err, "Unsupported value")
	assert.Empty(t, p.Diff(0, blog).Stdout)

	developer.kubectl("delete", "webapp/blog")
	assert.False(t, p.Exists("Deployment/blog"))
	p.AssertLetGo("Database/blog")
}

func servesTenants(t *testing.T, p *world) {
	p.Publish(example(t, "templates", "tenant.yaml"), v1.ReasonReady)
	p.NS = "tenants"
	p.runTool(p.cluster.Kubectl, example(t, "templates", "tenants.yaml"), "apply", "-f", "-")
	assert.JSONEq(t, `"tenant-payments"`, string(p.AwaitReason("Tenant/payments", v1.ReasonReady).Outputs["namespace"].Raw))
	p.NS = "tenant-payments"
	assert.Equal(t, "4", p.Field("ResourceQuota/tenant", `.spec.hard.requests\.cpu`))
	assert.True(t, p.Exists("RoleBinding/team-support"))
}
