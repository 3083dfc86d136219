package plan

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/kube/podspec"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var configDigestPath = []string{"spec", "template", "metadata", "annotations", v1.AnnotationConfigDigest}

func (r *Resource) annotation(key string) string {
	value, _, _ := unstructured.NestedString(r.template, "metadata", "annotations", key)
	return value
}

// replacesPods reports whether a change of the object's pod template replaces running pods.
func (r *Resource) replacesPods() bool {
	return r.Kind.Group == appsv1.GroupName && (r.Kind.Kind == "Deployment" || r.Kind.Kind == "StatefulSet" || r.Kind.Kind == "DaemonSet")
}

// rolls reports whether the object gets new pods when their ConfigMaps and Secrets change.
func (r *Resource) rolls() bool {
	return r.replacesPods() && r.annotation(v1.AnnotationRollOnChange) != "false" || r.isJob() && r.annotation(v1.AnnotationRerunOnChange) == "true"
}

// configDigests returns the digests that an object, which may be nil, has by ConfigMap and Secret.
func configDigests(obj *unstructured.Unstructured) (digests map[string]string) {
	if obj == nil {
		return nil
	}
	stored, _, _ := unstructured.NestedString(obj.Object, configDigestPath...)
	if annotations := obj.GetAnnotations(); annotations[v1.AnnotationAdoptedTemplate] != "" {
		stored = annotations[v1.AnnotationConfigDigest]
	}
	_ = json.Unmarshal([]byte(stored), &digests) // An unreadable annotation counts as absent.
	return digests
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
			// A ConfigMap or Secret that depends on the workload is skipped, or it could restart the pods for ever.
			if !dependents[config.Index] {
				r.configs = append(r.configs, config)
				p.Graph[r.Index] = append(p.Graph[r.Index], config.Index)
			}
		}
	}
}

// setConfigDigests puts a digest of what the pods use of each ConfigMap and Secret on
// their template. One that is missing, not as declared or no longer declared keeps
// its last digest: new pods might not start without it. It returns the record's UsedKeys.
func (r *Resource) setConfigDigests(f Facts, wanted *unstructured.Unstructured) (usedKeys map[string]string, err error) {
	if !r.rolls() {
		return nil, nil
	}
	before := configDigests(f.Live)
	digests, usedKeys := map[string]string{}, map[string]string{}
	for use, keys := range podspec.Keys(r.Kind.GroupKind(), wanted.Object) {
		id := use.Kind + "/" + use.Name
		digests[id], usedKeys[id] = before[id], f.Record.UsedKeys[id]
		at := slices.IndexFunc(r.configs, func(c *Resource) bool {
			return c.Kind.Kind == use.Kind && c.ObjectName == use.Name && f.Outcomes[c.Index].Current
		})
		if at >= 0 {
			digests[id], usedKeys[id] = r.plan.nextDigest(id, f.Outcomes[r.configs[at].Index], keys, digests[id], usedKeys[id])
		}
	}
	for _, byID := range []map[string]string{digests, usedKeys} {
		maps.DeleteFunc(byID, func(_, digest string) bool { return digest == "" })
	}
	if len(digests) == 0 {
		return nil, nil
	}
	text, err := json.Marshal(digests)
	if err != nil {
		return nil, err
	}
	return usedKeys, unstructured.SetNestedField(wanted.Object, string(text), configDigestPath...)
}

// keepSalt returns the salt for the status: the stored one, or a new one once a workload rolls with a Secret.
func (p *Plan) keepSalt(stored string) string {
	p.salt = stored
	if stored == "" && slices.ContainsFunc(p.Resources, func(r *Resource) bool { return slices.ContainsFunc(r.configs, (*Resource).isSecret) }) {
		p.salt = rand.Text()
	}
	return p.salt
}

// nextDigest returns the digest for the pod template. It covers only the keys that the pods use, and is salted for
// a Secret. If the last digest was computed in another way, it is kept until a used key changes, since replacing
// it would restart the pods. usedKeys is stored in the record, so that a later pass can detect that change.
func (p *Plan) nextDigest(id string, config Outcome, keys sets.Set[string], last, lastUsedKeys string) (digest, usedKeys string) {
	plain := digestOfKeys(id, config.Live, keys)
	digest, otherSalt := plain, false
	if kube.IsSecret(config.Live) {
		// The prefix tells which salt a digest has.
		prefix := drift.Digest(p.salt)[:6] + "."
		digest = prefix + drift.Digest([]string{p.salt, plain})
		otherSalt = strings.Contains(last, ".") && !strings.HasPrefix(last, prefix)
	}
	usedKeys = drift.Digest([]string{last, digest})
	switch {
	case digest == last:
	case lastUsedKeys == usedKeys, last == plain, lastUsedKeys == drift.Digest([]string{last, plain}), last == digestOfKeys(id, config.Live, nil),
		// The old salt was lost with an earlier Bundle, as in a restore. An adopted or external Secret is then assumed to be unchanged.
		otherSalt && lastUsedKeys == "" && (config.Record.Adopted || config.Record.External):
		return last, usedKeys
	}
	return digest, ""
}

// digestOfKeys covers every key if keys is nil.
func digestOfKeys(id string, config *unstructured.Unstructured, keys sets.Set[string]) string {
	parts := []any{id, nil, nil}
	for i, name := range []string{"data", "binaryData"} {
		values, _ := config.Object[name].(map[string]any)
		values = maps.Clone(values)
		maps.DeleteFunc(values, func(key string, _ any) bool { return keys != nil && !keys.Has(key) })
		if len(values) > 0 {
			parts[i+1] = values
		}
	}
	return drift.Digest(parts)
}
