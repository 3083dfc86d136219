package integration

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/yaml"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
	. "sheaf.dev/sheaf/test/kit"
)

var promtool = flag.String("promtool", "", "Prometheus's promtool, to check the alerts and the dashboard with")

// problem is a way in which a Bundle of that name is broken, with the alert that must name it.
type problem struct {
	name, alert string
	reason      v1.Reason
	cause       string
}

var sevenProblems = []problem{
	{"crashing", "SheafReleaseStuck", v1.ReasonProgressing, "keeps crashing"},
	{"degraded", "SheafBundleDegraded", v1.ReasonDegraded, "Ready is False"},
	{"deleting", "SheafDeletionStuck", v1.ReasonDeleting, "test.sheaf.dev/hold"},
	{"invalid", "SheafBundleStalled", v1.ReasonInvalid, "unknown"},
	{"no-kind", "SheafBundleStalled", v1.ReasonKindNotFound, "Gizmo"},
	{"no-secret", "SheafBundleStalled", v1.ReasonReferenceUnresolved, "Secret login"},
	{"rolled-back", "SheafBundleRolledBack", v1.ReasonRolledBack, "Revision 1 is running"},
}

func (w *world) breakInSevenWays() {
	w.Define("Widget", WithStatus)
	w.brokenPod("web", crashing)
	w.Bundle("crashing", neverReady("StatefulSet", "web"))
	w.Bundle("invalid", ConfigMap("a", "unknown"))
	w.Bundle("no-kind", Resource("gizmo", `{apiVersion: $GROUP/v1, kind: Gizmo, metadata: {name: gizmo}}`))
	w.Bundle("no-secret", Outside("v1", "Secret", "login"))
	w.Bundle("degraded", Widget("db"))
	w.Bundle("deleting", ConfigMap("held"))
	w.BundleWith("rolled-back", AutoRollback, ConfigMap("settings"))
	w.ReportReady("Widget/db", metav1.ConditionTrue)
	for _, name := range []string{"degraded", "deleting", "rolled-back"} {
		w.AwaitReady(name)
	}
	w.ReportReady("Widget/db", metav1.ConditionFalse)
	w.Hold("ConfigMap/held")
	w.Remove("Bundle/deleting")
	w.BundleWith("rolled-back", AutoRollback, ConfigMap("settings"), FailingCheck())
}

func TestSevenOfManyBundlesAreListedAndRaiseAlerts(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		w := platform(t)
		w.Publish(TemplateManifest("App", AppInputs, QuickRollout, "", Own("main", "")), v1.ReasonReady)
		for i := range Size(20, 200) - len(sevenProblems) {
			w.Bundle(fmt.Sprint("app-", i), ConfigMap(fmt.Sprint("app-", i)))
		}
		w.breakInSevenWays()
		for _, p := range sevenProblems {
			w.AwaitUnready(p.name, p.reason, p.cause)
		}

		list, causes, _ := strings.Cut(w.Sheaf(0, "status", "-A", "--not-ready").Stdout, "\n\n")
		series := scrape(t)
		assert.Len(t, strings.Split(list, "\n"), 1+len(sevenProblems), list)
		assert.Equal(t, len(sevenProblems), strings.Count(strings.Join(series, ""), "sheaf_bundle_not_ready{"))
		for _, p := range sevenProblems {
			assert.Regexp(t, fmt.Sprintf(`(?m) %s .* %s +20\d\d-.*Z$`, p.name, p.reason), list)
			assert.Contains(t, strings.Join(strings.Fields(causes), " "), p.cause)
			assert.Contains(t, series, fmt.Sprintf(`sheaf_bundle_not_ready{name=%q,namespace=%q,reason=%q} 1`, p.name, w.NS, p.reason))
		}
		if *promtool != "" {
			w.testRules(series)
		}
	})
}

// scrape returns the samples of this process, as the lines of /metrics.
func scrape(t *testing.T) (lines []string) {
	families, err := metrics.Registry.Gather()
	require.NoError(t, err)
	var page strings.Builder
	for _, family := range families {
		_, err := expfmt.MetricFamilyToText(&page, family)
		require.NoError(t, err)
	}
	return regexp.MustCompile(`(?m)^[a-z].*$`).FindAllString(page.String(), -1)
}

// testRules has promtool run the chart's alerts and the dashboard's queries on samples that last for an hour. The leader and the webhook are gone for the last ten minutes.
func (w *world) testRules(samples []string) {
	const job = `job="sheaf"`
	target := fmt.Sprintf(`%s,namespace=%q`, job, w.NS)
	input := []string{fmt.Sprintf(`{series: 'leader_election_master_status{%s}', values: 1+0x50 0+0x10}`, target),
		fmt.Sprintf(`{series: 'sheaf_surge_reachable{%s}', values: 1+0x50 0+0x10}`, target)}
	for _, sample := range samples {
		parts := regexp.MustCompile(`^((?:sheaf|process)_\w+)(?:\{(.*)\})? (\S+)$`).FindStringSubmatch(sample)
		if parts == nil {
			continue
		}
		labels := target + "," + parts[2]
		if strings.Contains(parts[2], "namespace=") {
			labels = job + "," + parts[2]
		}
		value, err := strconv.ParseFloat(parts[3], 64)
		require.NoError(w.T, err)
		input = append(input, fmt.Sprintf(`{series: %q, values: %f+0x60}`, parts[1]+"{"+labels+"}", value))
	}

	var checks []string
	expect := func(at, query string, count int) {
		checks = append(checks, fmt.Sprintf(`{expr: %q, eval_time: %s, exp_samples: [{labels: "{}", value: %d}]}`, query+" or vector(0)", at, count))
	}
	for _, p := range sevenProblems {
		expect("45m", fmt.Sprintf(`count(ALERTS{alertstate="firing", alertname=%q, name=%q, namespace=%q})`, p.alert, p.name, w.NS), 1)
	}
	expect("0m", `count(ALERTS{alertstate="firing"})`, 0)
	expect("45m", `count(ALERTS{alertstate="firing"})`, len(sevenProblems))
	expect("54m", `count(ALERTS{alertstate="firing", alertname="SheafSurgeUnreachable"})`, 1)
	expect("60m", `count(ALERTS{alertstate="firing", alertname="SheafAbsent"})`, 1)

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	text, err := os.ReadFile(filepath.Join(RepoRoot, "deploy", "grafana", "dashboard.json"))
	require.NoError(w.T, errors.Join(err, yaml.Unmarshal(text, &dashboard)))
	require.NotEmpty(w.T, dashboard.Panels)
	for _, panel := range dashboard.Panels {
		for _, query := range panel.Targets {
			expect("45m", "group("+strings.ReplaceAll(query.Expr, "$job", "sheaf")+")", 1)
		}
	}

	dir, rules := w.T.TempDir(), w.Parse(w.Chart("prometheusRule.enabled=true", "prometheusrule.yaml")).Object["spec"]
	tests := fmt.Sprintf("{rule_files: [rules.json], tests: [{interval: 1m, input_series: [%s], promql_expr_test: [%s]}]}", strings.Join(input, ", "), strings.Join(checks, ", "))
	require.NoError(w.T, errors.Join(os.WriteFile(filepath.Join(dir, "rules.json"), []byte(Inline(rules)), 0o600), os.WriteFile(filepath.Join(dir, "tests.yaml"), []byte(tests), 0o600)))
	out, err := exec.CommandContext(w.Ctx, *promtool, "test", "rules", filepath.Join(dir, "tests.yaml")).CombinedOutput()
	require.NoError(w.T, err, "%s", out)
}
