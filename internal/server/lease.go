package server

import (
	"crypto/sha256"
	"fmt"

	"k8s.io/apimachinery/pkg/labels"
)

// leaseName gives each shard a Lease of its own. Controllers of different
// releases must agree on it, or both would lead during an upgrade.
func leaseName(namespace string, bundles labels.Selector) string {
	if namespace == "" && bundles.Empty() {
		return "sheaf"
	}
	return fmt.Sprintf("sheaf-%.5x", sha256.Sum256([]byte(namespace+"/"+bundles.String())))
}
