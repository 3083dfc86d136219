package rollout

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestARevisionMayTakeDataOnlyIfThatHasAPolicy(t *testing.T) {
	object := func(apiVersion, kind, name, rest string) string {
		return "spec: {object: {apiVersion: " + apiVersion + ", kind: " + kind + ", metadata: {name: " + name + "}, " + rest + "}}"
	}
	spec := func(settings, resource string) string {
		return "{" + settings + "resources: [{name: r, " + resource + "}]}"
	}
	claim := func(name string) string { return object("v1", "PersistentVolumeClaim", name, "") }
	nested := func(name string) string {
		return object("sheaf.dev/v1", "Bundle", "inner", "spec: "+spec("", claim(name)))
	}
	set := func(volume string) string {
		return object("apps/v1", "StatefulSet", "db", "spec: {volumeClaimTemplates: [{metadata: {name: "+volume+"}}]}")
	}
	stored := Inventories(func(name types.NamespacedName) *v1.Bundle {
		b := &v1.Bundle{}
		require.NoError(t, yaml.Unmarshal([]byte(map[string]string{
			"app": `status: {resources: [{apiVersion: example.com/v1, kind: Widget, objectName: full, holdsData: true}]}`,
			"child": `{metadata: {annotations: {sheaf.dev/instance: Store.example.com/child}},
				status: {resources: [{apiVersion: v1, kind: PersistentVolumeClaim, objectName: a, holdsData: true, deletionPolicy: Retain}]}}`,
		}[name.Name]), b))
		return b
	})
	for name, tc := range map[string]struct{ before, after, lost string }{
		"a claim is renamed":                   {spec("", claim("a")), spec("", claim("b")), "PersistentVolumeClaim a"},
		"only the new spec has a policy":       {spec("", claim("a")), spec("deletionPolicy: Delete, ", claim("b")), "PersistentVolumeClaim a"},
		"its resource has a policy":            {spec("", "deletionPolicy: Retain, "+claim("a")), "{}", ""},
		"its Bundle has a policy":              {spec("deletionPolicy: Delete, ", claim("a")), "{}", ""},
		"it becomes a reference":               {spec("", claim("a")), spec("", "spec: {reference: {apiVersion: v1, kind: PersistentVolumeClaim, name: a}}"), ""},
		"it moves into a nested Bundle":        {spec("", claim("a")), spec("", nested("a")), ""},
		"it is renamed in a nested Bundle":     {spec("", nested("a")), spec("", nested("b")), "PersistentVolumeClaim a"},
		"a StatefulSet renames its claims":     {spec("", set("a")), spec("", set("b")), "a-db-*"},
		"a custom object that is data goes":    {spec("", object("example.com/v1", "Widget", "full", "")), "{}", "Widget full"},
		"an instance with data goes":           {spec("", object("example.com/v1", "Store", "child", "")), "{}", "Store child"},
		"an object with that instance's name":  {spec("", object("example.com/v1", "Widget", "child", "")), "{}", ""},
		"an object that holds no data is gone": {spec("", object("v1", "ConfigMap", "a", "")), "{}", ""},
	} {
		t.Run(name, func(t *testing.T) {
			var in Instance
			in.Namespace, in.Name = "home", "app"
			var before, after v1.BundleSpec
			require.NoError(t, yaml.Unmarshal([]byte(tc.before), &before))
			require.NoError(t, yaml.Unmarshal([]byte(tc.after), &after))
			if err := stored.checkData(in, before, after); tc.lost == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, tc.lost)
			}
		})
	}
}
