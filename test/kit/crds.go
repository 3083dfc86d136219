package kit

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

type CRD = apiextv1.CustomResourceDefinition

// CRDOption changes a CRD before it is applied.
type CRDOption func(*CRD)

func NotOptedIn(c *CRD) { delete(c.Annotations, v1.AnnotationEnabled) }

func ClusterScoped(c *CRD) { c.Spec.Scope = apiextv1.ClusterScoped }

// WithStatus adds a status subresource, so by default an object needs Ready=True.
func WithStatus(c *CRD) {
	c.Spec.Versions[0].Subresources = &apiextv1.CustomResourceSubresources{Status: &apiextv1.CustomResourceSubresourceStatus{}}
}

func Annotated(key, value string) CRDOption {
	return func(c *CRD) { c.Annotations[key] = value }
}

// WithVersion lists a copy of the first version before it.
func WithVersion(name string, served bool) CRDOption {
	return func(c *CRD) {
		v := c.Spec.Versions[0]
		v.Name, v.Served, v.Storage = name, served, false
		c.Spec.Versions = append([]apiextv1.CustomResourceDefinitionVersion{v}, c.Spec.Versions...)
	}
}

// WithSchema replaces the schema, which by default allows anything.
func WithSchema(text string) CRDOption {
	return func(c *CRD) {
		s := &apiextv1.JSONSchemaProps{}
		if err := yaml.UnmarshalStrict([]byte(text), s); err != nil {
			panic(err)
		}
		c.Spec.Versions[0].Schema.OpenAPIV3Schema = s
	}
}

// Define applies the CRD of a kind in $GROUP/v1, waits until it is served and
// returns its id. With no option it is opted in, and its objects are ready when they exist.
func (w *World) Define(kindName string, options ...CRDOption) string {
	w.T.Helper()
	c := w.NewCRD(kindName, options...)
	id := w.Install(c)
	w.AwaitServed(kindName)
	return id
}

func (w *World) NewCRD(kindName string, options ...CRDOption) *CRD {
	plural := strings.ToLower(kindName) + "s"
	c := &CRD{
		TypeMeta:   metav1.TypeMeta{APIVersion: apiextv1.SchemeGroupVersion.String(), Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + w.Group, Annotations: map[string]string{v1.AnnotationEnabled: "true"}},
		Spec: apiextv1.CustomResourceDefinitionSpec{
			Group: w.Group,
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

// Install applies a CRD and returns its id. When the test ends the CRD is opted
// out, not deleted: each deletion holds up the garbage collector of an old server.
func (w *World) Install(c *CRD) string {
	w.T.Helper()
	if !w.deniesKinds {
		w.GrantKind(schema.GroupResource{Group: c.Spec.Group, Resource: c.Spec.Names.Plural})
	}
	obj := w.Parse(Inline(c))
	delete(obj.Object, "status")
	_, err := w.TryApply(Tester, obj)
	require.NoError(w.T, err)
	for _, v := range c.Spec.Versions {
		if v.Served {
			gvr := schema.GroupVersionResource{Group: c.Spec.Group, Version: v.Name, Resource: c.Spec.Names.Plural}
			w.Kinds[c.Spec.Names.Kind] = Kind{gvr, c.Spec.Scope == apiextv1.NamespaceScoped}
		}
	}
	w.T.Cleanup(func() {
		crds, _ := w.Locate(c.Kind)
		_, _ = crds.Patch(w.Ctx, c.Name, types.MergePatchType, []byte(`{"metadata":{"annotations":null}}`), metav1.PatchOptions{}) // It may be gone.
	})
	return c.Kind + "/" + c.Name
}

func (w *World) AwaitServed(kindName string) {
	w.T.Helper()
	client, _ := w.Locate(kindName)
	w.EventuallyOnServer(func(c *assert.CollectT) {
		_, err := client.List(w.Ctx, metav1.ListOptions{Limit: 1})
		assert.NoError(c, err)
	})
}

func (w *World) Annotate(id, key, value string) {
	w.T.Helper()
	w.Patch(id, "metadata: {annotations: "+Inline(map[string]string{key: value})+"}")
}

const (
	BundleCRD   = "CustomResourceDefinition/bundles.sheaf.dev"
	CRDRevision = `.metadata.annotations.sheaf\.dev/crd-revision`
)
