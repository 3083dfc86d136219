package plan

import (
	"encoding/json"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/kube/podspec"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var configDigestPath = []string{"spec", "template", "metadata", "annotations", v1.AnnotationConfigDigest}

func (r *Resource) rolls() bool {
	setting, _, _ := unstructured.NestedString(r.template, "metadata", "annotations", v1.AnnotationRollOnChange)
	return r.Kind.Group == appsv1.GroupName && setting != "false" &&
		(r.Kind.Kind == "Deployment" || r.Kind.Kind == "StatefulSet" || r.Kind.Kind == "DaemonSet")
}

// linkConfigs orders each workload after the ConfigMaps and Secrets that it may
// use, so that a release which changes both rolls the pods once. These edges block nothing.
func (p *Plan) linkConfigs() {
	for _, r := range p.Resources {
		if !r.rolls() {
			continue
		}
		uses := podspec.Uses(r.Kind.GroupKind(), r.template)
		var dependents []bool
		for _, config := range p.Resources {
			if config.Kind.Group != "" || !config.isSecret() && config.Kind.Kind != "ConfigMap" || config.Namespace != r.Namespace {
				continue
			}
			if !slices.ContainsFunc(uses, func(use podspec.Use) bool {
				return use.Kind == config.Kind.Kind && (use.Name == config.ObjectName || strings.Contains(use.Name, "!{"))
			}) {
				continue
			}
			if dependents == nil {
				dependents = p.Graph.Reverse().Reach(r.Index)
			}
			// One that depends on the workload would roll it for ever.
			if !dependents[config.Index] {
				r.configs = append(r.configs, config)
				p.Graph[r.Index] = append(p.Graph[r.Index], config.Index)
			}
		}
	}
}

// setConfigDigests puts a digest of each ConfigMap and Secret that the pods use on
// their template. One that is missing, not as declared or no longer declared keeps
// its last digest: new pods might not start without it.
func (r *Resource) setConfigDigests(f Facts, wanted *unstructured.Unstructured) error {
	if !r.rolls() {
		return nil
	}
	var before map[string]string
	if f.Live != nil {
		stored, _, _ := unstructured.NestedString(f.Live.Object, configDigestPath...)
		_ = json.Unmarshal([]byte(stored), &before) // Unreadable is as good as absent.
	}

	digests := map[string]string{}
	for _, use := range podspec.Uses(r.Kind.GroupKind(), wanted.Object) {
		id := use.Kind + "/" + use.Name
		at := slices.IndexFunc(r.configs, func(c *Resource) bool {
			return c.Kind.Kind == use.Kind && c.ObjectName == use.Name && f.Outcomes[c.Index].Current
		})
		if at >= 0 {
			live := f.Outcomes[r.configs[at].Index].Live.Object
			digests[id] = drift.Digest([]any{id, live["data"], live["binaryData"]})
		} else if before[id] != "" {
			digests[id] = before[id]
		}
	}
	if len(digests) == 0 {
		return nil
	}
	text, err := json.Marshal(digests)
	if err != nil {
		return err
	}
	return unstructured.SetNestedField(wanted.Object, string(text), configDigestPath...)
}
