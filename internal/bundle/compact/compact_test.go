package compact

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestALargeBundleComesBackAsItWas(t *testing.T) {
	manifest := []byte(`{"data":"` + strings.Repeat("x", largeBytes) + `"}`)
	b := &v1.Bundle{Spec: v1.BundleSpec{Suspend: true, Resources: []v1.Resource{{Name: "a", Spec: v1.ResourceSpec{Object: &runtime.RawExtension{Raw: manifest}}}}}}
	small := Shrink(Shrink(b))
	assert.Less(t, len(small.Spec.Resources[0].Spec.Object.Raw), len(manifest)/10)
	assert.True(t, Large(small))
	require.NoError(t, Expand(small))
	assert.Equal(t, b, small)
}
