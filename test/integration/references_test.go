package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestValuesArriveExactly(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", WithStatus, Annotated(v1.AnnotationReadyWhen, "has(self.status)"))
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
		w.Bundle("app", Widget("source"), `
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
		w.AwaitObject("Widget/source")
		list := "[" + strings.Join(values, ",") + "]"
		w.Report("Widget/source", "{values: "+list+"}")

		w.AwaitField("Widget/sink", ".spec.values", list)
		assert.Equal(t, "yes 007 9007199254740993 1.5 false !{v0} !{v0}", w.Field("Widget/sink", ".spec.text"))
		assert.Contains(t, w.Field("Widget/sink", ".spec"), `"!{v0}":"a key is no value"`)
	})
}

func TestAConsumerFollowsItsSourceAndStaysWhenTheFieldGoes(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget", WithStatus)
		w.Bundle("app", Widget("db"), Consumer("web", "db", "{$.status.host}"))
		w.ReportReady("Widget/db", metav1.ConditionTrue)
		w.AwaitState("app", "web", v1.StateBlocked, v1.ReasonReferenceUnresolved, "status.host")
		assert.False(t, w.Exists("ConfigMap/web"))

		for _, host := range []string{"first", "second"} {
			w.Report("Widget/db", "{host: "+host+"}")
			w.AwaitField("ConfigMap/web", ".data.key", host)
		}
		w.AwaitReady("app")
		before := w.Get("ConfigMap/web")

		w.Report("Widget/db", "{host: null}")
		s := w.AwaitUnready("app", v1.ReasonReferenceUnresolved, `"web"`, "status.host")
		assert.False(t, s.Is(v1.ConditionStalled))
		assert.Equal(t, before, w.Get("ConfigMap/web"))

		w.Report("Widget/db", "{host: third}")
		w.AwaitField("ConfigMap/web", ".data.key", "third")
		w.AwaitReady("app")
	})
}

func TestAScriptInAResourceWithNoNamedReferencePassesUntouched(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		const script = `if !{ test -f x; }; then echo !{name}; fi`
		w.Bundle("app", ConfigMap("first"), ConfigMapOf("script", script, "first"))
		w.AwaitReady("app")
		assert.Equal(t, script, w.Field("ConfigMap/script", ".data.key"))
	})
}
