package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func rejectsFreeNames(t *testing.T, p *platform) {
	const cause = "inputs.text can be the whole name of a Secret"
	secret := func(name string) string {
		return resource("key", `{apiVersion: v1, kind: Secret, metadata: {name: "`+name+`", namespace: "!{inputs.?extra}"}}`)
	}
	free := templateManifest("Naming", appInputs, quickRollout, "", secret("!{string(inputs.text)}"))
	assertSays(t, p.offline(1, free, "validate", "-f", "-").stderr, cause, "enum or a pattern")
	assertSays(t, p.diff(2, free).stdout, cause)
	assert.Zero(t, p.publish(free, v1.ReasonRejected, cause, "metadata.name").Revision)

	// Store the revision, as a release that allowed it did.
	template := readInto[v1.BundleTemplate](t, p.world, "BundleTemplate/naming")
	stored := v1.BundleTemplateRevision{Template: template.Name, Revision: 1, RolledOut: true, API: template.Spec.API, TemplateContent: template.Spec.TemplateContent}
	stored.SetName("naming-1")
	stored.SetGroupVersionKind(v1.BundleTemplateRevisionKind)
	manifest, err := json.Marshal(stored)
	require.NoError(t, err)
	p.runTool(p.Kubectl, string(manifest), "create", "-f", "-")
	assert.EqualValues(t, 1, p.publish(free, v1.ReasonReady).Revision)
	p.instance("Naming/a", "text: chosen")
	assert.True(t, p.exists("Secret/chosen"))
	assert.Empty(t, p.diff(0, free).stdout)

	changed := free + "\n    " + strings.ReplaceAll(own("more", ""), "\n", "\n    ")
	assertSays(t, p.diff(2, changed).stdout, cause)
	assert.EqualValues(t, 1, p.publish(changed, v1.ReasonRejected, cause).Revision)
	p.instance("Naming/b", "text: served")

	// The namespace is still free, and exempt, because the Bundle has no account.
	limited := strings.Replace(changed, "default: hello", `default: hello, pattern: "^(hello|chosen|served)$"`, 1)
	assert.EqualValues(t, 2, p.publish(limited, v1.ReasonReady).Revision)
	p.publish(strings.Replace(limited, "  bundle:", "  bundle:\n    serviceAccountName: robot", 1), v1.ReasonRejected, "inputs.extra can be the whole name of a namespace")
}
