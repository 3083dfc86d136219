package e2e

import (
	"strings"
	"testing"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestAnObjectThatIsTooDeepToDecodeHoldsBackOnlyWhatUsesIt(t *testing.T) {
	t.Parallel()
	w := newWorldOn(t, privateCluster(t))
	first := w.start()
	w.Define("Widget")
	nested := func(levels int) string { return strings.Repeat("[", levels) + strings.Repeat("]", levels) }
	w.CreateRaw("Bundle", `{"apiVersion": "sheaf.dev/v1", "kind": "Bundle", "metadata": {"name": "deep"}, "spec": {"resources": [
		{"name": "r", "spec": {"object": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "r"}, "data": `+nested(9994)+`}}}]}}`)
	w.CreateRaw("Widget", `{"apiVersion": "`+w.Group+`/v1", "kind": "Widget", "metadata": {"name": "deep", "labels": {"`+v1.LabelBundleUID+`": "any"}}, "spec": `+nested(9999)+`}`)
	w.Bundle("watched", Widget("first"))
	w.AwaitReady("watched")

	first.stop()
	w.start()
	w.Bundle("listed", Widget("second"))
	w.Bundle("user", Outside("$GROUP/v1", "Widget", "deep"))
	w.AwaitReady("listed")
	w.AwaitStalled("user", v1.ReasonLimitExceeded, "Widget deep")
	w.AwaitSheaf([]string{"status"}, "deep", "LimitExceeded", "listed")
}
