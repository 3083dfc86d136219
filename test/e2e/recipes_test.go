package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

func TestARecipeSeesTheCapabilitiesOfTheCluster(t *testing.T) {
	k := newKitchen(t, appTemplate, `{{ if .Capabilities.APIVersions.Has "sheaf.dev/v1" }}{apiVersion: v1, kind: ConfigMap, metadata: {name: monitor}}{{ end }}`,
		"apiVersion: v1\nkind: Secret\nmetadata: {name: login}\ndata:\n")
	k.install()
	objects := k.UIDs("ConfigMap", "Deployment")
	k.apply("")
	k.apply("tag: 2")
	assert.Equal(t, objects, k.UIDs("ConfigMap", "Deployment"))
	assert.Equal(t, "app", k.Get("ConfigMap/monitor").GetLabels()[v1.LabelBundle])
	k.assertSettled()

	packed := k.Offline(0, k.helm("get", "manifest", "app"), "pack", "app", "-n", k.NS, "-f", "-", "--adopt", "--secrets=separate").Stdout
	assert.NotContains(t, packed, "data: null")
}

func TestMovingInRestartsNoPodAndRunsNoHook(t *testing.T) {
	k := newKitchen(t, appTemplate,
		hookTemplate("gone", `helm.sh/hook: "post-install,post-upgrade", helm.sh/hook-delete-policy: hook-succeeded`),
		hookTemplate("kept", `helm.sh/hook: "post-install,post-upgrade"`), hookTemplate("first", `helm.sh/hook: post-install`))
	k.install()
	template, kept := k.Field("Deployment/app", ".spec.template"), k.UID("Job/kept")
	assert.NotContains(t, k.Sheaf(1, "diff", "-f", k.recipe("")).Stdout, "rolls its pods")
	k.Sheaf(0, "apply", "-f", k.recipe(""), "--wait", "--timeout=2m")
	k.kubectl("delete", "secret", "-l", "owner=helm")
	k.apply("")
	k.assertSettled()
	assert.Equal(t, template, k.Field("Deployment/app", ".spec.template"))
	assert.Equal(t, kept, k.UID("Job/kept"))
	assert.Empty(t, k.created("jobs"))

	k.version("1.1.0")
	k.apply("script: b", "resources: [{match: {kind: Job}, rollbackPolicy: Keep}]")
	assert.Equal(t, []string{"gone", "kept"}, k.created("jobs"), "a hook runs when its script changes")
	assert.Equal(t, "2 app", k.Field("Deployment/app", RolloutsPath)+" "+k.Field("Deployment/app", `.spec.template.metadata.labels.sheaf\.dev/bundle`))
	k.AwaitGone("Job/gone")
	k.AwaitRevision("app", 2)
	assert.Regexp(t, `superseded +demo 1.0.0\n.*running +demo 1.1.0`, k.Sheaf(0, "history", "app").Stdout)

	k.Sheaf(0, "rollback", "app")
	k.AwaitRolledBack("app", 1)
	k.AwaitField("ConfigMap/script", ".data.run", "a")
	assert.Len(t, k.created("jobs"), 2)
}

func TestAHookThatHasRunBlocksARollbackAndTheMessageTellsHowNot(t *testing.T) {
	k := newKitchen(t, appTemplate, hookTemplate("certificate", `helm.sh/hook: "pre-install,pre-upgrade"`))
	k.apply("")
	k.apply("script: b")
	k.AwaitRevision("app", 2)
	AssertSays(t, k.Sheaf(1, "rollback", "app").Stderr, "rollbackPolicy: Keep", "Recipe")
}

func TestHooksRunAsUnderHelm(t *testing.T) {
	k := newKitchen(t, appTemplate,
		hookTemplate("migrate", `helm.sh/hook: "post-install, pre-upgrade"`), hookTemplate("upgrade", `helm.sh/hook: post-upgrade`),
		hookTemplate("b", `helm.sh/hook: PRE-INSTALL, helm.sh/hook-weight: heavy`), hookTemplate("a", `helm.sh/hook: pre-install`),
		hookTemplate("z", `helm.sh/hook: pre-install, helm.sh/hook-weight: "-1"`),
		`{apiVersion: v1, kind: Secret, metadata: {name: login, annotations: {helm.sh/hook: pre-install}}, stringData: {password: "{{ randAlphaNum 9 }}"}}`)
	s := k.apply("")
	AssertSays(t, s.Stderr, "Job upgrade is left out", "this is an install")
	assert.Equal(t, []string{"z", "a", "b", "app", "migrate"}, k.created("jobs", "deployments"))
	assert.Contains(t, k.AwaitReady("app").Of("job-b").DependsOn, "job-a", "hooks of one weight run one at a time")
	password := k.SecretValue("password")
	k.assertSettled()

	before := len(k.Requests())
	k.apply("script: b, tag: 2")
	var written []string
	for _, name := range k.Requests()[before:].On("jobs", "deployments").Only("patch").Succeeded().Names() {
		if len(written) == 0 || written[len(written)-1] != name {
			written = append(written, name)
		}
	}
	assert.Equal(t, []string{"migrate", "app", "upgrade"}, written)
	assert.Equal(t, password, k.SecretValue("password"))
	k.assertSettled()
}

func TestADrawnValueNeverChangesUnasked(t *testing.T) {
	k := newKitchen(t, appTemplate, `
apiVersion: v1
kind: Secret
metadata: {name: login}
data:
  password: {{ dig "data" "password" (randAlphaNum 12 | b64enc) (lookup "v1" "Secret" .Release.Namespace "login") }}
  token: {{ randAlphaNum 12 | b64enc }}
  given: {{ .Values.given | default "first-secret" | b64enc }}
`)
	k.install()
	password, token := k.SecretValue("password"), k.SecretValue("token")
	refusal := k.Sheaf(1, "apply", "-f", k.recipe("")).Stderr
	AssertSays(t, refusal, "/data/token", "nothing was written")
	assert.NotContains(t, refusal, "/data/password")
	assert.False(t, k.Exists("Bundle/app"))

	rules := advisedRules(refusal)
	k.apply("", rules...)
	k.assertSettled()
	k.apply("given: second-secret", rules...)
	k.AwaitRevision("app", 2)
	k.Sheaf(0, "rollback", "app")
	k.AwaitRolledBack("app", 1)
	assert.Equal(t, []string{password, token, "first-secret"}, []string{k.SecretValue("password"), k.SecretValue("token"), k.SecretValue("given")})

	separate := k.Sheaf(0, "pack", "-f", k.recipe("given: third-secret", rules...), "--secrets=separate").Stdout
	shown := k.Sheaf(1, "diff", "-f", k.file("packed.yaml", separate)).Stdout
	AssertSays(t, shown, "change Secret", "given: (secret, new)", "token: (secret)")

	printed := k.Sheaf(0, "pack", "-f", k.recipe("given: third-secret", rules...)).Stdout
	for _, secret := range []string{"third-secret", "dGhpcmQtc2VjcmV0", k.Field("Secret/login", ".data.password"), k.Field("Secret/login", ".data.token")} {
		assert.NotContains(t, printed+shown, secret)
	}
	k.runTool(k.cluster.Kubectl, printed, "apply", "-f", "-")
	assert.True(t, k.AwaitReady("app").Of("secret-login").External)
	assert.Equal(t, password, k.SecretValue("password"))
}

func TestTheAccountOfARecipeCanPruneAndGoBack(t *testing.T) {
	k := newKitchen(t, appTemplate, `{{ if not .Values.drop }}{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: optional}, spec: {podSelector: {}}}{{ end }}`)
	const account = "serviceAccount: deployer"
	k.apply("", account)
	k.AwaitRevision("app", 1)
	k.apply("drop: true", account)
	assert.Empty(t, k.kubectl("get", "networkpolicies", "-o", "name"))
	k.assertSettled()
	k.apply("drop: true, tag: 2", account)
	k.AwaitRevision("app", 3)
	k.Sheaf(0, "rollback", "app", "--to=1")
	k.AwaitRolledBack("app", 1)
	assert.NotEmpty(t, k.kubectl("get", "networkpolicies", "-o", "name"))
}

func TestTheCRDsOfARecipeAreUpgradedFirst(t *testing.T) {
	k := newKitchen(t, appTemplate)
	k.file("chart/templates/crd.yaml", strings.ReplaceAll(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.GROUP}
spec:
  group: GROUP
  scope: Namespaced
  names: {kind: Thing, plural: things}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: { old: {type: string} {{ if .Values.new }}, new: {type: string} {{ end }} }}}}
{{- if .Values.new }}
---
{apiVersion: GROUP/v1, kind: Thing, metadata: {name: thing}, new: value}
{{- end }}
`, "GROUP", k.Group))
	k.install()
	const account = "serviceAccount: deployer"
	k.apply("", account)
	k.assertSettled()
	AssertSays(t, k.Sheaf(1, "diff", "-f", k.recipe("new: true", account)).Stdout, "change CustomResourceDefinition things.", "+          new:", "create Thing thing")
	k.apply("new: true", account)
	assert.Equal(t, "value", k.kubectl("get", "things."+k.Group, "thing", "-o", "jsonpath={.new}"))
	k.RemoveBundle("app")
	k.kubectl("get", "crd", "things."+k.Group)
}

func TestEjectPrintsTheCommandThatHandsBackToHelm(t *testing.T) {
	k := newKitchen(t, appTemplate, hookTemplate("setup", `helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-delete-policy: hook-succeeded`),
		hookTemplate("kept", `helm.sh/hook: "pre-install,pre-upgrade"`),
		`{apiVersion: v1, kind: Secret, metadata: {name: login, annotations: {helm.sh/hook: pre-install}}, stringData: {password: "{{ randAlphaNum 9 }}"}}`)
	const values = `tag: 7, script: "-it's $(text)"`
	k.install("--values", `"`+k.file("values.yaml", "{"+values+"}")+`"`)
	k.apply(values, "serviceAccount: deployer")
	k.kubectl("delete", "secret", "-l", "owner=helm")
	password, pods := k.SecretValue("password"), k.kubectl("get", "pods", "-l", "app=app", "-o", "name")
	hook := k.UID("Job/kept")

	out := k.Sheaf(0, "eject", "app").Stdout
	assert.Empty(t, k.kubectl("get", "serviceaccounts,roles,rolebindings", "--field-selector", "metadata.name=deployer", "-o", "name"))
	assert.Empty(t, k.kubectl("get", "roles,rolebindings", "--field-selector", "metadata.name=sheaf:bundle:"+k.NS+":app", "-o", "name"))
	_, command, _ := strings.Cut(out, "folder:\n")
	shell := exec.CommandContext(t.Context(), "sh", "-c", command)
	shell.Dir, shell.Env = k.folder, append(os.Environ(), "KUBECONFIG="+k.Kubeconfig)
	said, err := shell.CombinedOutput()
	require.NoError(t, err, "%s", said)
	assert.Equal(t, "app:7 -it's $(text)", k.Field("Deployment/app", FirstImage)+" "+k.Field("ConfigMap/script", ".data.run"))
	assert.Equal(t, password, k.SecretValue("password"))
	assert.Equal(t, pods, k.kubectl("get", "pods", "-l", "app=app", "-o", "name"))
	assert.Equal(t, hook, k.UID("Job/kept"), "Helm replaces the Job of a hook that it runs")
	k.helm("upgrade", "app", filepath.Join(k.folder, "chart"), "--set", "tag=8")
}

func TestABadRecipeWritesNothing(t *testing.T) {
	k := newKitchen(t, appTemplate, `{{ if .Values.broken }}{{ fail "the chart says no" }}{{ end }}`,
		`{{ if .Values.port }}{apiVersion: v1, kind: Service, metadata: {name: app}, spec: {ports: [{port: {{ .Values.port }} }]}}{{ end }}`)
	const account = "serviceAccount: deployer"
	for want, recipe := range map[string][]string{
		"the chart says no":                     {"broken: true", account},
		`recipe.yaml:8: no object matches`:      {"", account, `resources: [{match: {kind: Job, name: "*-admission-*"}, rollbackPolicy: Keep}]`},
		"would stall":                           {"port: 99999", account},
		`has no field "ignorefields"`:           {"", `resources: [{match: {kind: Secret}, ignorefields: [/a]}]`},
		"exactly one of spec.helm":              {"", "kustomize: ."},
		`"--help me" is not the name of a serv`: {"", `serviceAccount: "--help me"`},
	} {
		AssertSays(t, k.Sheaf(1, "apply", "-f", k.recipe(recipe[0], recipe[1:]...)).Stderr, want, "nothing was written")
	}
	stray := k.file("stray.yaml", "{apiVersion: stray.example.com/v1, kind: Stray, metadata: {name: a}}")
	AssertSays(t, k.Sheaf(1, "apply", "-f", k.recipe("", account), "-f", stray).Stderr, "fail Stray", "nothing was written")
	assert.Empty(t, k.kubectl("get", "bundles", "-o", "name"))
	assert.NotContains(t, k.kubectl("get", "serviceaccounts", "-o", "name"), "deployer")
}

// Each write of an apply is a whole object, so one that is killed leaves the first few.
func TestAnApplyThatWasCutOffCanBeRunAgain(t *testing.T) {
	k := newKitchen(t, appTemplate)
	recipe := k.recipe("", "serviceAccount: deployer")
	writes := strings.Split(k.Sheaf(0, "pack", "-f", recipe, "--secrets=inline").Stdout, "\n---\n")
	require.Len(t, writes, 4)
	for done := range writes {
		k.runTool(k.cluster.Kubectl, strings.Join(writes[:done+1], "\n---\n"), "apply", "--server-side", "--field-manager=sheaf-cli", "-f", "-")
		assert.Equal(t, max(1, len(writes)-1-done), strings.Count(k.Sheaf(0, "apply", "-f", recipe).Stdout, "\n"))
		k.AwaitReady("app")
		k.RemoveBundle("app")
		k.runTool(k.cluster.Kubectl, strings.Join(writes[:len(writes)-1], "\n---\n"), "delete", "-f", "-")
	}
}

func TestARecipeTakesManifestsOrAKustomization(t *testing.T) {
	k := newKitchen(t)
	k.file("-base/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")
	k.file("-base/kustomization.yml", "{resources: [a.yaml], namePrefix: my-}")
	for source, want := range map[string]string{"manifests: [-base/a.yaml]": "ConfigMap/a", "kustomize: -base": "ConfigMap/my-a"} {
		recipe := k.file("recipe.yaml", "{apiVersion: sheaf.dev/v1, kind: Recipe, metadata: {name: app}, spec: {"+source+"}}")
		AssertSays(t, k.Offline(0, "", "validate", "-f", recipe).Stdout, "Bundle app is valid (1 resource)")
		AssertSays(t, k.Offline(0, "", "graph", "-f", recipe).Stdout, "ConfigMap")
		AssertSays(t, k.Sheaf(0, "apply", "-f", recipe, "--wait").Stdout, "Ready")
		assert.True(t, k.Exists(want))
	}
}

func TestARecipeKeepsTheCRDThatItsBundleHasDeclared(t *testing.T) {
	t.Parallel()
	k := kitchen{newWorldOn(t, privateCluster(t)), t.TempDir()}
	k.version("1.0.0")
	k.file("chart/templates/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")
	k.file("chart/crds/crd.yaml", strings.ReplaceAll(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.GROUP}, spec: {group: GROUP,
  scope: Namespaced, names: {kind: Thing, plural: things}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, "GROUP", k.Group))
	k.start("--namespace=")
	manifests := k.helm("template", "app", filepath.Join(k.folder, "chart"), "--include-crds")
	k.applyAnywhere(k.Offline(0, manifests, "pack", "app", "-n", k.NS, "-f", "-", "--service-account", "deployer", "--bundle-namespace", k.NS).Stdout)
	k.Patch("Bundle/app", "spec: {deletionPolicy: Delete}")
	k.AwaitReady("app")
	uid := k.kubectl("get", "crd", "things."+k.Group, "-o", "jsonpath={.metadata.uid}")

	k.Sheaf(0, "apply", "-f", k.file("recipe.yaml", `{apiVersion: sheaf.dev/v1, kind: Recipe, metadata: {name: app},
  spec: {helm: {chart: chart}, serviceAccount: deployer, bundleNamespace: `+k.NS+`, bundle: {deletionPolicy: Delete}}}`))
	k.AwaitReady("app")
	k.assertSettled()
	k.RemoveBundle("app")
	assert.Equal(t, uid, k.kubectl("get", "crd", "things."+k.Group, "-o", "jsonpath={.metadata.uid}{.metadata.deletionTimestamp}"))
}

func TestAFailedReleaseIsNotAdopted(t *testing.T) {
	k := newKitchen(t, appTemplate, `{{ if .Values.port }}{apiVersion: v1, kind: Service, metadata: {name: app}, spec: {ports: [{port: 99999}]}}{{ end }}`)
	k.install()
	_, err := k.tryTool(HelmPath(t), "", nil, "upgrade", "app", filepath.Join(k.folder, "chart"), "--set", "port=true")
	require.Error(t, err)
	AssertSays(t, k.Sheaf(1, "apply", "-f", k.recipe("")).Stderr, "release app is failed", "nothing was written")
}

func TestAChecksumOfALookedUpPasswordRestartsNoPodInAdoption(t *testing.T) {
	k := newKitchen(t, strings.Replace(appTemplate, "metadata: {labels: {app: app}}",
		`metadata: {labels: {app: app}, annotations: {checksum: {{ include (print $.Template.BasePath "/b.yaml") . | sha256sum | quote }} }}`, 1), `
apiVersion: v1
kind: Secret
metadata: {name: other}
data:
  password: {{ dig "data" "password" (randAlphaNum 12 | b64enc) (lookup "v1" "Secret" .Release.Namespace "other") }}
  given: {{ .Values.given | default "a" | b64enc }}
`)
	k.install()
	k.apply("")
	k.kubectl("delete", "secret", "-l", "owner=helm")
	k.assertSettled()
	assert.Equal(t, "1", k.Field("Deployment/app", RolloutsPath))
	k.apply("given: b")
	assert.Equal(t, "2", k.Field("Deployment/app", RolloutsPath))
}

func TestNoInstallHookRunsOnAChartThatIsRunning(t *testing.T) {
	k := newKitchen(t, appTemplate, hookTemplate("seed", `helm.sh/hook: post-install, helm.sh/hook-delete-policy: hook-succeeded`))
	k.install()
	k.kubectl("delete", "secret", "-l", "owner=helm")
	AssertSays(t, k.apply("").Stderr, "this is an upgrade")
	assert.Empty(t, k.created("jobs"))
	k.assertSettled()
}
