package roles

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

var widgets = schema.GroupResource{Group: "example.com", Resource: "widgets"}

func clusterOf(t *testing.T, text string) (c Cluster) {
	t.Helper()
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &c))
	for name, role := range c {
		role.Name = name
		c[name] = role
	}
	return c
}

func TestWhatEditLacks(t *testing.T) {
	t.Parallel()
	const everything = `rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]`
	for text, want := range map[string][]string{
		`{}`:                         lentVerbs,
		`edit: {` + everything + `}`: {},
		`edit: {rules: [{apiGroups: [example.com], resources: [widgets], verbs: [get, list, create]}]}`:       {"patch", "delete"},
		`edit: {rules: [{apiGroups: [example.com], resources: [widgets], resourceNames: [a], verbs: ["*"]}]}`: lentVerbs,
		`edit: {rules: [{apiGroups: [example.com], resources: [widgets/status, "*/scale"], verbs: ["*"]}]}`:   lentVerbs,
		`edit: {rules: [{apiGroups: [example.org], resources: [widgets], verbs: ["*"]}]}`:                     lentVerbs,
		`edit: {aggregationRule: {clusterRoleSelectors: [{matchLabels: {to: edit}}]}, ` + everything + `}`:    lentVerbs,
		`{edit: {metadata: {labels: {to: view}}, aggregationRule: {clusterRoleSelectors: [{matchLabels: {to: edit}}]}},
		  view: {metadata: {labels: {to: edit}}, aggregationRule: {clusterRoleSelectors: [{matchLabels: {to: view}}]}},
		  read: {metadata: {labels: {to: view}}, rules: [{apiGroups: [example.com], resources: ["*"], verbs: [get]}]}}`: {"create", "patch", "delete"},
	} {
		assert.Equal(t, want, clusterOf(t, text).EditLacks(widgets), text)
	}
}

func TestLoansAreTheControllersVerbsThatEditLacks(t *testing.T) {
	t.Parallel()
	const controller = `metadata: {labels: {sheaf.dev/aggregate-to-controller: "true"}}`
	c := clusterOf(t, `
edit: {rules: [{apiGroups: [example.com], resources: [widgets], verbs: [get]}]}
other: {rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]}
read: {`+controller+`, rules: [{apiGroups: [example.com], resources: [widgets], verbs: [get, list, watch]}]}
some: {`+controller+`, rules: [{apiGroups: [example.com], resources: [widgets], resourceNames: [a], verbs: [delete]}]}
wide: {`+controller+`, rules: [{apiGroups: [example.com], resources: ["*"], verbs: ["*"]}]}`)
	assert.Equal(t, []Loan{{"some", []string{"delete"}}, {"wide", []string{"create", "patch", "delete"}}}, c.Loans(widgets))
}

func TestTheControllersRoleIsNeverNarrowed(t *testing.T) {
	t.Parallel()
	c := Cluster{}
	assert.Empty(t, c.AccessTo(widgets))
	for _, step := range []struct {
		asked, want Access
		rules       int
	}{{WatchOnly, WatchOnly, 1}, {WatchOnly, WatchOnly, 1}, {ForEditors, ForEditors, 2}, {WatchOnly, ForEditors, 2}} {
		role := c.Controller(widgets, step.asked)
		c[role.Name] = *role
		assert.Equal(t, step.want, c.AccessTo(widgets))
		assert.Len(t, role.Rules, step.rules)
	}
}
