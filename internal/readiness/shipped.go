package readiness

import (
	_ "embed"
	"sync"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"
)

//go:embed shipped.yaml
var shippedTable []byte

// shipped holds the rules for well-known kinds that the default misjudges, by "Kind.group".
var shipped = sync.OnceValue(func() map[string]Rules {
	var table []struct {
		Kinds []string `json:"kinds"`
		Rules
	}
	utilruntime.Must(yaml.UnmarshalStrict(shippedTable, &table))
	rules := map[string]Rules{}
	for _, row := range table {
		for _, kind := range row.Kinds {
			rules[kind] = row.Rules
		}
	}
	return rules
})
