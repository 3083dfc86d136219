package drift

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// appliedSecret is a Secret after Sheaf applied key and alone, and a person applied key and added as stringData.
const appliedSecret = `
apiVersion: v1
kind: Secret
metadata:
  managedFields:
  - {manager: sheaf, operation: Apply, fieldsV1: {"f:data": {"f:key": {}, "f:alone": {}}}}
  - {manager: kubectl, operation: Apply, fieldsV1: {"f:stringData": {"f:key": {}, "f:added": {}}}}
data: {key: Zmlyc3Q=, alone: Zmlyc3Q=, added: Zmlyc3Q=}
`

func TestASecretIsOverwrittenIfAnotherClientsValueDiffers(t *testing.T) {
	for name, c := range map[string]struct {
		kind, wanted string
		want         bool
	}{
		"another value":            {"Secret", "data: {key: b3RoZXI=}", true},
		"the same value":           {"Secret", "data: {key: Zmlyc3Q=}", false},
		"the same with line break": {"Secret", `data: {key: "Zmly\nc3Q=\n"}`, false},
		"changed by a webhook":     {"Secret", "data: {alone: b3RoZXI=}", false},
		"no data":                  {"Secret", "type: Opaque", false},
		"another kind":             {"Widget", "data: {key: b3RoZXI=}", false},
	} {
		live := parse(t, strings.Replace(appliedSecret, "Secret", c.kind, 1))
		assert.Equal(t, c.want, SecretOverwritten(live, parse(t, c.wanted).Object), name)
	}
}

func TestWhoAppliesStringDataManagesTheData(t *testing.T) {
	live, wanted := parse(t, appliedSecret), parse(t, "data: {key: b3RoZXI=, alone: Zmlyc3Q=}")
	edit, _ := FindEdit(wanted, live)
	assert.Equal(t, Edit{Manager: "kubectl", Field: "data.key"}, edit)
	assert.Equal(t, "data.added (kubectl)", DescribeExtras(Extras(live, wanted)))
	assert.Equal(t, parse(t, appliedSecret), live, "the cached object is unchanged")
}
