//go:build upgrade

package upgrade

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
)

// metric is one family of a controller's /metrics.
type metric struct {
	kind   string
	labels sets.Set[string]
	series int
	// sum adds up the series of a gauge.
	sum float64
}

// metrics is a page of metrics, by name.
type metrics map[string]metric

func (m metrics) sum(name string) int { return int(m[name].sum) }

func (c *controller) scrape(t require.TestingT) metrics {
	response, err := (&http.Client{Timeout: patience}).Get("http://" + c.metricsAddress + "/metrics")
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusOK, response.StatusCode)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	require.NoError(t, err)

	page := metrics{}
	for name, family := range families {
		m := metric{kind: family.GetType().String(), labels: sets.New[string](), series: len(family.GetMetric())}
		for _, series := range family.GetMetric() {
			m.sum += series.GetGauge().GetValue()
			for _, label := range series.GetLabel() {
				m.labels.Insert(label.GetName())
			}
		}
		page[name] = m
	}
	return page
}

// names lists Sheaf's own metrics, each with its type and with each of its labels.
func (m metrics) names() sets.Set[string] {
	names := sets.New[string]()
	for name, metric := range m {
		if !strings.HasPrefix(name, "sheaf_") {
			continue
		}
		names.Insert(fmt.Sprintf("%s (%s)", name, metric.kind))
		for label := range metric.labels {
			names.Insert(fmt.Sprintf("%s{%s}", name, label))
		}
	}
	return names
}

var metricLiteral = regexp.MustCompile(`"(sheaf_[a-z_]+)"`)

// assertComplete fails if the source of the version names a metric that is not
// on the page. A metric with labels appears only once it is counted, so it would
// otherwise be left out of the comparison.
func (m metrics) assertComplete(t *testing.T, v version) {
	t.Helper()
	files := slices.DeleteFunc(v.find(t, "*.go", "internal", "pkg"), func(path string) bool { return strings.HasSuffix(path, "_test.go") })
	declared := sets.New[string]()
	for _, path := range files {
		source, err := os.ReadFile(path)
		require.NoError(t, err)
		for _, match := range metricLiteral.FindAllStringSubmatch(string(source), -1) {
			declared.Insert(match[1])
		}
	}
	require.NotEmpty(t, declared)
	assert.Empty(t, sets.List(declared.Difference(sets.KeySet(m))), "no story makes the release count these metrics")
}
