package drift

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
)

// edited is a Service-like object. Sheaf set port 80 and old, a person port 81 and a probe, a controller port 99.
const edited = `
metadata:
  resourceVersion: "7"
  managedFields:
  - {manager: sheaf, operation: Apply, fieldsV1: {"f:spec": {"f:old": {}, "f:ports": {'k:{"port":80,"protocol":"TCP"}': {".": {}, "f:port": {}}}}}}
  - {manager: kubectl-edit, operation: Update, fieldsV1: {"f:spec": {"f:probe": {".": {}, "f:path": {}}, "f:ports": {
      'k:{"port":80,"protocol":"TCP"}': {"f:name": {}}, 'k:{"port":81,"protocol":"TCP"}': {".": {}, "f:port": {}}}}}}
  - {manager: mesh, operation: Update, fieldsV1: {"f:spec": {"f:ports": {'k:{"port":99,"protocol":"TCP"}': {".": {}}}}}}
spec:
  old: a
  probe: {path: /, period: 10}
  ports: [{port: 81, protocol: TCP}, {port: 80, protocol: TCP, name: http}, {port: 99, protocol: TCP}]
  volume: v
`

func editedExtras(t *testing.T) (live, wanted *unstructured.Unstructured, byField map[string]*Extra, all []*Extra) {
	live, wanted, byField = parse(t, edited), parse(t, "spec: {ports: [{port: 80}]}"), map[string]*Extra{}
	all = Extras(live, wanted)
	for _, e := range all {
		byField[e.Field] = e
	}
	return live, wanted, byField, all
}

func TestExtrasAreNamedWithTheirManagers(t *testing.T) {
	_, wanted, byField, all := editedExtras(t)
	assert.Equal(t, "spec.old, spec.ports[81/TCP] (kubectl-edit), spec.ports[80/TCP].name (kubectl-edit), spec.ports[80/TCP].protocol, "+
		"spec.ports[99/TCP] (mesh), spec.probe.path (kubectl-edit), spec.probe.period, spec.volume", DescribeExtras(all))
	assert.True(t, byField["spec.old"].Dropped)
	assert.True(t, byField["spec.ports[81/TCP]"].ByPerson)
	assert.False(t, byField["spec.ports[99/TCP]"].ByPerson)

	assert.JSONEq(t, `{"spec": {"volume": "v", "ports": [{"port": 80, "protocol": "TCP", "name": "http"}, {"port": 99, "protocol": "TCP"}]}}`,
		text(Merge(wanted, all, []*Extra{byField["spec.ports[81/TCP]"], byField["spec.probe.path"]}).Object))
}

func TestTakeOverLeavesOthersNoEmptyParent(t *testing.T) {
	live, _, byField, _ := editedExtras(t)
	patch := TakeOver(live, []*Extra{byField["spec.probe.path"], byField["spec.ports[81/TCP]"]})
	require.Len(t, patch, 3)
	assert.Contains(t, text(patch[1].Value), `"f:probe":{".":{},"f:path":{".":{}}}`)
	assert.JSONEq(t, `{"f:spec": {"f:ports": {"k:{\"port\":80,\"protocol\":\"TCP\"}": {"f:name": {}}}}}`, text(patch[2].Value))
}

func TestACollisionIsTheLeastThatMustGo(t *testing.T) {
	_, _, byField, all := editedExtras(t)
	person, controller, stale := byField["spec.ports[81/TCP]"], byField["spec.ports[99/TCP]"], byField["spec.probe.period"]
	for name, c := range map[string]struct {
		valid func(gone sets.Set[*Extra]) bool
		want  []*Extra
	}{
		"one field":           {func(gone sets.Set[*Extra]) bool { return gone.Has(controller) }, []*Extra{controller}},
		"either of two":       {func(gone sets.Set[*Extra]) bool { return gone.HasAny(person, controller) }, []*Extra{person}},
		"one near, one far":   {func(gone sets.Set[*Extra]) bool { return gone.HasAll(person, stale) }, []*Extra{person, stale}},
		"a far one must stay": {func(gone sets.Set[*Extra]) bool { return gone.Has(person) && !gone.Has(byField["spec.volume"]) }, []*Extra{person}},
		"none":                {func(sets.Set[*Extra]) bool { return false }, nil},
	} {
		found, err := Collision(all, []string{"spec.ports[1].name"}, func(removed []*Extra) (bool, error) { return c.valid(sets.New(removed...)), nil })
		require.NoError(t, err, name)
		assert.Equal(t, c.want, found, name)
	}
	_, err := Collision(all, nil, func([]*Extra) (bool, error) { return false, assert.AnError })
	assert.ErrorIs(t, err, assert.AnError)
}
