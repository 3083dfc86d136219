package integration

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestAFreeNameRejectsANewRevisionAndNotAStoredOne(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		p := platform(t)
		const cause = "inputs.text can be the whole name of a Secret"
		secret := func(name string) string {
			return Resource("key", `{apiVersion: v1, kind: Secret, metadata: {name: "`+name+`", namespace: "!{inputs.?extra}"}}`)
		}
		free := TemplateManifest("Naming", AppInputs, QuickRollout, "", secret("!{string(inputs.text)}"))
		AssertSays(t, p.Offline(1, free, "validate", "-f", "-").Stderr, cause, "enum or a pattern")
		AssertSays(t, p.Diff(2, free).Stdout, cause)
		assert.Zero(t, p.Publish(free, v1.ReasonRejected, cause, "metadata.name").Revision)

		// Store the revision, as a release that allowed it did.
		template := ReadInto[v1.BundleTemplate](t, p, "BundleTemplate/naming")
		stored := v1.BundleTemplateRevision{Template: template.Name, Revision: 1, RolledOut: true, API: template.Spec.API, TemplateContent: template.Spec.TemplateContent}
		stored.SetName("naming-1")
		stored.SetGroupVersionKind(v1.BundleTemplateRevisionKind)
		manifest, err := json.Marshal(stored)
		require.NoError(t, err)
		p.ApplyAll(string(manifest))
		assert.EqualValues(t, 1, p.Publish(free, v1.ReasonReady).Revision)
		p.Instance("Naming/a", "text: chosen")
		assert.True(t, p.Exists("Secret/chosen"))
		assert.Empty(t, p.Diff(0, free).Stdout)

		changed := free + "\n    " + strings.ReplaceAll(Own("more", ""), "\n", "\n    ")
		AssertSays(t, p.Diff(2, changed).Stdout, cause)
		assert.EqualValues(t, 1, p.Publish(changed, v1.ReasonRejected, cause).Revision)
		p.Instance("Naming/b", "text: served")

		// The namespace is still free, and exempt, because the Bundle has no account.
		limited := strings.Replace(changed, "default: hello", `default: hello, pattern: "^(hello|chosen|served)$"`, 1)
		assert.EqualValues(t, 2, p.Publish(limited, v1.ReasonReady).Revision)
		p.Publish(strings.Replace(limited, "  bundle:", "  bundle:\n    serviceAccountName: robot", 1), v1.ReasonRejected, "inputs.extra can be the whole name of a namespace")
	})
}
