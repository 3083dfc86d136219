package crdinstall

import (
	"maps"
	"slices"
	"strconv"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type crd = apiextv1.CustomResourceDefinition

// AnnotationRevision orders the specs of one CRD, so that an older binary can tell a newer one.
const AnnotationRevision = "sheaf.dev/crd-revision"

// target is what this binary wants of one CRD.
type target struct {
	name        string
	spec        apiextv1.CustomResourceDefinitionSpec
	revision    int
	annotations map[string]string
	// dropsRules says that the server drops x-kubernetes-validations from what it stores.
	dropsRules bool
}

// revisionOf is 0 for a CRD that something else installed.
func revisionOf(c *crd) int {
	revision, _ := strconv.Atoi(c.Annotations[AnnotationRevision])
	return revision
}

// merge returns live as it should be, and whether that takes a write.
func (t target) merge(live *crd) (next *crd, changed bool) {
	next = live.DeepCopy()
	next.Name = t.name
	for key, value := range t.annotations {
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, key, value)
	}
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, AnnotationRevision, strconv.Itoa(max(t.revision, revisionOf(live))))
	if !t.satisfiedBy(live) {
		next.Spec = t.specOver(live)
		return next, true
	}
	return next, !maps.Equal(next.Annotations, live.Annotations)
}

// satisfiedBy reports whether live has the target's spec, or a newer one.
func (t target) satisfiedBy(live *crd) bool {
	if revisionOf(live) > t.revision {
		return true
	}
	want, have := t.specOver(live), *live.Spec.DeepCopy()
	if t.dropsRules {
		for _, v := range slices.Concat(want.Versions, have.Versions) {
			if v.Schema != nil {
				dropRules(v.Schema.OpenAPIV3Schema)
			}
		}
	}
	return equality.Semantic.DeepEqual(want, have)
}

// specOver returns the target's spec, plus each version of live in which objects may be stored.
func (t target) specOver(live *crd) apiextv1.CustomResourceDefinitionSpec {
	spec := *t.spec.DeepCopy()
	for _, v := range live.Spec.Versions {
		ours := slices.ContainsFunc(t.spec.Versions, func(o apiextv1.CustomResourceDefinitionVersion) bool { return o.Name == v.Name })
		if !ours && apihelpers.IsStoredVersion(live, v.Name) {
			v.Storage = false
			spec.Versions = append(spec.Versions, *v.DeepCopy())
		}
	}
	return spec
}

// dropRules need not enter allOf and its like, where the server allows no rule.
func dropRules(s *apiextv1.JSONSchemaProps) {
	if s == nil {
		return
	}
	s.XValidations = nil
	for name, field := range s.Properties {
		dropRules(&field)
		s.Properties[name] = field
	}
	if s.Items != nil {
		dropRules(s.Items.Schema)
	}
	if s.AdditionalProperties != nil {
		dropRules(s.AdditionalProperties.Schema)
	}
}
