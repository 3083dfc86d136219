package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sheaf.dev/sheaf/internal/cli"
)

const example = "../../examples/webapp/bundle.yaml"

type result struct {
	code           int
	stdout, stderr string
}

// run takes a command line, the program's name first.
func run(t *testing.T, stdin string, args ...string) result {
	t.Helper()
	var stdout, stderr strings.Builder
	code := cli.Run(t.Context(), args, strings.NewReader(stdin), &stdout, &stderr)
	return result{code, stdout.String(), stderr.String()}
}

func TestAsAPluginItGoesByKubectlsNameAndCompletes(t *testing.T) {
	t.Parallel()
	assert.Contains(t, run(t, "", "/bin/kubectl-sheaf", "status", "--help").stdout, "kubectl sheaf status [[KIND/]NAME]")
	assert.Contains(t, run(t, "", "kubectl-sheaf.exe", "--help").stdout, "kubectl sheaf [command]")
	assert.NotContains(t, run(t, "", "sheaf", "status", "--help").stdout, "kubectl sheaf")
	assert.Regexp(t, `^validate\t.*\n:4\n$`, run(t, "", "kubectl_complete-sheaf", "val").stdout)
	assert.Equal(t, "mermaid\ndot\n:4\n", run(t, "", "kubectl_complete-sheaf", "graph", "-o", "").stdout)
}

func TestEachShellHasACompletionScript(t *testing.T) {
	t.Parallel()
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		assert.Contains(t, run(t, "", "sheaf", "completion", shell).stdout, "__complete", shell)
	}
}

func TestEachCommandsHelpHasExamples(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"validate", "diff", "status", "graph", "pack", "kinds", "enable", "disable", "drain", "controller"} {
		assert.Regexp(t, `(?s)Examples:.*sheaf `+command, run(t, "", "sheaf", command, "--help").stdout)
	}
}

func TestMisuseIsNamedBeforeAnyClusterIsAsked(t *testing.T) {
	t.Parallel()
	nowhere := "--kubeconfig=" + filepath.Join(t.TempDir(), "absent")
	for _, c := range []struct {
		line, says string
		code       int
	}{
		{"status shop -A " + nowhere, "use -n", 1},
		{"status --timeout 1s " + nowhere, "--watch", 1},
		{"status -o wide " + nowhere, "json or yaml", 1},
		{"drain " + nowhere, "name the nodes", 1},
		{"drain a -l b=c " + nowhere, "not both", 1},
		{"graph " + nowhere, "name a Bundle", 1},
		{"diff " + nowhere, "filename", 2},
		{"pack Shop -f -", "cannot name a Bundle", 1},
		{"pack shop -f -", "no object", 1},
		{"validate -f -", "there is no Bundle", 1},
		{"validate shop.yaml", "write -f shop.yaml", 1},
		{"diff shop.yaml " + nowhere, "write -f shop.yaml", 2},
		{"validate -f absent.yaml", "absent.yaml", 1},
	} {
		r := run(t, "", strings.Fields("sheaf "+c.line)...)
		assert.Equal(t, c.code, r.code, c.line)
		assert.Contains(t, r.stderr, c.says, c.line)
		assert.Empty(t, r.stdout, c.line)
	}
}

func TestTheReadmeShowsTheGraphOfTheExample(t *testing.T) {
	t.Parallel()
	readme, err := os.ReadFile("../../README.md")
	require.NoError(t, err)
	assert.Contains(t, string(readme), "```mermaid\n"+run(t, "", "sheaf", "graph", "-f", example).stdout+"```")
}

func TestNamesStayTextInADiagram(t *testing.T) {
	t.Parallel()
	const bundle = `{apiVersion: sheaf.dev/v1, kind: Bundle, metadata: {name: "a\"b"}, spec: {resources: [
  {name: "x\"]-->y\e[2J\n", spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: "<b>\\"}}}}]}}`
	mermaid, dot := run(t, bundle, "sheaf", "graph", "-f", "-"), run(t, bundle, "sheaf", "graph", "-f", "-", "-o", "dot")
	assert.Contains(t, mermaid.stdout, `  n0["x#34;#93;--#62;y#92;x1b#91;2J#92;n<br/>ConfigMap #60;b#62;#92;"]`+"\n")
	assert.Contains(t, dot.stdout, `digraph "a\"b" {`)
	assert.Contains(t, dot.stdout, `  n0 [label="x\"]-->y\\x1b[2J\\n\nConfigMap <b>\\"];`+"\n")
	assert.NotContains(t, mermaid.stderr+dot.stderr, "\x1b")
}
