package pack

import (
	"encoding/json"
	"reflect"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/kube/podspec"
)

// annotationRendered, on a workload, records the value that the chart renders for each checksum annotation that keepChecksums has kept.
const annotationRendered = "sheaf.dev/rendered-checksums"

var checksum = regexp.MustCompile(`^[0-9a-f]{40,64}$`)

// comparison holds the objects of Helm's release, and those that are packed now.
type comparison struct{ then, now map[id]*object }

func index(objects []*object) map[id]*object {
	byID := map[id]*object{}
	for _, o := range objects {
		byID[o.id()] = o
	}
	return byID
}

// same reports whether a field of an object is equal on both sides. It is also true if neither side has the object.
func (c comparison) same(of id, path ...string) bool {
	then, now, field := c.then[of], c.now[of], drift.Field(path...)
	return then == now || then != nil && now != nil && reflect.DeepEqual(field.Get(then.Object), field.Get(now.Object))
}

func (c comparison) sameData(of id) bool { return c.same(of, "data") && c.same(of, "binaryData") }

// compareWithRelease finds the hooks that Helm has run as they are now, and the objects that only its release has.
func (p *packer) compareWithRelease(release []*object) {
	c := comparison{index(release), index(p.objects)}
	sameConfig := !slices.ContainsFunc(p.objects, func(o *object) bool { return o.is("ConfigMap", "Secret") && !o.once && !c.sameData(o.id()) })
	for _, o := range p.objects {
		o.succeeded = o.runs() && c.same(o.id(), podspec.Path(o.kind)...) && !slices.ContainsFunc(podspec.Uses(o.kind, o.Object), func(use podspec.Use) bool {
			return !c.sameData(id{use.Kind, o.GetNamespace(), use.Name})
		})
		if stored := p.stored(o); stored != nil {
			p.keepChecksums(o, stored, false)
		} else if then := c.then[o.id()]; then != nil && sameConfig {
			p.keepChecksums(o, then.Object, true)
		}
	}
	// A Bundle does not record that a Pod has run. So a hook Pod that Helm has already run is left out until it changes.
	p.objects = slices.DeleteFunc(p.objects, func(o *object) bool { return o.succeeded && o.is("Pod") && p.stored(o) == nil })
	for _, o := range release {
		if c.now[o.id()] == nil && !o.hook && p.Cluster.Stored == nil {
			p.note(o, leftOut+"Helm's release has it, and the chart does not give it with these values; it stays, and nothing manages it")
		}
	}
}

// keepChecksums keeps the checksum annotations of a pod template at their adopted values, until the chart renders a new value. On
// installation, a chart that looks up its passwords computes the checksums from other random values than those that it stores.
func (p *packer) keepChecksums(o *object, earlier map[string]any, adopting bool) {
	path := podspec.Template(o.kind, "metadata", "annotations")
	if path == nil {
		return
	}
	annotations, _ := drift.Field(path...).Get(o.Object).(map[string]any)
	var before map[string]string
	_ = json.Unmarshal([]byte(stringAt(earlier, "metadata", "annotations", annotationRendered)), &before) // Unreadable is as good as absent.
	rendered := map[string]string{}
	for key, value := range annotations {
		now, _ := value.(string)
		if kept := stringAt(earlier, append(slices.Clip(path), key)...); kept != now && checksum.MatchString(kept) && checksum.MatchString(now) && (adopting || before[key] == now) {
			annotations[key], rendered[key] = kept, now
		}
	}
	if len(rendered) == 0 {
		return
	}
	text, _ := json.Marshal(rendered) // Strings marshal.
	o.SetAnnotations(labels.Merge(o.GetAnnotations(), labels.Set{annotationRendered: string(text)}))
	if adopting {
		p.note(o, "keeps the checksums on its pod template, since no ConfigMap or Secret of the chart changes")
	}
}
