package readiness

import (
	_ "embed"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"
)

//go:embed shipped.yaml
var shippedTable []byte

// shippedRules are a row of the table.
type shippedRules struct {
	Groups []string `json:"groups"`
	Kinds  []string `json:"kinds"`
	// Until says Ready in words.
	Until string `json:"until"`
	Rules
}

// shipped holds the rules for well-known kinds that the default misjudges.
var shipped = sync.OnceValue(func() map[schema.GroupKind]shippedRules {
	var table []shippedRules
	utilruntime.Must(yaml.UnmarshalStrict(shippedTable, &table))
	rules := map[schema.GroupKind]shippedRules{}
	for _, row := range table {
		for _, group := range row.Groups {
			for _, kind := range row.Kinds {
				rules[schema.GroupKind{Group: group, Kind: kind}] = row
			}
		}
	}
	return rules
})

// shippedFor tries the kind's group, then "*." before each domain above it.
func shippedFor(kind schema.GroupKind) shippedRules {
	rules, found := shipped()[kind]
	for domain := kind.Group; !found && domain != ""; {
		_, domain, _ = strings.Cut(domain, ".")
		rules, found = shipped()[schema.GroupKind{Group: "*." + domain, Kind: kind.Kind}]
	}
	return rules
}
