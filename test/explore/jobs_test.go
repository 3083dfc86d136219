package explore

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestAFailedMigrationStaysFailedWhenItsInstanceIsPinned(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withTenants(shape{code: "1"}, "")
		w.publish(shape{code: "2"}, "", v1.ReasonReady)
		w.inputs(tenantA, "schema: "+fails, v1.ReasonFailed)
		w.annotate(tenantA, v1.AnnotationTemplateRevision, "1")
		w.expect(tenantA, v1.ReasonFailed)
		assert.Equal(t, "1", w.field(tenantA, ".status.templateRevision"))
		assert.Equal(t, "1.1", w.field(web("a"), ".data.run"))

		w.remove(migration("a"))
		w.expect(tenantA, v1.ReasonRollbackBlocked, "no success of this run of Job a-migrate is on record")
		w.annotate(tenantA, v1.AnnotationRetry, "1")
		w.expect(tenantA, v1.ReasonFailed)
		assert.Equal(t, []string{"1.1", "fails.1", "fails.1"}, w.runs("a"))
	})
}

func TestAFailedMigrationStaysFailedWhenItsInstanceIsReverted(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withTenants(shape{code: "1"}, "")
		// The revision fails for b alone, after a has taken it.
		w.apply(key{configMaps, "b-more"}, "{apiVersion: v1, kind: ConfigMap, metadata: {name: b-more}}")
		w.apply(template, appTemplate(shape{code: "2"}, "Revert", resource("more", "", `{apiVersion: v1, kind: ConfigMap, metadata: {name: "`+ownName+`-more"}}`)))
		w.advance(moment / 2)
		w.inputs(tenantA, "schema: "+fails, v1.ReasonFailed)
		assert.Equal(t, "2", w.field(tenantA, ".status.templateRevision"))

		w.advance(rolloutTime)
		w.expect(template, v1.ReasonRolloutHalted, "default/b failed", "It is reverted")
		w.expect(tenantA, v1.ReasonFailed)
		assert.Equal(t, "1", w.field(tenantA, ".status.templateRevision"))
		assert.Equal(t, "1.1", w.field(web("a"), ".data.run"))
		assert.Equal(t, []string{"1.1", "fails.1"}, w.runs("a"))
	})
}

func TestGoingBackRunsNoJobOfAChild(t *testing.T) {
	for child, owner := range map[string]string{"instance": "shop-part", "bundle": "shop-child"} {
		inWorld(t, func(w *world) {
			w.withParts()
			first := shape{history: "Stall", child: child, schema: "1"}
			w.release(first, v1.ReasonReady)
			w.release(shape{history: "Stall", child: child, schema: "2"}, v1.ReasonReady)
			w.rollBack(shop, 1, ":force")
			w.expect(shop, v1.ReasonRolledBack, "Revision 1 is running")
			assert.Equal(t, "1", w.field(web(owner), ".data.run"))
			w.release(first, v1.ReasonReady)
			assert.Equal(t, []string{"1", "2"}, w.runs(owner))
		})
	}
}

func TestAChildThatGoingBackCreatesRunsItsJobOnlyOnRequest(t *testing.T) {
	inWorld(t, func(w *world) {
		child := key{bundles, "shop-child"}
		w.release(shape{history: "Stall", child: "bundle"}, v1.ReasonReady)
		w.release(shape{history: "Stall"}, v1.ReasonReady)
		w.rollBack(shop, 1, "")
		w.expect(child, v1.ReasonRollbackBlocked, "of Bundle shop-child a new value to run it")
		assert.Len(t, w.runs(child.name), 1)
		w.annotate(child, v1.AnnotationRetry, "1")
		w.expect(shop, v1.ReasonRolledBack, "Revision 1 is running")
		assert.Len(t, w.runs(child.name), 2)
	})
}

func TestAMigrationThatMayHaveStartedBlocksARollback(t *testing.T) {
	for name, c := range map[string]struct {
		fields, edit string
		want         v1.Reason
	}{
		"no pod has run":            {want: v1.ReasonRolledBack},
		"suspended in mid-run":      {edit: "spec: {suspend: true}", want: v1.ReasonRollbackBlocked},
		"run by another controller": {fields: "managedBy: example.com/queue,", want: v1.ReasonRollbackBlocked},
		"its evictions are ignored": {fields: "podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: 'True'}]}]},", want: v1.ReasonRollbackBlocked},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.release(shape{history: "Stall"}, v1.ReasonReady)
				w.apply(shop, bundleManifest("shop", strings.Replace(shape{history: "Stall", schema: hangs}.spec("shop"), "spec: {template:", "spec: {"+c.fields+" template:", 1)))
				w.expect(shop, v1.ReasonProgressing)
				w.patchAs(standIn, migration("shop"), "status: {active: 0, ready: 0}", "status")
				if c.edit != "" {
					w.patch(migration("shop"), c.edit)
				}
				w.rollBack(shop, 1, "")
				w.expect(shop, c.want)
				assert.Equal(t, c.want == v1.ReasonRollbackBlocked, w.get(migration("shop")) != nil)
			})
		})
	}
}

func TestTheNewBundleOfAPinnedInstanceRunsItsMigration(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withTenants(shape{code: "1", claim: "data", policy: "Delete"}, "")
		w.publish(shape{code: "2", claim: "data", policy: "Delete"}, "", v1.ReasonReady)
		w.annotate(tenantA, v1.AnnotationTemplateRevision, "1")
		w.expect(tenantA, v1.ReasonReady)
		w.remove(key{bundles, "a"})
		w.expect(tenantA, v1.ReasonReady)
		assert.Equal(t, ".1", w.code("a"))
		assert.Len(t, w.runs("a"), 2)
	})
}

func TestARetryOfAFailedRunDoesNotRunTheOneThatARollbackRestores(t *testing.T) {
	inWorld(t, func(w *world) {
		w.release(shape{history: "Stall"}, v1.ReasonReady)
		w.release(shape{history: "Stall", schema: fails}, v1.ReasonFailed)
		w.patch(migration("shop"), "metadata: {finalizers: [example.com/slow]}")
		w.annotate(shop, v1.AnnotationRetry, "1")
		w.expect(shop, v1.ReasonProgressing, "is being deleted")
		w.rollBack(shop, 1, ":force")
		w.advance(moment)
		w.patch(migration("shop"), "metadata: {finalizers: null}")
		w.expect(shop, v1.ReasonRolledBack, "Revision 1 is running")
		assert.Equal(t, []string{"1", fails}, w.runs("shop"))
	})
}

func TestAJobThatWasDeletedForAReplacementDoesNotRunAgainWhenTheEditIsUndone(t *testing.T) {
	for schema, result := range map[string]v1.Reason{"1": v1.ReasonReady, fails: v1.ReasonFailed} {
		t.Run(schema, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.release(shape{schema: schema}, result)
				w.setLingering(migration("shop"), true)
				w.release(shape{schema: "2"}, v1.ReasonProgressing)
				w.release(shape{schema: schema}, result)
				w.setLingering(migration("shop"), false)
				w.advance(moment)
				w.expect(shop, result)
				assert.Equal(t, []string{schema}, w.runs("shop"))

				w.release(shape{schema: "2"}, v1.ReasonReady)
				w.release(shape{schema: schema}, result)
				assert.Equal(t, []string{schema, "2", schema}, w.runs("shop"))
			})
		})
	}
}
