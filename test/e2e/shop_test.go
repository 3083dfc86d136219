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
)

// shop is examples/shop, with the test in the part of each operator.
type shop struct {
	*world
	manifest string
}

func TestTheShopGoesFromFirstInstallToDeletion(t *testing.T) {
	t.Parallel()
	s := &shop{world: running(t)}
	s.manifest = s.readFile(repoRoot, "examples/shop/bundle.yaml")
	s.installKinds(s.readFile(repoRoot, "examples/shop/crd.yaml"))
	s.installKinds(s.routeDefinition())
	s.apply(s.readFile(repoRoot, "examples/shop/volume.yaml"))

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
	s.apply(s.manifest)
	s.awaitProgressing("shop", "db", "Running")
	s.report("Postgres/shop", `{phase: Running, host: db.internal}`)
	s.awaitState("shop", "credentials", v1.StateBlocked, v1.ReasonReferenceUnresolved, "Secret shop-db")
	assert.False(s.t, s.exists("Job/migrate"))

	s.apply(`{apiVersion: v1, kind: Secret, metadata: {name: shop-db}, stringData: {PASSWORD: first}}`)
	s.awaitState("shop", "web", v1.StateReady, "")
	assert.Equal(s.t, "postgres://db.internal:5432/shop", s.field("ConfigMap/shop", ".data.DATABASE_URL"))

	s.reportRoute(metav1.ConditionFalse, gatewayv1.RouteReasonNotAllowedByListeners)
	s.awaitProgressing("shop", "route", "NotAllowedByListeners")
	s.reportRoute(metav1.ConditionTrue, gatewayv1.RouteReasonAccepted)
	assert.Equal(s.t, "11/11", s.awaitReady("shop").Ready)
	s.assertRollouts(1)
}

func (s *shop) release() {
	first := s.uid("Job/migrate")
	s.edit("shop-migrate:1", "shop-migrate:2", "shop:1", "shop:2", "{app: migrate}", "{app: migrate, "+fate(testcluster.PodRunning)+"}")
	s.awaitReplaced("Job/migrate", first)
	s.awaitProgressing("shop", "migrate", "to complete")
	s.awaitState("shop", "web", v1.StateBlocked, v1.ReasonDependenciesNotReady, "migrate")
	assert.Equal(s.t, "example.com/shop:1", s.field("Deployment/shop", firstImage))

	s.finishRun("migrate")
	s.awaitReady("shop")
	assert.Equal(s.t, "example.com/shop:2", s.field("Deployment/shop", firstImage))
	s.assertRollouts(2)
}

func (s *shop) failedMigration() {
	second := s.uid("Job/migrate")
	s.edit("shop-migrate:2", "shop-migrate:3", "shop:2", "shop:3")
	failed := s.awaitReplaced("Job/migrate", second).GetUID()
	s.failRun("migrate")
	s.awaitStalled("shop", v1.ReasonRollbackBlocked, "(Failed)", `"migrate"`, v1.AnnotationRetry)
	assert.Equal(s.t, "example.com/shop:2", s.field("Deployment/shop", firstImage))

	s.annotate("Bundle/shop", v1.AnnotationRetry, "1")
	s.awaitReplaced("Job/migrate", failed)
	s.finishRun("migrate")
	s.awaitReady("shop")
	assert.Equal(s.t, "example.com/shop:3", s.field("Deployment/shop", firstImage))
	s.assertRollouts(3)
}

func (s *shop) rotation() {
	migration := s.uid("Job/migrate")
	s.patch("Secret/shop-db", `stringData: {PASSWORD: second}`)
	s.awaitField("Deployment/shop", rolloutsPath, "4")
	s.settle()
	s.awaitReady("shop")
	s.assertRollouts(4)
	assert.Equal(s.t, migration, s.uid("Job/migrate"))
}

// autoscaling uses the cluster's own autoscaler, which needs no metrics to reach a minimum.
func (s *shop) autoscaling() {
	s.edit("minReplicas: 2", "minReplicas: 3")
	s.awaitField("Deployment/shop", ".spec.replicas", "3")
	s.awaitRevision("shop", 4)
	scaled := s.get("Deployment/shop").GetGeneration()

	s.edit("shop-migrate:3", "shop-migrate:4", "shop:3", "shop:4", ", "+fate(testcluster.PodRunning), "")
	s.awaitRevision("shop", 5)
	web := readInto[appsv1.Deployment](s.t, s.world, "Deployment/shop")
	assert.EqualValues(s.t, 3, web.Status.UpdatedReplicas)
	assert.Equal(s.t, scaled+1, web.Generation, "the autoscaler had nothing to put right")
	s.assertRollouts(5)
}

func (s *shop) rollback() {
	good := s.manifest
	s.edit("shop:4", "shop:typo", "labels: {app: shop}", "labels: {app: shop, "+fate(testcluster.PodCrashLoop)+"}", "timeout: 10m", "timeout: 3s")
	s.awaitRolledBack("shop", 5, `"web"`)
	assert.Equal(s.t, "example.com/shop:4", s.field("Deployment/shop", firstImage))
	s.manifest = good
	s.apply(good)
	s.awaitRevision("shop", 5)
}

func (s *shop) hotfix() {
	s.report("Postgres/shop", `{phase: Degraded}`)
	s.awaitUnready("shop", v1.ReasonProgressing, `"db"`)
	s.edit("shop:4", "shop:4.1")
	s.awaitField("Deployment/shop", firstImage, "example.com/shop:4.1")
	assert.False(s.t, s.awaitState("shop", "web", v1.StateReady, "").is(v1.ConditionReady))
}

func (s *shop) deletion() {
	s.removeBundle("shop")
	for _, id := range shopData {
		s.assertLeft(id)
	}
	s.assertLetGo("Secret/shop-db")
	for _, kind := range []string{"ConfigMap", "Deployment", "HorizontalPodAutoscaler", "Service", "Certificate", "HTTPRoute"} {
		assert.False(s.t, s.exists(kind+"/shop"), kind)
	}
	assert.False(s.t, s.exists("Job/migrate"))
	assert.NotContains(s.t, s.requests().on("secrets").writes().names(), "shop-db")
}

var shopData = []string{"Postgres/shop", "PersistentVolumeClaim/shop-uploads", "Secret/shop-admin"}

func (s *shop) reinstall() {
	const password = ".data.ADMIN_PASSWORD"
	before, uids := s.field("Secret/shop-admin", password), s.uids("pvc,postgres")
	require.NotEmpty(s.t, before)
	s.report("Postgres/shop", `{phase: Running}`)
	s.apply(s.manifest)
	s.reportRoute(metav1.ConditionTrue, gatewayv1.RouteReasonAccepted)
	s.awaitReady("shop")
	assert.Equal(s.t, before, s.field("Secret/shop-admin", password))
	assert.Equal(s.t, uids, s.uids("pvc,postgres"))
	for _, id := range shopData {
		assert.NotContains(s.t, s.get(id).GetLabels(), v1.LabelRetained, id)
	}
}

func (s *shop) throwAway() {
	s.edit("maxPrune: 3", "maxPrune: 3\n  deletionPolicy: Delete")
	records := s.awaitReady("shop").Resources
	s.removeBundle("shop")
	for _, r := range records {
		assert.Equal(s.t, r.External, s.exists(r.Kind+"/"+r.ObjectName), r.Name)
	}
}

const rolloutsPath = `.metadata.annotations.deployment\.kubernetes\.io/revision`

func (s *shop) assertRollouts(want int) {
	s.t.Helper()
	assert.Equal(s.t, fmt.Sprint(want), s.field("Deployment/shop", rolloutsPath), "rollouts so far")
}

// edit replaces text in the Bundle, given in pairs of old and new, and applies it.
func (s *shop) edit(pairs ...string) {
	s.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		require.Contains(s.t, s.manifest, pairs[i])
	}
	s.manifest = strings.NewReplacer(pairs...).Replace(s.manifest)
	s.apply(s.manifest)
}

func (s *shop) reportRoute(accepted metav1.ConditionStatus, reason gatewayv1.RouteConditionReason) {
	s.t.Helper()
	s.report("HTTPRoute/shop", inline(gatewayv1.RouteStatus{Parents: []gatewayv1.RouteParentStatus{{
		ParentRef:      gatewayv1.ParentReference{Name: "public"},
		ControllerName: "example.com/gateway",
		Conditions: []metav1.Condition{{
			Type: string(gatewayv1.RouteConditionAccepted), Status: accepted, Reason: string(reason), Message: "as the test says",
			ObservedGeneration: s.awaitObject("HTTPRoute/shop").GetGeneration(), LastTransitionTime: metav1.Now(),
		}},
	}}}))
}

func (s *shop) readFile(path ...string) string {
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(s.t, err)
	return string(text)
}

// routeDefinition reads the CRD of HTTPRoute from the Gateway API's module.
func (s *shop) routeDefinition() string {
	dir, err := exec.CommandContext(s.ctx, "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api").Output()
	require.NoError(s.t, err)
	return s.readFile(strings.TrimSpace(string(dir)), "config/crd/standard", gatewayv1.GroupName+"_httproutes.yaml")
}

func (s *shop) installKinds(documents string) {
	for document := range strings.SplitSeq(documents, "\n---\n") {
		c := &crd{}
		require.NoError(s.t, yaml.Unmarshal([]byte(document), c))
		c.Annotations[v1.AnnotationEnabled] = "true"
		if !s.since(31) {
			for _, version := range c.Spec.Versions {
				simplify(version.Schema.OpenAPIV3Schema)
			}
		}
		s.install(c)
		s.awaitServed(c.Spec.Names.Kind)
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
