package bundlec

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/types"
)

func TestOnlyTheEventsOfASettledPassesOwnWritesAreSkipped(t *testing.T) {
	// "w1" is a write and "e1" is its event. "other" is any other cause of a pass.
	for steps, needsPass := range map[string]bool{
		"w1 settle":                false,
		"w1 settle e1":             false,
		"e1 w1 settle":             false,
		"w1 e1 w2 settle e2":       false,
		"w1 fail e1":               true,
		"w1 e2 settle":             true,
		"w1 settle e2":             true,
		"w1 settle e2 e1":          true,
		"w1 settle e1 e1":          true,
		"w1 other settle":          true,
		"other w1 e1 settle":       true,
		"w1 settle e1 other":       true,
		"w1 settle e2 next fail":   true,
		"w1 settle e2 next settle": false,
	} {
		name, e := types.NamespacedName{Name: "app"}, echoes{byBundle: map[types.NamespacedName]*ownWrites{}}
		assert.True(t, e.begin(name))
		for step := range strings.FieldsSeq(steps) {
			switch version := (objectVersion{"uid", step[1:]}); {
			case step == "settle", step == "fail":
				e.end(name, step == "settle")
			case step == "other":
				e.hear(name, objectVersion{})
			case step == "next":
				assert.True(t, e.begin(name), steps)
			case step[0] == 'w':
				e.expect(name, version)
			default:
				e.hear(name, version)
			}
		}
		assert.Equal(t, needsPass, e.begin(name), steps)
	}
}
