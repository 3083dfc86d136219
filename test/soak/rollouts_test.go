package soak

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const members, maxConcurrent = 6, 2

// fleet is the model of a template's instances. Each has a ConfigMap, which is ready once the test has copied its value to the annotation "seen".
type fleet struct {
	// value is that of the template.
	value string
}

func memberTemplate(value string) *unstructured.Unstructured {
	return manifest(templates, "member", "", fmt.Sprintf(`spec: {api: {kind: Member}, rollout: {maxConcurrent: %d, soak: 100ms}, bundle: {resources: [{name: main,
		readyWhen: "self.metadata.annotations[?'seen'].orValue('') == self.data.value", failedWhen: "self.data.value.startsWith('bad')",
		spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: "!{instance.metadata.name}"}, data: {value: %q}}}}]}}`, maxConcurrent, value))
}

// publishFirst has a controller that meets no fault make the instances Ready.
func (s *soak) publishFirst() {
	s.apply(templates, memberTemplate(""))
	s.revive()
	for i := range members {
		s.apply(instances, manifest(instances, fmt.Sprint("member-", i), "", ""))
	}
	s.await("the instances", func(context.Context) error {
		var f findings
		s.fleet.checkConverged(s.survey(), &f)
		return errors.Join(f...)
	})
}

func (s *soak) publish(bad bool) {
	s.fleet.value = s.fresh(map[bool]string{true: "bad", false: "good"}[bad])
	s.apply(templates, memberTemplate(s.fleet.value))
}

func (s *soak) publishAny(*bundle) bool {
	s.publish(s.edits.IntN(4) == 0)
	return true
}

// changing returns the ConfigMaps that have a good value which the test has not let become ready.
func changing(maps []unstructured.Unstructured) (found []*corev1.ConfigMap) {
	for _, obj := range maps {
		if m := convert[corev1.ConfigMap](obj.Object); strings.HasPrefix(m.Data["value"], "good") && m.Annotations["seen"] != m.Data["value"] {
			found = append(found, m)
		}
	}
	return found
}

func checkConcurrency(maps []unstructured.Unstructured, f *findings) {
	if count := len(changing(maps)); count > maxConcurrent {
		f.add("%d instances are changing, and maxConcurrent is %d", count, maxConcurrent)
	}
}

func (s *soak) letInstancesFinish(*bundle) bool {
	var f findings
	maps := s.list(configMaps)
	checkConcurrency(maps, &f)
	require.NoError(s.t, errors.Join(f...))
	for _, m := range changing(maps) {
		s.set(configMaps, m.Name, m.Data["value"], "metadata", "annotations", "seen")
	}
	return len(changing(maps)) > 0
}

// letAllFinish also resumes a rollout that a refusal of the restarting server has halted.
func (s *soak) letAllFinish() {
	s.letInstancesFinish(nil)
	s.letPodsStart(nil)
	if convert[v1.BundleTemplate](s.list(templates)[0].Object).Status.Rollout.Halted != "" {
		s.set(templates, "member", s.fresh("retry"), "metadata", "annotations", v1.AnnotationRetry)
	}
}

func (m *fleet) checkConverged(seen survey, f *findings) {
	s := seen.template.Status
	if s.ObservedGeneration != seen.template.Generation || !meta.IsStatusConditionTrue(s.Conditions, v1.ConditionReady) || s.Instances.Ready != members || s.Instances.Updated != members {
		f.add("the rollout is not over: %s", inline(s))
	}
	for i := range members {
		if live := seen.objects[fmt.Sprint("member-", i)]; live == nil || convert[corev1.ConfigMap](live.Object).Data["value"] != m.value {
			f.add("instance %d does not have the value %q", i, m.value)
		}
	}
}
