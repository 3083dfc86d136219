package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"

	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

// shop is examples/shop, with the test in the part of each operator.
type shop struct {
	*world
	manifest string
}

func TestTheShopGoesFromFirstInstallToDeletion(t *testing.T) {
	t.Parallel()
	s := &shop{world: running(t)}
	s.manifest = s.readFile(RepoRoot, "examples/shop/bundle.yaml")
	s.installKinds(s.readFile(RepoRoot, "examples/shop/crd.yaml"))
	s.installKinds(s.routeDefinition())
	s.Apply(s.readFile(RepoRoot, "examples/shop/volume.yaml"))

	for _, stage := range []struct {
		name string
		run  func()
	}{
		{"first install", s.firstInstall},
		{"a release migrates before its pods start", s.release},
		{"a failed migration is retried", s.failedMigration},
		{"a rotated password rolls the pods once", s.rotation},
		{"the autoscaler's count stands through a release", s.autoscaling},
		{"a bad image is rolled back", s.rollback},
		{"a degraded database does not block a hotfix", s.hotfix},
		{"deletion keeps the data", s.deletion},
		{"a reinstall takes the data back", s.reinstall},
		{"with deletionPolicy Delete, nothing is left", s.throwAway},
	} {
		t.Log(stage.name)
		if stage.run(); t.Failed() {
			return
		}
	}
}

func (s *shop) firstInstall() {
	s.Apply(s.manifest)
	s.AwaitProgressing("shop", "db", "Running")
	s.Report("Postgres/shop", `{phase: Running, host: db.internal}`)
	s.AwaitState("shop", "credentials", v1.StateBlocked, v1.ReasonReferenceUnresolved, "Secret shop-db")
	assert.False(s.T, s.Exists("Job/migrate"))

	s.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: shop-db}, stringData: {PASSWORD: first}}`)
	s.AwaitState("shop", "web", v1.StateReady, "")
	assert.Equal(s.T, "postgres://db.internal:5432/shop", s.Field("ConfigMap/shop", ".data.DATABASE_URL"))

	s.reportRoute(metav1.ConditionFalse, gatewayv1.RouteReasonNotAllowedByListeners)
	s.AwaitProgressing("shop", "route", "NotAllowedByListeners")
	s.reportRoute(metav1.ConditionTrue, gatewayv1.RouteReasonAccepted)
	assert.Equal(s.T, "11/11", s.AwaitReady("shop").Ready)
	s.assertRollouts(1)
}

func (s *shop) release() {
	first := s.UID("Job/migrate")
	s.edit("shop-migrate:1", "shop-migrate:2", "shop:1", "shop:2", "{app: migrate}", "{app: migrate, "+Fate(testcluster.PodRunning)+"}")
	s.AwaitReplaced("Job/migrate", first)
	s.AwaitProgressing("shop", "migrate", "to complete")
	s.AwaitState("shop", "web", v1.StateBlocked, v1.ReasonDependenciesNotReady, "migrate")
	assert.Equal(s.T, "example.com/shop:1", s.Field("Deployment/shop", FirstImage))

	s.finishRun("migrate")
	s.AwaitReady("shop")
	assert.Equal(s.T, "example.com/shop:2", s.Field("Deployment/shop", FirstImage))
	s.assertRollouts(2)
}

func (s *shop) failedMigration() {
	second := s.UID("Job/migrate")
	s.edit("shop-migrate:2", "shop-migrate:3", "shop:2", "shop:3")
	failed := s.AwaitReplaced("Job/migrate", second).GetUID()
	s.failRun("migrate")
	s.AwaitStalled("shop", v1.ReasonRollbackBlocked, "(Failed)", `"migrate"`, v1.AnnotationRetry)
	assert.Equal(s.T, "example.com/shop:2", s.Field("Deployment/shop", FirstImage))

	s.Annotate("Bundle/shop", v1.AnnotationRetry, "1")
	s.AwaitReplaced("Job/migrate", failed)
	s.finishRun("migrate")
	s.AwaitReady("shop")
	assert.Equal(s.T, "example.com/shop:3", s.Field("Deployment/shop", FirstImage))
	s.assertRollouts(3)
}

func (s *shop) rotation() {
	migration := s.UID("Job/migrate")
	s.Patch("Secret/shop-db", `stringData: {PASSWORD: second}`)
	s.AwaitField("Deployment/shop", RolloutsPath, "4")
	s.settle()
	s.AwaitReady("shop")
	s.assertRollouts(4)
	assert.Equal(s.T, migration, s.UID("Job/migrate"))
}

// autoscaling uses the cluster's own autoscaler, which needs no metrics to reach a minimum.
func (s *shop) autoscaling() {
	s.edit("minReplicas: 2", "minReplicas: 3")
	s.AwaitField("Deployment/shop", ".spec.replicas", "3")
	s.AwaitRevision("shop", 4)
	scaled := s.Get("Deployment/shop").GetGeneration()

	s.edit("shop-migrate:3", "shop-migrate:4", "shop:3", "shop:4", ", "+Fate(testcluster.PodRunning), "")
	s.AwaitRevision("shop", 5)
	web := ReadInto[appsv1.Deployment](s.T, s, "Deployment/shop")
	assert.EqualValues(s.T, 3, web.Status.UpdatedReplicas)
	assert.Equal(s.T, scaled+1, web.Generation, "the autoscaler had nothing to put right")
	s.assertRollouts(5)
}

func (s *shop) rollback() {
	good := s.manifest
	s.edit("shop:4", "shop:typo", "labels: {app: shop}", "labels: {app: shop, "+Fate(testcluster.PodCrashLoop)+"}", "timeout: 10m", "timeout: 3s")
	s.AwaitRolledBack("shop", 5, `"web"`)
	assert.Equal(s.T, "example.com/shop:4", s.Field("Deployment/shop", FirstImage))
	s.manifest = good
	s.Apply(good)
	s.AwaitRevision("shop", 5)
}

func (s *shop) hotfix() {
	s.Report("Postgres/shop", `{phase: Degraded}`)
	s.AwaitUnready("shop", v1.ReasonDegraded, `"db"`)
	s.edit("shop:4", "shop:4.1")
	s.AwaitField("Deployment/shop", FirstImage, "example.com/shop:4.1")
	assert.False(s.T, s.AwaitState("shop", "web", v1.StateReady, "").Is(v1.ConditionReady))
}

func (s *shop) deletion() {
	s.RemoveBundle("shop")
	for _, id := range shopData {
		s.AssertLeft(id)
	}
	s.AssertLetGo("Secret/shop-db")
	for _, kind := range []string{"ConfigMap", "Deployment", "HorizontalPodAutoscaler", "Service", "Certificate", "HTTPRoute"} {
		assert.False(s.T, s.Exists(kind+"/shop"), kind)
	}
	assert.False(s.T, s.Exists("Job/migrate"))
	assert.NotContains(s.T, s.Requests().On("secrets").Writes().Names(), "shop-db")
}

var shopData = []string{"Postgres/shop", "PersistentVolumeClaim/shop-uploads", "Secret/shop-admin"}

func (s *shop) reinstall() {
	const password = ".data.ADMIN_PASSWORD"
	before, uids := s.Field("Secret/shop-admin", password), s.UIDs("PersistentVolumeClaim", "Postgres")
	require.NotEmpty(s.T, before)
	s.Report("Postgres/shop", `{phase: Running}`)
	s.Apply(s.manifest)
	s.reportRoute(metav1.ConditionTrue, gatewayv1.RouteReasonAccepted)
	s.AwaitReady("shop")
	assert.Equal(s.T, before, s.Field("Secret/shop-admin", password))
	assert.Equal(s.T, uids, s.UIDs("PersistentVolumeClaim", "Postgres"))
	for _, id := range shopData {
		assert.NotContains(s.T, s.Get(id).GetLabels(), v1.LabelRetained, id)
	}
}

func (s *shop) throwAway() {
	s.edit("maxPrune: 3", "maxPrune: 3\n  deletionPolicy: Delete")
	records := s.AwaitReady("shop").Resources
	s.RemoveBundle("shop")
	for _, r := range records {
		assert.Equal(s.T, r.External, s.Exists(r.Kind+"/"+r.ObjectName), r.Name)
	}
}

func (s *shop) assertRollouts(want int) {
	s.T.Helper()
	assert.Equal(s.T, fmt.Sprint(want), s.Field("Deployment/shop", RolloutsPath), "rollouts so far")
}

// edit replaces text in the Bundle, given in pairs of old and new, and applies it.
func (s *shop) edit(pairs ...string) {
	s.T.Helper()
	for i := 0; i < len(pairs); i += 2 {
		require.Contains(s.T, s.manifest, pairs[i])
	}
	s.manifest = strings.NewReplacer(pairs...).Replace(s.manifest)
	s.Apply(s.manifest)
}

func (s *shop) reportRoute(accepted metav1.ConditionStatus, reason gatewayv1.RouteConditionReason) {
	s.T.Helper()
	s.Report("HTTPRoute/shop", Inline(gatewayv1.RouteStatus{Parents: []gatewayv1.RouteParentStatus{{
		ParentRef:      gatewayv1.ParentReference{Name: "public"},
		ControllerName: "example.com/gateway",
		Conditions: []metav1.Condition{{
			Type: string(gatewayv1.RouteConditionAccepted), Status: accepted, Reason: string(reason), Message: "as the test says",
			ObservedGeneration: s.AwaitObject("HTTPRoute/shop").GetGeneration(), LastTransitionTime: metav1.Now(),
		}},
	}}}))
}

func (s *shop) readFile(path ...string) string {
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(s.T, err)
	return string(text)
}

// routeDefinition reads the CRD of HTTPRoute from the Gateway API's module.
func (s *shop) routeDefinition() string {
	dir, err := exec.CommandContext(s.Ctx, "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api").Output()
	require.NoError(s.T, err)
	return s.readFile(strings.TrimSpace(string(dir)), "config/crd/standard", gatewayv1.GroupName+"_httproutes.yaml")
}

func (s *shop) installKinds(documents string) {
	for document := range strings.SplitSeq(documents, "\n---\n") {
		c := &CRD{}
		require.NoError(s.T, yaml.Unmarshal([]byte(document), c))
		c.Annotations[v1.AnnotationEnabled] = "true"
		if !s.Since(31) {
			for _, version := range c.Spec.Versions {
				simplify(version.Schema.OpenAPIV3Schema)
			}
		}
		s.Install(c)
		s.AwaitServed(c.Spec.Names.Kind)
	}
}

// simplify removes the CEL rules, which an older server may not know, and
// defaults of "", which an apply to 1.20 turns into null.
func simplify(schema *apiextv1.JSONSchemaProps) {
	schema.XValidations = nil
	if schema.Default != nil && string(schema.Default.Raw) == `""` {
		schema.Default = nil
	}
	for name, property := range schema.Properties {
		simplify(&property)
		schema.Properties[name] = property
	}
	if schema.Items != nil {
		simplify(schema.Items.Schema)
	}
}
