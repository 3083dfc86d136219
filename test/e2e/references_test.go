package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestValuesArriveExactly(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.define("Widget", withStatus, annotated(v1.AnnotationReadyWhen, "has(self.status)"))
	values := []string{
		`"yes"`, `"007"`, `"null"`, `""`, `9007199254740993`, `1.5`, `false`,
		`"a \"quoted\" 'word' and a \\"`, `"two\nlines\n"`, `"!{v0}"`, `"!!{v0}"`,
		`{"list":[1,"2"]}`,
	}
	var references, uses []string
	for i := range values {
		references = append(references, fmt.Sprintf(`{name: v%d, resource: source, path: "status.values[%[1]d]"}`, i))
		uses = append(uses, fmt.Sprintf(`"!{v%d}"`, i))
	}
	w.bundle("app", widget("source"), `
- name: sink
  references: [`+strings.Join(references, ", ")+`]
  spec:
    object:
      apiVersion: $GROUP/v1
      kind: Widget
      metadata: {name: sink}
      spec:
        values: [`+strings.Join(uses, ", ")+`]
        text: "!{v0} !{v1} !{v4} !{v5} !{v6} !{v9} !!{v0}"
        "!{v0}": a key is no value`)
	w.awaitObject("Widget/source")
	list := "[" + strings.Join(values, ",") + "]"
	w.report("Widget/source", "{values: "+list+"}")

	w.awaitField("Widget/sink", ".spec.values", list)
	assert.Equal(t, "yes 007 9007199254740993 1.5 false !{v0} !{v0}", w.field("Widget/sink", ".spec.text"))
	assert.Contains(t, w.field("Widget/sink", ".spec"), `"!{v0}":"a key is no value"`)
}

func TestAConsumerFollowsItsSourceAndStaysWhenTheFieldGoes(t *testing.T) {
	t.Parallel()
	w := running(t)
	w.define("Widget", withStatus)
	w.bundle("app", widget("db"), consumer("web", "db", "{$.status.host}"))
	w.reportReady("Widget/db", metav1.ConditionTrue)
	w.awaitState("app", "web", v1.StateBlocked, v1.ReasonReferenceUnresolved, "status.host")
	assert.False(t, w.exists("ConfigMap/web"))

	for _, host := range []string{"first", "second"} {
		w.report("Widget/db", "{host: "+host+"}")
		w.awaitField("ConfigMap/web", ".data.key", host)
	}
	w.awaitReady("app")
	before := w.get("ConfigMap/web")

	w.report("Widget/db", "{host: null}")
	s := w.awaitUnready("app", v1.ReasonReferenceUnresolved, `"web"`, "status.host")
	assert.False(t, s.is(v1.ConditionStalled))
	assert.Equal(t, before, w.get("ConfigMap/web"))

	w.report("Widget/db", "{host: third}")
	w.awaitField("ConfigMap/web", ".data.key", "third")
	w.awaitReady("app")
}

func TestAScriptInAResourceWithNoNamedReferencePassesUntouched(t *testing.T) {
	t.Parallel()
	w := running(t)
	const script = `if !{ test -f x; }; then echo !{name}; fi`
	w.bundle("app", configMap("first"), configMapOf("script", script, "first"))
	w.awaitReady("app")
	assert.Equal(t, script, w.field("ConfigMap/script", ".data.key"))
}
