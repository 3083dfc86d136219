package e2e

import (
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

type crd = apiextv1.CustomResourceDefinition

// crdOption changes a CRD before it is applied.
type crdOption func(*crd)

func notOptedIn(c *crd) { delete(c.Annotations, v1.AnnotationEnabled) }

func clusterScoped(c *crd) { c.Spec.Scope = apiextv1.ClusterScoped }

// withStatus adds a status subresource, so by default an object needs Ready=True.
func withStatus(c *crd) {
	c.Spec.Versions[0].Subresources = &apiextv1.CustomResourceSubresources{Status: &apiextv1.CustomResourceSubresourceStatus{}}
}

func annotated(key, value string) crdOption {
	return func(c *crd) { c.Annotations[key] = value }
}

// withVersion lists a copy of the first version before it.
func withVersion(name string, served bool) crdOption {
	return func(c *crd) {
		v := c.Spec.Versions[0]
		v.Name, v.Served, v.Storage = name, served, false
		c.Spec.Versions = append([]apiextv1.CustomResourceDefinitionVersion{v}, c.Spec.Versions...)
	}
}

// withSchema replaces the schema, which by default allows anything.
func withSchema(text string) crdOption {
	return func(c *crd) {
		s := &apiextv1.JSONSchemaProps{}
		if err := yaml.UnmarshalStrict([]byte(text), s); err != nil {
			panic(err)
		}
		c.Spec.Versions[0].Schema.OpenAPIV3Schema = s
	}
}

// define applies the CRD of a kind in $GROUP/v1, waits until it is served and
// returns its id. With no option it is opted in, and its objects are ready when they exist.
func (w *world) define(kindName string, options ...crdOption) string {
	w.t.Helper()
	c := w.newCRD(kindName, options...)
	id := w.install(c)
	w.awaitServed(kindName)
	return id
}

func (w *world) newCRD(kindName string, options ...crdOption) *crd {
	plural := strings.ToLower(kindName) + "s"
	c := &crd{
		TypeMeta:   metav1.TypeMeta{APIVersion: apiextv1.SchemeGroupVersion.String(), Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + w.group, Annotations: map[string]string{v1.AnnotationEnabled: "true"}},
		Spec: apiextv1.CustomResourceDefinitionSpec{
			Group: w.group,
			Names: apiextv1.CustomResourceDefinitionNames{Kind: kindName, Plural: plural},
			Scope: apiextv1.NamespaceScoped,
			Versions: []apiextv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true,
				Schema: &apiextv1.CustomResourceValidation{OpenAPIV3Schema: &apiextv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}},
			}},
		},
	}
	for _, option := range options {
		option(c)
	}
	return c
}

// install applies a CRD and returns its id. When the test ends the CRD is opted
// out, not deleted: each deletion holds up the garbage collector of an old server.
func (w *world) install(c *crd) string {
	w.t.Helper()
	if !w.deniesKinds {
		w.grantKind(schema.GroupResource{Group: c.Spec.Group, Resource: c.Spec.Names.Plural})
	}
	obj := w.parse(inline(c))
	delete(obj.Object, "status")
	_, err := w.tryApply(tester, obj)
	require.NoError(w.t, err)
	for _, v := range c.Spec.Versions {
		if v.Served {
			gvr := schema.GroupVersionResource{Group: c.Spec.Group, Version: v.Name, Resource: c.Spec.Names.Plural}
			w.kinds[c.Spec.Names.Kind] = kind{gvr, c.Spec.Scope == apiextv1.NamespaceScoped}
		}
	}
	w.t.Cleanup(func() {
		crds, _ := w.locate(c.Kind)
		_, _ = crds.Patch(w.ctx, c.Name, types.MergePatchType, []byte(`{"metadata":{"annotations":null}}`), metav1.PatchOptions{}) // It may be gone.
	})
	return c.Kind + "/" + c.Name
}

func (w *world) awaitServed(kindName string) {
	w.t.Helper()
	client, _ := w.locate(kindName)
	w.eventually(func(c *assert.CollectT) {
		_, err := client.List(w.ctx, metav1.ListOptions{Limit: 1})
		assert.NoError(c, err)
	})
}

func (w *world) annotate(id, key, value string) {
	w.t.Helper()
	w.patch(id, "metadata: {annotations: "+inline(map[string]string{key: value})+"}")
}
