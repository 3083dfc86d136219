package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestABadBundleNamesResourceAndCauseDeletesNothingAndHarmsNoOther(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.start("--workers=1")
	w.define("Widget")
	w.define("Garbled", annotated(v1.AnnotationReadyWhen, "self.status.phase =="))
	// This is priced by the square of the text's length, yet is quick to run.
	w.define("Costly", annotated(v1.AnnotationReadyWhen, "self.text.contains(self.text)"))

	for i, c := range []struct {
		name      string
		resources []string
		words     []string
		// inSpec says that the spec alone shows the fault, so that no object may be written.
		inSpec bool
	}{
		{"a cycle", []string{configMap("culprit", "b"), configMap("b", "c"), configMap("c", "culprit")}, []string{"culprit -> b -> c -> culprit"}, true},
		{"an unknown resource", []string{configMap("culprit", "nowhere")}, []string{"nowhere"}, true},
		{"an undeclared name", []string{configMapOf("culprit", "!{typo}")}, []string{"typo", "data.key"}, true},
		{"a path that does not parse", []string{consumer("culprit", "sound", "data[")}, []string{"data["}, true},
		{"an object with no name", []string{resource("culprit", `{apiVersion: v1, kind: ConfigMap}`)}, []string{"metadata.name"}, true},
		{"no object", []string{"- {name: culprit, spec: {object: {}}}"}, []string{"apiVersion is missing"}, true},
		{"an object declared twice", []string{configMap("twin"), resource("culprit", `{apiVersion: v1, kind: ConfigMap, metadata: {name: twin}}`)}, []string{"twice", "twin"}, true},
		{"a path with several matches", []string{widgetOf("list", "{items: [a, b]}"), consumer("culprit", "list", "spec.items[*]")}, []string{"2 values"}, false},
		{"a rule that does not parse", []string{resource("culprit", `{apiVersion: $GROUP/v1, kind: Garbled, metadata: {name: a}}`)}, []string{v1.AnnotationReadyWhen, "garbleds"}, false},
		{"a rule that costs too much", []string{resource("culprit", `{apiVersion: $GROUP/v1, kind: Costly, metadata: {name: a}, text: `+strings.Repeat("x", 20000)+`}`)}, []string{v1.AnnotationReadyWhen, "cost limit"}, false},
		{"an invalid value", []string{resource("culprit", `{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{port: 70000, protocol: TCP}]}}`)}, []string{"70000"}, false},
		{"an unknown field", []string{resource("culprit", `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, dta: {}}`)}, []string{"dta"}, false},
		{"a value of the wrong type", []string{resource("culprit", `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {port: 80}}`)}, []string{"port", "got 80; quote it"}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := w.in(t)
			name := fmt.Sprint("app-", i)
			sound := func(value string) string {
				return resource("sound", `{apiVersion: v1, kind: ConfigMap, metadata: {name: `+name+`}, data: {key: `+value+`}}`)
			}
			dropped := configMap(name + "-dropped")
			w.bundle(name, sound("before"), dropped)
			w.awaitReady(name)

			w.bundle(name, append(c.resources, sound("after"))...)
			reason := v1.ReasonInvalid
			if slices.Contains(c.words, "cost limit") {
				reason = v1.ReasonLimitExceeded
			}
			s := w.awaitStalled(name, reason, append(c.words, `"culprit"`)...)
			assert.Equal(t, v1.StateError, s.of("culprit").State)
			assert.Equal(t, c.inSpec, w.field("ConfigMap/"+name, ".data.key") == "before", "whether the sound resource was held back")
			assert.True(t, w.exists("ConfigMap/"+name+"-dropped"))

			w.bundle("bystander", configMapOf("bystander", name))
			w.awaitField("ConfigMap/bystander", ".data.key", name)

			w.bundle(name, sound("fixed"), dropped)
			w.awaitReady(name)
		})
	}
	for _, name := range w.deletions() {
		assert.NotContains(t, name, "app-")
	}
}

func TestAdmissionRefusesWhatTheSchemaCan(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	many := make([]string, v1.MaxResources+1)
	for i := range many {
		many[i] = configMap(fmt.Sprint("item-", i))
	}
	refused := map[string]string{
		"spec.resources":                     bundleManifest("app", "", many...),
		"duplicate":                          bundleManifest("app", "", configMap("a"), configMap("a")),
		"spec.disruptionBudget.minAvailable": bundleManifest("app", "disruptionBudget: {minAvailable: half}"),
	}
	if w.since(25) {
		refused["not both"] = bundleManifest("app", "disruptionBudget: {minAvailable: 1, maxUnavailable: 1}")
	}
	for words, manifest := range refused {
		_, err := w.tryApply(tester, w.parse(manifest))
		require.Error(t, err, words)
		assert.Contains(t, strings.ToLower(err.Error()), strings.ToLower(words))
	}
	assert.False(t, w.exists("Bundle/app"))
}

// One Bundle that cannot be decoded would fail the controller's whole list.
func TestABudgetCountThatNoClientCouldDecodeIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, count := range []string{"-1", "2147483648", "1.0e+30", "1.5"} {
		for _, manifest := range []string{
			bundleManifest("app", "disruptionBudget: {maxUnavailable: "+count+"}"),
			bundleManifest("app", "", having(workload("Deployment", "web"), "disruptionBudget: {minAvailable: "+count+"}")),
		} {
			_, err := w.tryApply(tester, w.parse(manifest))
			assert.ErrorContains(t, err, "disruptionBudget", count)
		}
	}
	w.bundleWith("app", "disruptionBudget: {maxUnavailable: 2147483647}")
	w.bundleWith("app", "disruptionBudget: {maxUnavailable: 50%}")
}

func TestABundleAtTheLimitIsAcceptedAndReportedOnInFull(t *testing.T) {
	t.Parallel()
	w := running(t)
	// All wait for a kind that never comes, which spares the server a thousand objects.
	many := []string{widget("item-0")}
	for i := 1; i < v1.MaxResources; i++ {
		many = append(many, configMap(fmt.Sprint("item-", i), fmt.Sprint("item-", i-1)))
	}
	w.bundle("app", many...)
	s := w.awaitUnready("app", v1.ReasonKindNotFound, `"item-0"`)
	assert.Equal(t, "0/1000", s.Ready)
	assert.Len(t, s.Resources, v1.MaxResources)
}

func TestAFixedBundleIsNeverStalledByTheErrorOfTheGenerationBefore(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.bundle("app", configMap("first"))
	w.awaitReady("app")
	w.bundle("app", configMap("first", "unknown"))
	w.awaitStalled("app", v1.ReasonInvalid)

	bundles, _ := w.locate("Bundle")
	changes, err := bundles.Watch(w.ctx, metav1.ListOptions{ResourceVersion: w.get("Bundle/app").GetResourceVersion(), TimeoutSeconds: new(int64(patience.Seconds()))})
	require.NoError(t, err)
	defer changes.Stop()
	// The account's informer has yet to sync when the new generation is first reported.
	w.bundleWith("app", "serviceAccountName: absent", configMap("first"))
	for change := range changes.ResultChan() {
		var b v1.Bundle
		require.NoError(t, json.Unmarshal([]byte(inline(change.Object)), &b))
		if s := (status{b.Status}); s.ObservedGeneration == b.Generation && b.Spec.ServiceAccountName != "" {
			require.NotContains(t, s.ready().Message, "spec is invalid")
			if s.is(v1.ConditionStalled) {
				assert.Contains(t, s.ready().Message, "absent")
				return
			}
		}
	}
	t.Fatal("the Bundle did not stall on its missing account")
}
