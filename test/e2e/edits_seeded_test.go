package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

var (
	editRounds = flag.Int("edit-rounds", 4, "releases in each run of the test of random edits")
	editSeed   = flag.Uint64("edit-seed", 1, "the seed of the random edits; 0 picks one")
)

// editor makes random manifests, and random edits of their objects with kubectl.
type editor struct {
	*world
	*rand.Rand
}

func (e editor) oneOf(choices ...string) string { return choices[e.IntN(len(choices))] }

func (e editor) template() string {
	return `template: {metadata: {labels: {app: $NAME}}, spec: {` + e.oneOf("",
		"volumes: [{name: files, emptyDir: {}}],", "volumes: [{name: files, configMap: {name: settings}}],", "serviceAccountName: default,") +
		`$POD containers: [{name: main, image: "example.invalid/app:` + e.oneOf("1", "2", "3") + `",` +
		e.oneOf("", "args: [--verbose],") +
		e.oneOf("", "env: [{name: DB, value: plain}],", "env: [{name: MODE, value: a}, {name: DB, valueFrom: {secretKeyRef: {name: token, key: key}}}],") +
		e.oneOf("", "ports: [{name: http, containerPort: 80}],", "ports: [{name: http, containerPort: 8080}],") +
		e.oneOf("", "readinessProbe: {httpGet: {port: 80}},", "readinessProbe: {exec: {command: [check]}},") +
		e.oneOf("", "resources: {requests: {cpu: 20m}},", "resources: {limits: {memory: 10Mi}},") + `}]}}`
}

// manifest returns a random manifest of an object, such as "Deployment/web".
func (e editor) manifest(id string) string {
	kindName, name, _ := strings.Cut(id, "/")
	pods := "selector: {matchLabels: {app: $NAME}}, " + e.template()
	onDelete := e.oneOf("", "", "updateStrategy: {type: OnDelete},", "updateStrategy: {type: RollingUpdate},")
	body := map[string]string{
		"Deployment":  "spec: {replicas: 1, " + e.oneOf("", "strategy: {type: Recreate},", "strategy: {rollingUpdate: {maxSurge: 2}},") + pods + "}",
		"StatefulSet": "spec: {replicas: 1, serviceName: db, " + onDelete + pods + "}",
		"DaemonSet":   "spec: {" + onDelete + strings.Replace(pods, "$POD", "nodeSelector: {pool: none},", 1) + "}",
		"CronJob":     `spec: {schedule: "0 0 30 2 *", jobTemplate: {spec: {` + strings.Replace(e.template(), "$POD", "restartPolicy: Never,", 1) + "}}}",
		"Service": "spec: {selector: {app: web}, " + e.oneOf("", "type: NodePort,", "sessionAffinity: ClientIP,") +
			e.oneOf("ports: [{port: 80}]", "ports: [{name: http, port: 80}]", "ports: [{name: http, port: 8080}, {name: dns, port: 53, protocol: UDP}]") + "}",
		"ConfigMap":           e.oneOf("data: {key: a}", "data: {key: b, other: c}", "binaryData: {key: YQ==}"),
		"Secret":              e.oneOf("stringData: {key: first}", "stringData: {key: second, other: third}"),
		"PodDisruptionBudget": "spec: {selector: {matchLabels: {app: none}}, " + e.oneOf("minAvailable: 1", "maxUnavailable: 1") + "}",
	}[kindName]
	return strings.NewReplacer("$NAME", name, "$POD", "").Replace(
		fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}, %s}", e.Kinds[kindName].GroupVersion(), kindName, name, body))
}

var (
	editedWorkloads = []string{"Deployment/web", "Deployment/web", "StatefulSet/db", "DaemonSet/agent", "CronJob/report"}
	editedObjects   = slices.Concat(editedWorkloads[1:], []string{"Service/front", "ConfigMap/settings", "Secret/token", "PodDisruptionBudget/guard"})
)

// edit reports whether kubectl and the server accepted the edit.
func (e editor) edit() bool {
	workload, object := e.oneOf(editedWorkloads...), e.oneOf(editedObjects...)
	commands := [][]string{
		{"set", "env", workload, e.oneOf("DB=hotfix", "EXTRA=1", "DB-", "--from=secret/token")},
		{"set", "image", workload, "main=example.invalid/hotfix:1"},
		{"set", "resources", workload, "--limits=cpu=10m"},
		{"scale", e.oneOf("Deployment/web", "StatefulSet/db"), "--replicas=" + e.oneOf("0", "2")},
		{"rollout", e.oneOf("undo", "restart"), e.oneOf(editedWorkloads[:4]...)},
		{"edit", e.oneOf(workload, "Service/front")},
		{"patch", object, "--type=merge", "-p", `{"metadata": {"labels": {"note": "mine"}}}`},
		{"patch", e.oneOf(editedWorkloads[:4]...), "-p", `{"spec": {"template": {"spec": {"containers": [{"name": "debug", "image": "example.invalid/debug:1"}]}}}}`},
		{"patch", object, "--type=merge", "-p", string(e.JSON(e.manifest(object)))},
		{"replace", "-f", "-"},
		{"apply", "-f", "-"},
		{"apply", "--server-side", "--force-conflicts", "-f", "-"},
	}
	args, stdin := commands[e.IntN(len(commands))], string(e.JSON(e.manifest(object)))
	sed, err := exec.LookPath("sed")
	require.NoError(e.T, err)
	change := e.oneOf("s/ort: 80$/ort: 81/", "s/protocol: TCP/protocol: UDP/", "s/Seconds: 30/Seconds: 5/", "s/name: http$/name: web/")
	script := filepath.Join(e.T.TempDir(), "script")
	require.NoError(e.T, os.WriteFile(script, []byte(change), 0o600))
	_, err = e.tryTool(e.cluster.Kubectl, stdin, []string{"KUBE_EDITOR=" + sed + " -i -f " + script}, args...)
	if args[len(args)-1] != "-" {
		stdin = ""
	}
	e.T.Logf("kubectl %s %s %s: %v", strings.Join(args, " "), stdin, map[bool]string{true: change}[args[0] == "edit"], err)
	return err == nil
}

// serverSet are the fields whose values the server or Sheaf sets, or that stand under manualEdits: Revert.
var serverSet = regexp.MustCompile(`sheaf|managed-by|^(status|replicas|clusterIPs?|nodePort|name|uid|resourceVersion|generation|creationTimestamp|managedFields|ownerReferences)$|/(restartedAt|revision)$|template.generation`)

// essence drops those fields, and the maps that this leaves empty. The names of list items stay.
func essence(node any, inList bool) any {
	switch node := node.(type) {
	case []any:
		for i, item := range node {
			node[i] = essence(item, true)
		}
	case map[string]any:
		for key, value := range node {
			node[key] = essence(value, inList)
			// The server's default for one strategy stays, with no effect, beside another.
			if strategy, ok := node[key].(map[string]any); ok && key == "updateStrategy" {
				delete(strategy, "rollingUpdate")
			}
			if node[key] == nil || serverSet.MatchString(key) && (key != "name" || !inList) {
				delete(node, key)
			}
		}
		if len(node) == 0 {
			return nil
		}
	}
	return node
}

func (e editor) awaitEqualToFreshCreates(manifests map[string]string) {
	fresh := map[string]any{}
	for id, manifest := range manifests {
		client, _ := e.Locate(id)
		obj := e.Parse(manifest)
		obj.SetName("fresh")
		created, err := client.Create(e.Ctx, obj, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		require.NoError(e.T, err)
		fresh[id] = essence(created.Object, false)
	}
	e.Eventually(func(c *assert.CollectT) {
		for id := range manifests {
			live, err := e.Read(id)
			require.NoError(c, err)
			assert.JSONEq(c, Inline(fresh[id]), Inline(essence(live.Object, false)), id)
		}
	})
}

func TestRandomEditsWithKubectlBetweenRandomReleases(t *testing.T) {
	t.Parallel()
	const editsPerRelease = 5
	seed := cmp.Or(*editSeed, rand.Uint64())
	for i, policy := range []v1.ManualEditPolicy{v1.ManualEditsRevert, v1.ManualEditsKeep} {
		t.Run(fmt.Sprint(policy, " with seed ", seed), func(t *testing.T) {
			t.Parallel()
			e, accepted := editor{running(t), rand.New(rand.NewPCG(seed, uint64(i)))}, 0
			for range *editRounds {
				manifests, resources := map[string]string{}, []string{}
				for _, id := range editedObjects {
					manifests[id] = e.manifest(id)
					resources = append(resources, Resource(path.Base(id), manifests[id]))
				}
				t.Log("A release follows")
				e.BundleWith("app", fmt.Sprint(NoBudgets, "\nmanualEdits: ", policy), resources...)
				e.AwaitReady("app")
				for range editsPerRelease {
					if e.edit() {
						accepted++
					}
				}
				if policy == v1.ManualEditsRevert {
					e.awaitEqualToFreshCreates(manifests)
				}
				e.AwaitField("Deployment/web", `.spec.template.spec.containers[?(@.name=="main")].image`, PrintPath(t, e.Parse(manifests["Deployment/web"]), FirstImage))
				e.AwaitReady("app")
			}
			assert.Greater(t, accepted, *editRounds*editsPerRelease/2, "edits that took effect")
		})
	}
}
