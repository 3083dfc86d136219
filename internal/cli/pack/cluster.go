package pack

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/cli/manifest"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Cluster is what is known of the cluster that the Bundle is for. Each field may be empty.
type Cluster struct {
	Mapper meta.RESTMapper
	// Live returns the object of that kind, namespace and name, or nil.
	Live func(*unstructured.Unstructured) (*unstructured.Unstructured, error)
	// Stored is the Bundle in the cluster, and Revisions are the specs of its history.
	Stored    *v1.Bundle
	Revisions []v1.BundleSpec
	// Release holds the objects and hooks of the release that Helm records as deployed.
	Release []manifest.Document
}

// live returns the cluster's version of an object, or nil.
func (p *packer) live(o *object) (*unstructured.Unstructured, error) {
	if p.Cluster.Live == nil {
		return nil, nil
	}
	placed := o.DeepCopy()
	if !o.clusterScoped {
		placed.SetNamespace(cmp.Or(o.GetNamespace(), p.Namespace))
	}
	return p.Cluster.Live(placed)
}

// inStored returns an object as the stored Bundle declares it or refers to it, or nil.
func (p *packer) inStored(o *object) *object {
	if p.Cluster.Stored == nil {
		return nil
	} else if p.storedObjects == nil {
		p.storedObjects = p.objectsOf(p.Cluster.Stored.Spec)
	}
	for _, other := range p.storedObjects {
		if other.kind == o.kind && other.id() == o.id() {
			return other
		}
	}
	return nil
}

// stored returns the fields that the stored Bundle declares for an object, or nil.
func (p *packer) stored(o *object) (fields map[string]any) {
	if other := p.inStored(o); other != nil && !other.beside {
		fields, _ = reference.Substitute(other.Object, nil) // An object with placeholders did not come from pack, and has no value to keep.
	}
	return fields
}

// objectsOf returns the objects of a stored spec as if they were packed now.
func (p *packer) objectsOf(spec v1.BundleSpec) (objects []*object) {
	for _, r := range spec.Resources {
		o := &object{beside: r.Spec.Reference != nil}
		if ref := r.Spec.Reference; ref != nil {
			o.setIdentity(ref.APIVersion, ref.Kind, ref.Namespace, ref.Name)
		} else if r.Spec.Object == nil || o.UnmarshalJSON(r.Spec.Object.Raw) != nil {
			continue // The controller has not applied it either.
		}
		objects = append(objects, o)
	}
	return p.place(objects)
}

func (o *object) setIdentity(apiVersion, kind, namespace, name string) {
	o.SetAPIVersion(apiVersion)
	o.SetKind(kind)
	o.SetNamespace(namespace)
	o.SetName(name)
}

// place converts the namespaces of objects from a stored Bundle, where empty means the Bundle's
// namespace, to those of packed objects, where empty means p.Namespace.
func (p *packer) place(objects []*object) []*object {
	for _, o := range objects {
		o.kind = o.GroupVersionKind().GroupKind()
	}
	locate(objects, p.Cluster.Mapper)
	for _, o := range objects {
		if namespace := cmp.Or(o.GetNamespace(), p.bundleNamespace()); o.clusterScoped || namespace == p.Namespace {
			o.SetNamespace("")
		} else {
			o.SetNamespace(namespace)
		}
	}
	return objects
}

// earlierObjects returns what the Bundle may still have to prune, or to bring back in a rollback.
func (p *packer) earlierObjects() []*object {
	b := p.Cluster.Stored
	if b == nil {
		return nil
	}
	var objects []*object
	for _, r := range inventory.Entries(b.Status) {
		if r.ObjectName != "" {
			o := &object{beside: r.External}
			o.setIdentity(r.APIVersion, r.Kind, r.Namespace, r.ObjectName)
			objects = append(objects, o)
		}
	}
	objects = p.place(objects)
	for _, spec := range append(slices.Clip(p.Cluster.Revisions), b.Spec) {
		objects = append(objects, p.objectsOf(spec)...)
	}
	return objects
}

// Unchanged reports whether a Bundle has the spec of the stored one.
func (c Cluster) Unchanged(b *v1.Bundle) bool {
	return c.Stored != nil && plan.SpecDigest(b.Spec) == plan.SpecDigest(c.Stored.Spec)
}
