package testcluster

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// PodLabel on a pod, or in a pod template, picks the pod's fate. Without it a
// pod turns Ready at once, and a Job's pod then succeeds.
const PodLabel = "test.sheaf.dev/pod"

// Values of [PodLabel].
const (
	// PodPending stays Pending on its node until the label is removed from the pod.
	PodPending = "pending"
	// PodCrashLoop is Running and in CrashLoopBackOff, for good. A Ready pod
	// that is given this label stops being Ready.
	PodCrashLoop = "crashloop"
	// PodFail ends in phase Failed, with exit code 1. A Job with backoffLimit 0
	// fails with it.
	PodFail = "fail"
	// PodRunning is a Job's pod that runs until the label is removed from the
	// pod, and then succeeds.
	PodRunning = "running"
)

//go:embed stages.yaml
var ownStages []byte

// kwokStages are the stages taken from kwok's module, each with the values of
// PodLabel that it must leave alone. Of two stages that match, kwok picks one
// at random.
var kwokStages = []struct {
	file   string
	except []any
}{
	{file: "node/fast/node-initialize.yaml"},
	{file: "node/heartbeat-with-lease/node-heartbeat-with-lease.yaml"},
	{file: "pod/fast/pod-ready.yaml", except: []any{PodPending, PodCrashLoop, PodFail}},
	{file: "pod/fast/pod-complete.yaml", except: []any{PodRunning, PodCrashLoop, PodFail}},
	{file: "pod/fast/pod-delete.yaml"},
}

// writeStages writes kwok's configuration and returns its path.
func (c *Cluster) writeStages(ctx context.Context) (string, error) {
	source, err := kwokTool.source(ctx)
	if err != nil {
		return "", err
	}
	config := ownStages
	for _, s := range kwokStages {
		stage, err := os.ReadFile(filepath.Join(source, "kustomize", "stage", s.file))
		if err != nil {
			return "", err
		}
		if len(s.except) > 0 {
			stage, err = excludePods(stage, s.except)
			if err != nil {
				return "", fmt.Errorf("kwok's stage %s: %w", s.file, err)
			}
		}
		config = slices.Concat(config, []byte("\n---\n"), stage)
	}
	path := c.path("kwok-stages.yaml")
	return path, os.WriteFile(path, config, 0o600)
}

// excludePods narrows a stage to the pods whose PodLabel has none of the values.
func excludePods(stage []byte, values []any) ([]byte, error) {
	var object map[string]any
	if err := yaml.Unmarshal(stage, &object); err != nil {
		return nil, err
	}
	field := []string{"spec", "selector", "matchExpressions"}
	expressions, _, err := unstructured.NestedSlice(object, field...)
	if err != nil {
		return nil, err
	}
	expressions = append(expressions, map[string]any{
		"key":      fmt.Sprintf(".metadata.labels[%q]", PodLabel),
		"operator": "NotIn",
		"values":   values,
	})
	if err := unstructured.SetNestedSlice(object, expressions, field...); err != nil {
		return nil, err
	}
	return yaml.Marshal(object)
}
