package soak

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// model is what the cluster should hold. No two of its objects or Bundles share a name.
type model struct {
	bundles   []*bundle
	objects   []*object
	serial    int
	releases  releases
	fleet     fleet
	protected protected
}

type bundle struct {
	name string
	uid  types.UID
	// generation is that of the last edit, and observed the last that status was seen to name.
	generation, observed int64
	deleted, gone        bool
	account              string
}

type object struct {
	kind kind
	name string
	// bundle declares the object, or once did. Only a foreign object may have none.
	bundle                    *bundle
	declared, retain, foreign bool
	// since is the generation that last put the object back, retained it or dropped it.
	// Until that is observed, the controller may rightly act on the one before.
	since int64

	value string
	// source, if any, is the object whose value this one takes by a reference.
	source *object
	// A Deployment's pods are of a tier, and a wide one selects the whole tier.
	tier int
	wide bool
	// unlabelled says that another client has at some time taken Sheaf's label off.
	unlabelled bool

	// mounted says that a pod uses the claim.
	mounted bool
	// uid and content, once set, must never change.
	uid types.UID
	// givenUp says that the test has deleted the object once, or has let Sheaf prune it.
	givenUp bool
	content string
}

func (m *model) fresh(prefix string) string {
	m.serial++
	return fmt.Sprint(prefix, "-", m.serial)
}

func (m *model) where(match func(*object) bool) []*object {
	return slices.DeleteFunc(slices.Clone(m.objects), func(o *object) bool { return !match(o) })
}

// named returns nil if the model has no such object.
func (m *model) named(name string) *object {
	if at := slices.IndexFunc(m.objects, func(o *object) bool { return o.name == name }); at >= 0 {
		return m.objects[at]
	}
	return nil
}

func (m *model) declaredBy(b *bundle) []*object {
	return m.where(func(o *object) bool { return o.bundle == b && o.declared })
}

func (m *model) living() []*bundle {
	return slices.DeleteFunc(slices.Clone(m.bundles), func(b *bundle) bool { return b.deleted })
}

// settled reports that the controller has seen the last change of the object's standing.
func (o *object) settled() bool { return o.bundle.gone || o.bundle.observed >= o.since }

// inUse reports that a pod keeps the object from being pruned. It does not keep it from going with its Bundle.
func (o *object) inUse() bool { return o.mounted && !o.bundle.deleted }

func (o *object) String() string { return o.kind.name + " " + o.name }

func (o *object) manifest() *unstructured.Unstructured {
	var fields string
	if o.kind == deployments {
		labels := fmt.Sprintf("{tier: t%d, app: %s}", o.tier, o.name)
		selector := labels
		if o.wide {
			selector = fmt.Sprintf("{tier: t%d}", o.tier)
		}
		fields = fmt.Sprintf(`spec: {replicas: 2, selector: {matchLabels: %s},
			template: {metadata: {labels: %s}, spec: {containers: [{name: main, image: example.invalid/app}]}}}`, selector, labels)
	}
	if o.kind == claims {
		fields = `spec: {storageClassName: late, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`
	}
	obj := manifest(o.kind, o.name, "", fields)
	must(unstructured.SetNestedField(obj.Object, o.value, o.kind.field("value")...))
	if o.source != nil {
		must(unstructured.SetNestedField(obj.Object, "!{taken}", o.kind.field("taken")...))
	}
	return obj
}

func (m *model) manifestOf(b *bundle, served versions) *unstructured.Unstructured {
	resources := []v1.Resource{}
	for _, o := range m.declaredBy(b) {
		obj := o.manifest()
		obj.SetAPIVersion(served.of(o.kind).String())
		r := v1.Resource{Name: o.name, Spec: v1.ResourceSpec{Object: &runtime.RawExtension{Object: obj}}}
		if o.retain {
			r.DeletionPolicy = v1.DeletionRetain
		} else if o.kind == claims {
			r.DeletionPolicy = v1.DeletionDelete
		}
		if o.source != nil {
			r.References = []v1.Reference{{Name: "taken", Resource: o.source.name, Path: o.source.kind.home + ".value"}}
		}
		resources = append(resources, r)
	}
	return manifest(bundles, b.name, "", "spec: "+inline(v1.BundleSpec{ServiceAccountName: b.account, Resources: resources}))
}

// contentOf leaves out what the control plane changes by itself.
func contentOf(live *unstructured.Unstructured) string {
	return inline([]any{live.GetLabels(), live.GetAnnotations(), live.GetOwnerReferences(), live.Object["data"], live.Object["spec"]})
}

func inline(value any) string {
	text, err := json.Marshal(value)
	must(err)
	return string(text)
}

// pick returns the zero value if there are no choices.
func pick[T any](r *rand.Rand, choices []T) (choice T) {
	if at := r.Uint64(); len(choices) > 0 {
		return choices[at%uint64(len(choices))]
	}
	return choice
}
