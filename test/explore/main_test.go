package explore

import (
	"testing"

	"sheaf.dev/sheaf/test/bubble"
)

func TestMain(m *testing.M) {
	// Creating the templates' CRDs for each sequence would take longer than most steps.
	bubble.Main(m, bubble.Options{KeptCRDs: []string{apps.GroupResource().String(), parts.GroupResource().String()}, DropEvents: true})
}
