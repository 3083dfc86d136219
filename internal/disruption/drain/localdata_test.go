package drain

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestOnlyADrainThatAnEarlierReleaseBeganKeepsTheOldDefault(t *testing.T) {
	begun := []v1.NodeStatus{{Name: "a"}}
	for name, c := range map[string]struct {
		status          v1.NodeDrainStatus
		absent, yes, no localDataPolicy
	}{
		"new":           {v1.NodeDrainStatus{}, keepUnlessSafe, keepUnlessSafe, keepNone},
		"found no node": {v1.NodeDrainStatus{ObservedGeneration: 1}, keepUnlessSafe, keepUnlessSafe, keepNone},
		"begun":         {v1.NodeDrainStatus{Nodes: begun, KeepsLocalDataByDefault: true}, keepUnlessSafe, keepUnlessSafe, keepNone},
		"begun earlier": {v1.NodeDrainStatus{Nodes: begun}, keepNone, keepAll, keepNone},
	} {
		for keep, want := range map[*bool]localDataPolicy{nil: c.absent, new(true): c.yes, new(false): c.no} {
			assert.Equal(t, want, localDataPolicyOf(&v1.NodeDrain{Spec: v1.NodeDrainSpec{KeepLocalData: keep}, Status: c.status}), name)
		}
	}
}

func TestWhichLocalDataBlocksADrain(t *testing.T) {
	const both = "LocalData: .*volumes cache, memory;"
	for name, c := range map[string]struct {
		pod               traits
		policy            localDataPolicy
		annotation, value string
		blocker           string
	}{
		"by default, despite force": {controlled, keepUnlessSafe, "", "", both + ".*safe-to-evict=true.*--delete-emptydir-data"},
		"may be deleted":            {controlled, keepNone, "", "", ""},
		"has finished":              {finished, keepUnlessSafe, "", "", ""},
		"is terminating":            {terminating, keepUnlessSafe, "", "", ""},
		"is safe to evict":          {controlled, keepUnlessSafe, annotationSafeToEvict, "true", ""},
		"is not safe to evict":      {controlled, keepUnlessSafe, annotationSafeToEvict, "false", both},
		"lists every volume":        {controlled, keepUnlessSafe, annotationSafeVolumes, "memory, cache", ""},
		"lists one volume":          {controlled, keepUnlessSafe, annotationSafeVolumes, "cache,memory-2", "LocalData: .*volume memory;"},
		"in an earlier drain":       {controlled, keepAll, annotationSafeToEvict, "true", both + ".* can go, set keepLocalData"},
	} {
		t.Run(name, func(t *testing.T) {
			pod, rules := c.pod.pod(), rulesWith(t, bothForces)
			pod.Annotations, rules.localData = map[string]string{c.annotation: c.value}, c.policy
			pod.Spec.Volumes = []corev1.Volume{
				{Name: "cache", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
				{Name: "memory", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}},
				{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{}}},
			}
			assertBlocker(t, c.blocker, rules.decide(podFacts{candidate: pod, elapsed: time.Hour}).blocker)
		})
	}
}
