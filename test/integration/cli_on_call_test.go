package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	"sheaf.dev/sheaf/test/bubble"
	. "sheaf.dev/sheaf/test/kit"
)

func TestSuspendResumeAndRetryWriteAsTheCommandAndAreShown(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Bundle("app", ConfigMap("settings"))
		w.AwaitReady("app")
		w.Sheaf(0, "suspend", "app")
		w.AwaitEvent(corev1.EventTypeNormal, v1.ReasonSuspended)
		assert.EqualValues(t, v1.ReasonSuspended, w.AwaitReady("app").ReadyCondition().Reason)
		for _, args := range [][]string{{"app"}, {"-A"}, {"app", "-o", "json"}, {"app", "--watch"}} {
			assert.Contains(t, w.Sheaf(0, append([]string{"status"}, args...)...).Stdout, "Suspended", args)
		}
		assert.Contains(t, w.Field("Bundle/app", `.metadata.managedFields[?(@.manager=="sheaf-cli")].fieldsV1`), "f:suspend")

		w.Bundle("app", Released(Job("migrate", ""), bubble.Fails))
		w.AwaitUnready("app", v1.ReasonSuspended)
		assert.Contains(t, w.Sheaf(0, "status", "app").Stdout, "and Suspended")
		w.Sheaf(0, "resume", "app")
		w.AwaitStalled("app", v1.ReasonFailed)
		failed := w.UID("Job/migrate")
		w.Sheaf(0, "retry", "app")
		w.AwaitReplaced("Job/migrate", failed)
		assert.Contains(t, w.Sheaf(1, "retry", "absent").Stderr, "not found")
	})
}

func TestAPinThatIsSetAsTheDocsSaySurvivesFlux(t *testing.T) {
	docs, err := os.ReadFile(filepath.Join(RepoRoot, "docs", "templates.md"))
	require.NoError(t, err)
	command := regexp.MustCompile(`kubectl annotate --field-manager=(\S+) .* ` + v1.AnnotationTemplateRevision + `=`).FindSubmatch(docs)
	require.NotNil(t, command, "the docs give no command for a pin")

	inBubble(t, func(t *testing.T) {
		const flux = "kustomize-controller"
		w := platform(t)
		w.Publish(TemplateManifest("App", AppInputs, QuickRollout, "", Own("settings", "1")), v1.ReasonReady)
		for id, manager := range map[string]string{"App/documented": string(command[1]), "App/plain": "kubectl-annotate"} {
			w.Instance(id, "")
			client, name := w.Locate(id)
			pin := w.JSON(`metadata: {annotations: {` + v1.AnnotationTemplateRevision + `: "1"}}`)
			obj, err := client.Patch(w.Ctx, name, types.MergePatchType, pin, metav1.PatchOptions{FieldManager: manager})
			require.NoError(t, err)

			// Flux takes over the fields of each manager whose name starts with kubectl, and then applies.
			entries := obj.GetManagedFields()
			for i, entry := range entries {
				if strings.HasPrefix(entry.Manager, "kubectl") {
					entries[i].Manager, entries[i].Operation = flux, metav1.ManagedFieldsOperationApply
				}
			}
			w.Patch(id, "metadata: {managedFields: "+Inline(entries)+"}")
			w.applyAs(flux, InstanceManifest(id, "", ""))
		}
		w.Publish(TemplateManifest("App", AppInputs, QuickRollout, "", Own("settings", "2")), v1.ReasonReady)
		w.AwaitTemplateRevision("App/plain", 2)
		w.AwaitField("App/documented", `.status.conditions[?(@.type=="UpToDate")].reason`, "Pinned")
		assert.Equal(t, "1", w.Field("ConfigMap/documented-settings", ".data.key"))
	})
}

func TestStatusFindsTheBundleOfAnyObject(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := running(t)
		w.Define("Widget")
		w.Bundle("app", Widget("db"), Claim("data", w.LateClass()))
		w.AwaitReady("app")
		w.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: login, ownerReferences: [{apiVersion: $GROUP/v1, kind: Widget, name: db, uid: %s, controller: true}]}}`, w.UID("Widget/db")))
		w.Apply(`{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: stray}}`)
		for _, name := range []string{"widget/db", "pvc/data", "secret/login"} {
			assert.Contains(t, w.Sheaf(0, "status", name).Stdout, "/app is Ready", name)
		}
		assert.Contains(t, w.Sheaf(1, "status", "widget/stray").Stderr, "no Bundle manages Widget stray")
		assert.Contains(t, w.Sheaf(1, "suspend", "widget/db").Stderr, "an object of the Bundle")
		assert.Equal(t, "All Bundles are Ready.\n", w.Sheaf(0, "status", "--not-ready").Stdout)
	})
}

func TestEnableTakesAGroupAndTheNamesThatKubectlPrintsAndKindsSaysHowEachIsJudged(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := newWorld(t)
		w.Define("Silent", NotOptedIn)
		w.Define("Phased", NotOptedIn, WithSchema(`{type: object, properties: {status: {type: object, properties: {phase: {type: string}}}}}`))
		w.Sheaf(0, "enable", "--watch-only", "customresourcedefinition.apiextensions.k8s.io/silents."+w.Group)
		assert.NotContains(t, w.Sheaf(0, "kinds").Stdout, "phaseds")
		w.Sheaf(0, "enable", "--watch-only", "--group", w.Group)
		out := w.Sheaf(0, "kinds").Stdout
		assert.Regexp(t, `silents.*shows no status that Sheaf knows +none`, out)
		assert.Regexp(t, `phaseds.*its phase.* default`, out)
		assert.Contains(t, w.Sheaf(1, "enable", "--group", "absent.example.com").Stderr, "absent.example.com")

		w.start()
		w.Bundle("app", Resource("db", `{apiVersion: $GROUP/v1, kind: Phased, metadata: {name: db}}`))
		w.AwaitProgressing("app", "db", "a phase")
		w.Patch("Phased/db", "status: {phase: Running}")
		w.AwaitReady("app")
	})
}
