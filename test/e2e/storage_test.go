package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sheaf.dev/sheaf/internal/status/summary"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

// database is a StatefulSet whose pods each have a claim of the class $NS.
func database(size string) string {
	return WithSpec(Workload("StatefulSet", "db"),
		`volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], storageClassName: $NS, resources: {requests: {storage: `+size+`}}}}]`)
}

const (
	claimSize    = ".spec.resources.requests.storage"
	templateSize = ".spec.volumeClaimTemplates[0]" + claimSize
)

func TestAClaimThatHasGrownKeepsItsSizeAndItsClassCannotChange(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.Storage(2, true)
	w.Bundle("app", Claim("data", "$NS"), ConfigMap("user", "data"))
	first := w.AwaitReady("app").Of("data").UID
	w.kubectl("patch", "pvc", "data", "-p", `{"spec": {"resources": {"requests": {"storage": "2Gi"}}}}`)
	w.BundleWith("app", Revert, Claim("data", "$NS"), ConfigMapOf("user", "second", "data"))
	w.AwaitReady("app")
	assert.Empty(t, w.cost(func() { w.Report("PersistentVolumeClaim/data", "{capacity: {storage: 2Gi}}") }))
	assert.Equal(t, "2Gi", w.Field("PersistentVolumeClaim/data", claimSize))

	w.Bundle("app", Claim("data", "faster"))
	advice := w.AwaitStalled("app", v1.ReasonInvalid, "declare a second").ReadyCondition().Message
	assert.NotRegexp(t, "Recreate|rename", advice)
	w.Bundle("app", Claim("data", "$NS"), Claim("second", "$NS"))
	w.AwaitReady("app")
	w.Bundle("app", Claim("second", "$NS"))
	w.AwaitReady("app")
	assert.Equal(t, first, w.UID("PersistentVolumeClaim/data"))
	w.AssertLetGo("PersistentVolumeClaim/data")
}

func TestTheClaimsOfAStatefulSetGrowWithNoPodRestartedWhereverTheControllerIsKilled(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	p := w.proxy()
	c := w.start()
	w.Storage(3, true)
	w.awaitCollector()
	declare := func(size string) string {
		return BundleManifest("app", "", Having(WithSpec(database(size), "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}"), "updatePolicy: Recreate"))
	}
	w.Apply(declare("1Gi"))
	w.AwaitReady("app")
	w.kubectl("scale", "statefulset/db", "--replicas=3")
	w.kubectl("set", "env", "statefulset/db", "HOTFIX=1")
	w.kubectl("rollout", "restart", "statefulset/db")
	w.kubectl("rollout", "status", "statefulset/db")
	before, old := w.UIDs("Pod", "PersistentVolumeClaim", "PodDisruptionBudget"), w.UID("StatefulSet/db")
	previewed := w.Diff(1, declare("2Gi")).Stdout
	AssertSays(t, previewed, "claims are expanded (3)", "+          storage: 2Gi")
	assert.NotContains(t, previewed, "rolls")

	// Each write that changes something is followed by a crash.
	c.stop()
	var seen sync.Map
	var current atomic.Pointer[controller]
	p.rewrite.Store(new(func(resp *http.Response) {
		r := resp.Request
		if r.Method == http.MethodGet || r.URL.Query().Has("dryRun") || resp.StatusCode >= 300 || !strings.Contains(r.URL.Path, w.NS) || strings.Contains(r.URL.Path, "/events") {
			return
		}
		body, _ := io.ReadAll(resp.Body) // A short body is one more crash.
		answer(resp, resp.StatusCode, body)
		if strings.Contains(r.URL.Path, "/bundles/") {
			body = []byte(Inline(w.Get("Bundle/app"))) // The response has only the metadata.
		}
		// A deletion's dry run cannot be told by its URL, but it leaves the resource version.
		var written metav1.PartialObjectMetadata
		assert.NoError(t, json.Unmarshal(body, &written))
		_, repeated := seen.LoadOrStore(r.Method+r.URL.Path+written.ResourceVersion, true)
		if !repeated && (!strings.Contains(r.URL.Path, "/bundles/") || bytes.Contains(body, []byte(`"copyVersion"`))) {
			current.Load().process.kill()
		}
	}))
	w.Apply(declare("2Gi"))
	crashes := -1
	for done := false; !done; crashes++ {
		require.Less(t, crashes, 30)
		c = w.launch()
		c.ended = true
		current.Store(c)
		w.Eventually(func(t *assert.CollectT) {
			b := ReadInto[v1.Bundle](t, w, "Bundle/app")
			done = summary.IsReady(b.Status, b.Generation)
			assert.True(t, done || c.hasExited(), summary.Ready(b.Status).Message)
		})
	}
	assert.GreaterOrEqual(t, crashes, 10)

	assert.Equal(t, before, w.UIDs("Pod", "PersistentVolumeClaim", "PodDisruptionBudget"))
	assert.NotEqual(t, old, w.UID("StatefulSet/db"))
	assert.Equal(t, "2Gi 2Gi 2Gi", w.kubectl("get", "pvc", "-o", "jsonpath={.items[*]"+claimSize+"}"))
	assert.Equal(t, "2Gi", w.Field("StatefulSet/db", templateSize))
	assert.Equal(t, "3 3", w.Field("StatefulSet/db", ".status['readyReplicas', 'updatedReplicas']"))
	assert.Equal(t, "Delete", w.Field("StatefulSet/db", ".spec.persistentVolumeClaimRetentionPolicy.whenDeleted"))
	assert.Contains(t, w.AwaitReady("app").Of("db").ManualEdits, "env[HOTFIX] (kubectl-set)")
	assert.False(t, w.Exists("Secret/sheaf-"+string(old)))
}

func TestAStatefulSetIsKeptIfItsClaimsCannotGrow(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.Storage(2, false)
	w.awaitCollector()
	w.Bundle("app", database("1Gi"))
	old := w.AwaitReady("app").Of("db").UID
	before := w.UIDs("Pod", "PersistentVolumeClaim")

	w.Bundle("app", Having(database("2Gi"), "updatePolicy: Recreate"))
	w.AwaitStalled("app", v1.ReasonForbidden, "nothing is deleted", "resize")
	assert.Equal(t, old, w.UID("StatefulSet/db"))

	// Any other change of the templates needs the step that the message names.
	w.Bundle("app", database("500Mi"))
	w.follow(w.AwaitStalled("app", v1.ReasonInvalid, "--cascade=orphan").ReadyCondition().Message)
	w.AwaitField("StatefulSet/db", templateSize, "500Mi")
	w.AwaitReady("app")
	assert.Equal(t, before, w.UIDs("Pod", "PersistentVolumeClaim"))
}

func TestAPodThatWaitsForItsClaimIsExplainedByTheClaim(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.Bundle("app", database("999Gi"))
	said := w.AwaitSheaf([]string{"status", "app"}, "unbound", "StorageClass", "data-db-0").Stdout
	assert.NotContains(t, said, "free a node")
	advice, _, _ := strings.Cut(said, "\n\n")
	assert.Contains(t, w.follow(advice), "Pending")
}
