// Package compact keeps cached Bundles small. The resources of a large one are compressed between its passes.
package compact

import (
	"bytes"
	"compress/flate"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// A Bundle is large from this many bytes of manifests and references.
const largeBytes = 256 << 10

// marker is the name of the one resource that holds all the compressed resources. The schema allows no such name.
const marker = "#compressed"

// Large reports whether a Bundle's resources take much memory, or would if they were expanded.
func Large(b *v1.Bundle) bool {
	const perReference = 128
	size := 0
	for _, r := range b.Spec.Resources {
		size += rawSize(r.Spec.Object)
		for _, ref := range r.References {
			size += perReference*(1+len(ref.With)) + len(ref.Path) + len(ref.Expression) + rawSize(ref.Default) + rawSize(ref.Example)
		}
	}
	return size > largeBytes || compressed(b)
}

func rawSize(raw *runtime.RawExtension) int { return len(ptr.Deref(raw, runtime.RawExtension{}).Raw) }

func compressed(b *v1.Bundle) bool {
	return len(b.Spec.Resources) == 1 && b.Spec.Resources[0].Name == marker
}

// Shrink returns a copy of a Bundle for a cache, without managedFields, kubectl's last-applied annotation and the spare
// capacity that decoding leaves in slices. The resources of a large Bundle are compressed, so read them only after Expand.
func Shrink(b *v1.Bundle) *v1.Bundle {
	small := *b
	small.ManagedFields = nil
	if Large(b) && !compressed(b) {
		var data bytes.Buffer
		// The level is valid, API types marshal, and a buffer takes every write.
		out, _ := flate.NewWriter(&data, flate.BestSpeed)
		_ = json.NewEncoder(out).Encode(b.Spec.Resources)
		_ = out.Close()
		small.Spec.Resources = []v1.Resource{{Name: marker, Spec: v1.ResourceSpec{Object: &runtime.RawExtension{Raw: data.Bytes()}}}}
	}
	b = small.DeepCopy()
	delete(b.Annotations, corev1.LastAppliedConfigAnnotation)
	shareStrings(b.Status.Resources)
	return b
}

// shareStrings keeps one copy of each text that the records repeat.
func shareStrings(records []v1.ResourceStatus) {
	known := map[string]string{}
	share := func(text *string) {
		if first, found := known[*text]; found {
			*text = first
		} else {
			known[*text] = *text
		}
	}
	for i := range records {
		r := &records[i]
		for _, text := range []*string{&r.Name, &r.ObjectName, &r.Namespace, &r.Kind, &r.Message, (*string)(&r.Reason), (*string)(&r.State)} {
			share(text)
		}
		for j := range r.DependsOn {
			share(&r.DependsOn[j])
		}
	}
}

// Expand restores the resources of a Bundle that may have come from Shrink.
func Expand(b *v1.Bundle) error {
	if !compressed(b) {
		return nil
	}
	data := b.Spec.Resources[0].Spec.Object.Raw
	b.Spec.Resources = nil
	return json.NewDecoder(flate.NewReader(bytes.NewReader(data))).Decode(&b.Spec.Resources)
}
