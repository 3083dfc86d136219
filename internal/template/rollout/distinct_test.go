package rollout

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/runtime"

	"sheaf.dev/sheaf/internal/template/expand"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestOneInstanceStandsForAllThatChangeAlike(t *testing.T) {
	specOf := func(name, data string) v1.BundleSpec {
		object := fmt.Sprintf(`{"kind": "ConfigMap", "metadata": {"name": %q}, "data": %s}`, name, data)
		return v1.BundleSpec{Resources: []v1.Resource{{Name: "for-" + name, Spec: v1.ResourceSpec{Object: &runtime.RawExtension{Raw: []byte(object)}}}}}
	}
	var all []Changing
	add := func(name, data string) {
		in := Instance{Instance: expand.Instance{Namespace: "ns-" + name, Name: name}}
		all = append(all, Changing{in, Effect{Before: specOf(name, `{"a": "old"}`), After: specOf(name, data)}.Signature(in)})
	}
	for i := range 50 {
		add(fmt.Sprint("own-", i), fmt.Sprintf(`{"a": "own-%d.example.com"}`, i))
	}
	for i := range 50 {
		add(fmt.Sprint("value-", i), fmt.Sprintf(`{"a": "%d"}`, i))
	}
	add("field", `{"a": "old", "b": ""}`)

	picked, omitted := Representatives(all)
	assert.Zero(t, omitted)
	assert.Len(t, picked, 2+mostVariants)
	assert.Equal(t, []string{"own-0", "field", "value-0"}, []string{picked[0].Name, picked[1].Name, picked[2].Name})
}
