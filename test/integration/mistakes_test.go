package integration

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestABadBundleNamesResourceAndCauseDeletesNothingAndHarmsNoOther(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		w.start(oneWorker)
		w.Define("Widget")
		w.Define("Garbled", Annotated(v1.AnnotationReadyWhen, "self.status.phase =="))
		// This is priced by the square of the text's length, yet is quick to run.
		w.Define("Costly", Annotated(v1.AnnotationReadyWhen, "self.text.contains(self.text)"))

		for i, c := range []struct {
			name      string
			resources []string
			words     []string
			// inSpec says that the spec alone shows the fault, so that no object may be written.
			inSpec bool
		}{
			{"a cycle", []string{ConfigMap("culprit", "b"), ConfigMap("b", "c"), ConfigMap("c", "culprit")}, []string{"culprit -> b -> c -> culprit"}, true},
			{"an unknown resource", []string{ConfigMap("culprit", "nowhere")}, []string{"nowhere"}, true},
			{"an undeclared name", []string{ConfigMapOf("culprit", "!{typo}")}, []string{"typo", "data.key"}, true},
			{"a path that does not parse", []string{Consumer("culprit", "sound", "data[")}, []string{"data["}, true},
			{"an object with no name", []string{Resource("culprit", `{apiVersion: v1, kind: ConfigMap}`)}, []string{"metadata.name"}, true},
			{"no object", []string{"- {name: culprit, spec: {object: {}}}"}, []string{"apiVersion is missing"}, true},
			{"an object declared twice", []string{ConfigMap("twin"), Resource("culprit", `{apiVersion: v1, kind: ConfigMap, metadata: {name: twin}}`)}, []string{"twice", "twin"}, true},
			{"a path with several matches", []string{WidgetOf("list", "{items: [a, b]}"), Consumer("culprit", "list", "spec.items[*]")}, []string{"2 values"}, false},
			{"a rule that does not parse", []string{Resource("culprit", `{apiVersion: $GROUP/v1, kind: Garbled, metadata: {name: a}}`)}, []string{v1.AnnotationReadyWhen, "garbleds"}, false},
			{"a rule that costs too much", []string{Resource("culprit", `{apiVersion: $GROUP/v1, kind: Costly, metadata: {name: a}, text: `+strings.Repeat("x", 20000)+`}`)}, []string{v1.AnnotationReadyWhen, "cost limit"}, false},
			{"an invalid value", []string{Resource("culprit", `{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{port: 70000, protocol: TCP}]}}`)}, []string{"70000"}, false},
			{"an unknown field", []string{Resource("culprit", `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, dta: {}}`)}, []string{"dta"}, false},
			{"a value of the wrong type", []string{Resource("culprit", `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {port: 80}}`)}, []string{"port", "got 80; quote it"}, false},
		} {
			t.Log(c.name)
			name := fmt.Sprint("app-", i)
			sound := func(value string) string {
				return Resource("sound", `{apiVersion: v1, kind: ConfigMap, metadata: {name: `+name+`}, data: {key: `+value+`}}`)
			}
			dropped := ConfigMap(name + "-dropped")
			w.Bundle(name, sound("before"), dropped)
			w.AwaitReady(name)

			w.Bundle(name, append(c.resources, sound("after"))...)
			reason := v1.ReasonInvalid
			if slices.Contains(c.words, "cost limit") {
				reason = v1.ReasonLimitExceeded
			}
			s := w.AwaitStalled(name, reason, append(c.words, `"culprit"`)...)
			assert.Equal(t, v1.StateError, s.Of("culprit").State)
			assert.Equal(t, c.inSpec, w.Field("ConfigMap/"+name, ".data.key") == "before", "whether the sound resource was held back")
			assert.True(t, w.Exists("ConfigMap/"+name+"-dropped"))

			w.Bundle("bystander", ConfigMapOf("bystander", name))
			w.AwaitField("ConfigMap/bystander", ".data.key", name)

			w.Bundle(name, sound("fixed"), dropped)
			w.AwaitReady(name)
		}
		for _, name := range w.Deletions() {
			assert.NotContains(t, name, "app-")
		}
	})
}

func TestAdmissionRefusesWhatTheSchemaCan(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		many := make([]string, v1.MaxResources+1)
		for i := range many {
			many[i] = ConfigMap(fmt.Sprint("item-", i))
		}
		refused := map[string]string{
			"spec.resources":                     BundleManifest("app", "", many...),
			"duplicate":                          BundleManifest("app", "", ConfigMap("a"), ConfigMap("a")),
			"spec.disruptionBudget.minAvailable": BundleManifest("app", "disruptionBudget: {minAvailable: half}"),
		}
		if w.Since(25) {
			refused["not both"] = BundleManifest("app", "disruptionBudget: {minAvailable: 1, maxUnavailable: 1}")
		}
		for words, manifest := range refused {
			_, err := w.TryApply(Tester, w.Parse(manifest))
			require.Error(t, err, words)
			assert.Contains(t, strings.ToLower(err.Error()), strings.ToLower(words))
		}
		assert.False(t, w.Exists("Bundle/app"))
	})
}

// One Bundle that cannot be decoded would fail the controller's whole list.
func TestABudgetCountThatNoClientCouldDecodeIsRefused(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		for _, count := range []string{"-1", "2147483648", "1.0e+30", "1.5"} {
			for _, manifest := range []string{
				BundleManifest("app", "disruptionBudget: {maxUnavailable: "+count+"}"),
				BundleManifest("app", "", Having(Workload("Deployment", "web"), "disruptionBudget: {minAvailable: "+count+"}")),
			} {
				_, err := w.TryApply(Tester, w.Parse(manifest))
				assert.ErrorContains(t, err, "disruptionBudget", count)
			}
		}
		w.BundleWith("app", "disruptionBudget: {maxUnavailable: 2147483647}")
		w.BundleWith("app", "disruptionBudget: {maxUnavailable: 50%}")
	})
}

func TestABundleAtTheLimitIsAcceptedAndReportedOnInFull(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		// All wait for a kind that never comes, which spares the server a thousand objects.
		many := []string{Widget("item-0")}
		for i := 1; i < v1.MaxResources; i++ {
			many = append(many, ConfigMap(fmt.Sprint("item-", i), fmt.Sprint("item-", i-1)))
		}
		w.Bundle("app", many...)
		s := w.AwaitUnready("app", v1.ReasonKindNotFound, `"item-0"`)
		assert.Equal(t, "0/1000", s.Ready)
		assert.Len(t, s.Resources, v1.MaxResources)
	})
}

func TestAFixedBundleIsNeverStalledByTheErrorOfTheGenerationBefore(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", ConfigMap("first"))
		w.AwaitReady("app")
		w.Bundle("app", ConfigMap("first", "unknown"))
		w.AwaitStalled("app", v1.ReasonInvalid)

		before := len(cluster.Since(0))

		// The account's informer has yet to sync when the new generation is first reported.
		w.BundleWith("app", "serviceAccountName: absent", ConfigMap("first"))
		w.AwaitStalled("app", v1.ReasonForbidden, "absent")
		for _, change := range cluster.Since(before) {
			var b v1.Bundle
			require.NoError(t, json.Unmarshal([]byte(Inline(change.After)), &b))
			if s := (Status{BundleStatus: b.Status}); s.ObservedGeneration == b.Generation && b.Spec.ServiceAccountName != "" {
				assert.NotContains(t, s.ReadyCondition().Message, "refused the Bundle's spec")
				assert.True(t, !s.Is(v1.ConditionStalled) || strings.Contains(s.ReadyCondition().Message, "absent"))
			}
		}
	})
}
