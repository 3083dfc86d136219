package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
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
)

// storage makes the StorageClass $NS, with volumes of 1Gi.
func (w *world) storage(volumes int, expandable bool) {
	w.apply(fmt.Sprintf(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: kubernetes.io/no-provisioner, allowVolumeExpansion: %t}`, expandable))
	for i := range volumes {
		w.apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS-%d},
			spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], storageClassName: $NS, hostPath: {path: /none}}}`, i))
	}
}

// database is a StatefulSet whose pods each have a claim of the class $NS.
func database(size string) string {
	return withSpec(workload("StatefulSet", "db"),
		`volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], storageClassName: $NS, resources: {requests: {storage: `+size+`}}}}]`)
}

const (
	claimSize    = ".spec.resources.requests.storage"
	templateSize = ".spec.volumeClaimTemplates[0]" + claimSize
)

// uids returns the UIDs of all objects of some kinds, such as "pods,pvc".
func (w *world) uids(kinds string) string {
	return w.kubectl("get", kinds, "-o", "jsonpath={.items[*].metadata.uid} {.items[*].metadata.deletionTimestamp}")
}

func TestAClaimThatHasGrownKeepsItsSizeAndItsClassCannotChange(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.storage(2, true)
	w.bundle("app", claim("data", "$NS"), configMap("user", "data"))
	first := w.awaitReady("app").of("data").UID
	w.kubectl("patch", "pvc", "data", "-p", `{"spec": {"resources": {"requests": {"storage": "2Gi"}}}}`)
	w.bundleWith("app", revert, claim("data", "$NS"), configMapOf("user", "second", "data"))
	w.awaitReady("app")
	assert.Empty(t, w.cost(func() { w.report("PersistentVolumeClaim/data", "{capacity: {storage: 2Gi}}") }))
	assert.Equal(t, "2Gi", w.field("PersistentVolumeClaim/data", claimSize))

	w.bundle("app", claim("data", "faster"))
	advice := w.awaitStalled("app", v1.ReasonInvalid, "declare a second").ready().Message
	assert.NotRegexp(t, "Recreate|rename", advice)
	w.bundle("app", claim("data", "$NS"), claim("second", "$NS"))
	w.awaitReady("app")
	w.bundle("app", claim("second", "$NS"))
	w.awaitReady("app")
	assert.Equal(t, first, w.uid("PersistentVolumeClaim/data"))
	w.assertLetGo("PersistentVolumeClaim/data")
}

func TestTheClaimsOfAStatefulSetGrowWithNoPodRestartedWhereverTheControllerIsKilled(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	p := w.proxy()
	c := w.start()
	w.storage(3, true)
	w.awaitCollector()
	declare := func(size string) string {
		return bundleManifest("app", "", having(withSpec(database(size), "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}"), "updatePolicy: Recreate"))
	}
	w.apply(declare("1Gi"))
	w.awaitReady("app")
	w.kubectl("scale", "statefulset/db", "--replicas=3")
	w.kubectl("set", "env", "statefulset/db", "HOTFIX=1")
	w.kubectl("rollout", "restart", "statefulset/db")
	w.kubectl("rollout", "status", "statefulset/db")
	before, old := w.uids("pods,pvc,pdb"), w.uid("StatefulSet/db")
	previewed := w.diff(1, declare("2Gi")).stdout
	assertSays(t, previewed, "claims are expanded (3)", "+          storage: 2Gi")
	assert.NotContains(t, previewed, "rolls")

	// Each write that changes something is followed by a crash.
	c.stop()
	var seen sync.Map
	var current atomic.Pointer[controller]
	p.rewrite.Store(new(func(resp *http.Response) {
		r := resp.Request
		if r.Method == http.MethodGet || r.URL.Query().Has("dryRun") || resp.StatusCode >= 300 || !strings.Contains(r.URL.Path, w.ns) || strings.Contains(r.URL.Path, "/events") {
			return
		}
		body, _ := io.ReadAll(resp.Body) // A short body is one more crash.
		answer(resp, resp.StatusCode, body)
		if strings.Contains(r.URL.Path, "/bundles/") {
			body = []byte(inline(w.get("Bundle/app"))) // The response has only the metadata.
		}
		// A deletion's dry run cannot be told by its URL, but it leaves the resource version.
		var written metav1.PartialObjectMetadata
		assert.NoError(t, json.Unmarshal(body, &written))
		_, repeated := seen.LoadOrStore(r.Method+r.URL.Path+written.ResourceVersion, true)
		if !repeated && (!strings.Contains(r.URL.Path, "/bundles/") || bytes.Contains(body, []byte(`"copyVersion"`))) {
			current.Load().process.kill()
		}
	}))
	w.apply(declare("2Gi"))
	crashes := -1
	for done := false; !done; crashes++ {
		require.Less(t, crashes, 30)
		c = w.launch()
		c.ended = true
		current.Store(c)
		w.eventually(func(t *assert.CollectT) {
			b := readInto[v1.Bundle](t, w, "Bundle/app")
			done = summary.IsReady(b.Status, b.Generation)
			assert.True(t, done || c.hasExited(), summary.Ready(b.Status).Message)
		})
	}
	assert.GreaterOrEqual(t, crashes, 10)

	assert.Equal(t, before, w.uids("pods,pvc,pdb"))
	assert.NotEqual(t, old, w.uid("StatefulSet/db"))
	assert.Equal(t, "2Gi 2Gi 2Gi", w.kubectl("get", "pvc", "-o", "jsonpath={.items[*]"+claimSize+"}"))
	assert.Equal(t, "2Gi", w.field("StatefulSet/db", templateSize))
	assert.Equal(t, "3 3", w.field("StatefulSet/db", ".status['readyReplicas', 'updatedReplicas']"))
	assert.Equal(t, "Delete", w.field("StatefulSet/db", ".spec.persistentVolumeClaimRetentionPolicy.whenDeleted"))
	assert.Contains(t, w.awaitReady("app").of("db").ManualEdits, "env[HOTFIX] (kubectl-set)")
	assert.False(t, w.exists("Secret/sheaf-"+string(old)))
}

func TestAStatefulSetIsKeptIfItsClaimsCannotGrow(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.storage(2, false)
	w.awaitCollector()
	w.bundle("app", database("1Gi"))
	old := w.awaitReady("app").of("db").UID
	before := w.uids("pods,pvc")

	w.bundle("app", having(database("2Gi"), "updatePolicy: Recreate"))
	w.awaitStalled("app", v1.ReasonForbidden, "nothing is deleted", "resize")
	assert.Equal(t, old, w.uid("StatefulSet/db"))

	// Any other change of the templates needs the step that the message names.
	w.bundle("app", database("500Mi"))
	w.follow(w.awaitStalled("app", v1.ReasonInvalid, "--cascade=orphan").ready().Message)
	w.awaitField("StatefulSet/db", templateSize, "500Mi")
	w.awaitReady("app")
	assert.Equal(t, before, w.uids("pods,pvc"))
}

func TestAPodThatWaitsForItsClaimIsExplainedByTheClaim(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", database("999Gi"))
	said := w.awaitSheaf([]string{"status", "app"}, "unbound", "StorageClass", "data-db-0").stdout
	assert.NotContains(t, said, "free a node")
	advice, _, _ := strings.Cut(said, "\n\n")
	assert.Contains(t, w.follow(advice), "Pending")
}
