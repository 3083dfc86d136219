package plan

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"math/big"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/redact"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const defaultGeneratedLength = 32

func (r *Resource) checkGenerate() {
	at := r.field("generate")
	switch {
	case len(r.Generate) == 0 || r.ObjectName == "":
	case !r.isSecret() || r.External():
		r.invalid(at, "generate is only for a Secret that the Bundle writes")
	case r.UpdatePolicy != "" && r.UpdatePolicy != v1.UpdateApply:
		r.invalid(at, "generate needs updatePolicy Apply")
	}
	for i, g := range r.Generate {
		if r.declaresKey(g.Key) {
			r.invalid(at.Index(i), "the Secret declares the key %q, and generates it too; keep one", g.Key)
		}
	}
}

func (r *Resource) declaresKey(key string) bool {
	return drift.Field("data", key).Get(r.template) != nil || drift.Field("stringData", key).Get(r.template) != nil
}

func hasValue(secret *unstructured.Unstructured, key string) bool {
	return secret != nil && cmp.Or(drift.Field("data", key).Get(secret.Object), "") != ""
}

// generatedKeys returns the keys that have a generated value. A key that is removed from generate keeps its
// value, until a new spec declares a value for it.
func (r *Resource) generatedKeys(record v1.ResourceStatus, live *unstructured.Unstructured) []string {
	keys := slices.Clone(record.Generated.Keys)
	for _, g := range r.Generate {
		keys = append(keys, g.Key)
	}
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool {
		return !hasValue(live, key) || r.declaresKey(key) && !IsRollback(r.plan.Bundle)
	})
}

// preserveGenerated leaves the generated values out of the digests, and has each write send their live values.
// It returns the keys that need a value.
func (r *Resource) preserveGenerated(f Facts, wanted *unstructured.Unstructured, p *preserved) []v1.GeneratedKey {
	kept := r.generatedKeys(f.Record, f.Live)
	missing := slices.DeleteFunc(slices.Clone(r.Generate), func(g v1.GeneratedKey) bool { return hasValue(f.Live, g.Key) })
	for _, g := range missing {
		kept = append(kept, g.Key)
	}
	for _, key := range kept {
		_ = unstructured.SetNestedField(wanted.Object, "", "data", key) // The server reports data that is not a map.
		p.ignored = append(p.ignored, drift.Field("data", key))
	}
	p.edited = p.edited || len(missing) > 0
	return missing
}

// fillGenerated puts new random values into a write, so its result does not follow from the facts alone.
func (w *Write) fillGenerated(keys []v1.GeneratedKey, secrets *redact.Secrets) {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	for _, g := range keys {
		value := make([]byte, cmp.Or(g.Length, defaultGeneratedLength))
		for i := range value {
			n, _ := rand.Int(rand.Reader, big.NewInt(int64(len(alphabet)))) // That reader never fails.
			value[i] = alphabet[n.Int64()]
		}
		secrets.Add(string(value))
		drift.Field("data", g.Key).Set(w.Object.Object, base64.StdEncoding.EncodeToString(value))
		if w.Action == Repair {
			w.Action = Update
		}
	}
}
