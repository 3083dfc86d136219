package readiness

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"
)

//go:embed shipped.yaml
var shippedTable []byte

// shippedRules are a row of shipped.yaml. The comment at the top of that file describes the fields.
type shippedRules struct {
	Groups     []string `json:"groups"`
	Kinds      []string `json:"kinds"`
	Until      string   `json:"until"`
	Conditions []string `json:"conditions"`
	Generation meaning  `json:"generation"`
	Rules
}

// meaning says what an operator's observedGeneration stands for, if not for the last spec that it has seen.
type meaning string

const (
	lastSuccess meaning = "lastSuccess"
	unrelated   meaning = "unrelated"
)

// shipped holds the rules for well-known kinds that the default misjudges.
var shipped = sync.OnceValue(func() (table []shippedRules) {
	utilruntime.Must(yaml.UnmarshalStrict(shippedTable, &table))
	for i, row := range table {
		if row.Conditions == nil {
			continue
		}
		types, _ := json.Marshal(row.Conditions) // Strings marshal.
		table[i].Ready = fmt.Sprintf(`%s.all(t, self.status.conditions.exists(c, c.type == t && c.status == "True"))`, types)
		table[i].Until = "it is " + strings.Join(row.Conditions, " and ")
		if row.Ready != "" {
			table[i].Ready, table[i].Until = table[i].Ready+" && ("+row.Ready+")", table[i].Until+", and "+row.Until
		}
	}
	return table
})

// shippedFor finds the rules of a kind. For the group a.b.io it tries a.b.io, then *.b.io, then *.io.
func shippedFor(kind schema.GroupKind) shippedRules {
	for group, domain := kind.Group, kind.Group; domain != ""; group = "*." + domain {
		for _, row := range shipped() {
			if slices.Contains(row.Groups, group) && (row.Kinds == nil || slices.Contains(row.Kinds, kind.Kind)) {
				return row
			}
		}
		_, domain, _ = strings.Cut(domain, ".")
	}
	return shippedRules{}
}
