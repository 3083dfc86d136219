package explore

import (
	"context"
	"fmt"
	"sort"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"sheaf.dev/sheaf/internal/bundle/limit"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestATenantsBadInputDuringItsSoakHaltsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withTenants(shape{code: "1"}, "")
		w.apply(template, appTemplate(shape{code: "2"}, "Revert"))
		w.advance(2 * time.Second)
		require.NotEmpty(t, w.field(template, `.status.rollout.moving[?(@.name=="a")].readySince`))
		w.inputs(tenantA, "code: "+bad, v1.ReasonFailed)
		w.advance(rolloutTime)
		w.expect(template, v1.ReasonReady)
		assert.Equal(t, ".2", w.code("b"))
	})
}

func TestARolloutGoesOnWithoutTheInstanceThatHaltedIt(t *testing.T) {
	for name, leaveOut := range map[string]func(*world){
		"skipped": func(w *world) { w.patch(tenantA, "metadata: {labels: {skip: me}}") },
		"pinned":  func(w *world) { w.annotate(tenantA, v1.AnnotationTemplateRevision, "2") },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.withTenants(shape{}, "")
				w.apply(key{configMaps, "a-more"}, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a-more}}")
				w.apply(template, appTemplate(shape{}, "", resource("more", "", `{apiVersion: v1, kind: ConfigMap, metadata: {name: "`+ownName+`-more"}}`)))
				w.advance(rolloutTime)
				w.expect(template, v1.ReasonRolloutHalted, "default/a failed (NotOwned)")
				leaveOut(w)
				w.annotate(template, v1.AnnotationRetry, "1")
				w.advance(rolloutTime)
				w.expect(template, v1.ReasonReady, "2 of 2")
			})
		})
	}
}

func TestAStallOfAFewSecondsHaltsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withTenants(shape{claim: "data", policy: "Retain"}, "")
		adopting := strings.Replace(claimResource(ownName, "data", "Retain"), "name: data,", "name: data, adopt: true,", 1)
		child := resource("child", "", bundleManifest(ownName+"-child", "resources: ["+adopting+"]"))
		w.apply(template, appTemplate(shape{}, "Revert", child))
		w.advance(rolloutTime)
		w.expect(template, v1.ReasonReady, "2 of 2")
		assert.Equal(t, "a-child", w.get(claimOf("a-data")).GetLabels()[v1.LabelBundle])

		w.apply(key{configMaps, "a-more"}, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a-more}}")
		w.apply(template, appTemplate(shape{}, "Revert", child, resource("more", "", `{apiVersion: v1, kind: ConfigMap, metadata: {name: "`+ownName+`-more"}}`)))
		w.expect(tenantA, v1.ReasonNotOwned)
		w.remove(key{configMaps, "a-more"})
		w.advance(rolloutTime)
		w.expect(template, v1.ReasonReady, "revision 3 has reached 2 of 2")
	})
}

func TestTheTimeoutNamesAnInstanceThatNeverMoves(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withTenants(shape{code: "1"}, "")
		w.patch(web("b"), "metadata: {finalizers: [example.com/stuck]}")
		w.remove(key{bundles, "b"})
		w.publish(shape{code: "2"}, "Revert", v1.ReasonProgressing)
		w.advance(time.Minute)
		w.expect(template, v1.ReasonRolloutHalted, "default/b failed (Timeout)", "its Bundle is being deleted")
		assert.Equal(t, ".2", w.code("a"), "one tenant reverts nobody else")
	})
}

func TestTheTimeoutNamesAnInstanceThatIsTooLargeForItsStatus(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withTenants(shape{code: "1"}, "")
		w.stop()
		// Each size that the search stores is larger than the last.
		const step, steps = 64, 63
		refused := sort.Search(steps, func(i int) bool {
			patch := fmt.Appendf(nil, `{"spec": {"notes": %q}}`, strings.Repeat("x", limit.StoredBytes-(steps-1-i)*step))
			_, err := w.client(person, apps).Patch(context.Background(), "b", types.MergePatchType, patch, metav1.PatchOptions{})
			return err != nil
		})
		require.Positive(w.t, refused, "the server takes none of the sizes")
		w.start()
		w.publish(shape{code: "2"}, "Revert", v1.ReasonProgressing)
		w.advance(time.Minute)
		w.expect(template, v1.ReasonRolloutHalted, "default/b failed (Timeout)", "it has not taken the revision")
		assert.Equal(w.t, []string{".2", ".1"}, []string{w.code("a"), w.code("b")})
	})
}

func TestALostRevisionIsNotStoredAgainAsRolledOut(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withTenants(shape{code: "1"}, "")
		w.publish(shape{code: bad}, "", v1.ReasonRolloutHalted)
		w.remove(key{revisions, "app-1"})
		w.remove(key{revisions, "app-2"})
		w.advance(rolloutTime)
		w.expect(template, v1.ReasonRolloutHalted, "revision 2 is halted")
		w.expect(tenantB, v1.ReasonInvalid, "revision 1", "is not stored")
		assert.Equal(t, []string{"2", ".1"}, []string{w.field(key{revisions, "app-2"}, ".revision}{.rolledOut"), w.code("b")})

		w.publish(shape{code: "3"}, "", v1.ReasonReady, "2 of 2")
	})
}

func TestAnInstanceThatCouldNotGoBackStillHaltsTheNextRevision(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withTenants(shape{}, "")
		w.publish(shape{schema: "2"}, "", v1.ReasonReady)
		w.rollBack(template, 1, "")
		w.expect(tenantA, v1.ReasonRollbackBlocked, "publish a new revision")
		w.publish(shape{schema: fails}, "Revert", v1.ReasonRolloutHalted, "default/a failed")
		w.expect(tenantA, v1.ReasonRollbackBlocked, "the Job failed", "does not go back")
		assert.Equal(t, []string{"1.1", "1.2"}, w.runs("b"))
	})
}
