package drift

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func parse(t *testing.T, text string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(text), &obj.Object), text)
	return obj
}

func TestAPathFollowsAnItemByItsNameOrElseItsPosition(t *testing.T) {
	wanted := parse(t, `{named: [{name: a, v: x}, {name: b, v: x}], plain: [{v: x}], map: {"0": x}}`).Object
	live := parse(t, `{named: [{name: new, v: other}, {name: a, v: moved}], plain: [{v: first}, {v: second}], map: {"0": key}}`).Object
	for pointer, want := range map[string]any{"named/0/v": "moved", "named/1/v": nil, "plain/0/v": "first", "map/0": "key", "map/absent": nil} {
		assert.Equal(t, want, Locate(wanted, strings.Split(pointer, "/")).Get(live), pointer)
	}
	for _, pointer := range []string{"named/2/v", "named/-1", "named/a", "absent/v", "map/0/v"} {
		assert.Nil(t, Locate(wanted, strings.Split(pointer, "/")), pointer)
	}
}

func TestOnlyAnUnmaskedFieldChangesTheDigest(t *testing.T) {
	holding := func(fields string) *unstructured.Unstructured {
		return parse(t, `{list: [{name: a, mine: x, theirs: x}], metadata: {managedFields: [{manager: sheaf, operation: Apply,
			fieldsV1: {"f:list": {'k:{"name":"a"}': {".": {}, "f:name": {}, `+fields+`}}}}]}}`)
	}
	all := holding(`"f:mine": {}, "f:theirs": {}`)
	masked := Locate(all.Object, []string{"list", "0", "theirs"})
	assert.Equal(t, Fields(all, masked), Fields(holding(`"f:mine": {}`), masked))
	assert.NotEqual(t, Fields(all, masked), Fields(holding(`"f:theirs": {}`), masked))
	assert.True(t, Manages(all, masked))
	assert.False(t, Manages(holding(`"f:mine": {}`), masked))
}

func TestAConflictingManagerIsWhoeverSetAWantedFieldToSomethingElse(t *testing.T) {
	wanted := parse(t, `{same: x, list: [{name: a, v: mine}]}`)
	live := parse(t, `{same: x, extra: x, list: [{name: new}, {name: a, v: theirs}], metadata: {managedFields: [
		{manager: friend, fieldsV1: {"f:same": {}, "f:extra": {}, "f:list": {'k:{"name":"new"}': {}}}},
		{manager: foe, fieldsV1: {"f:list": {'k:{"name":"a"}': {"f:v": {}}}}}]}}`)
	for want, live := range map[string]*unstructured.Unstructured{
		"foe keeps changing list[0].v": live, "another client keeps removing list": parse(t, "{}"), "another client keeps deleting it": nil,
	} {
		edit, found := FindEdit(wanted, live)
		assert.True(t, found)
		assert.Equal(t, want, edit.Repeatedly())
	}
}
