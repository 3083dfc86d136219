package bubble

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
)

// The kind Probe exists only for awaitSchemas.
const (
	probeCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: probes.test.sheaf.dev}, spec: {
  group: test.sheaf.dev, scope: Cluster, names: {kind: Probe, plural: probes}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, properties: {count: {type: integer, default: %d}}}}}]}}`
	probe = `{apiVersion: test.sheaf.dev/v1, kind: Probe, metadata: {name: probe}}`
)

var probes = schema.GroupVersionResource{Group: "test.sheaf.dev", Version: "v1", Resource: "probes"}

// awaitSchemas returns when the server uses every CRD as it is stored. The server takes up
// changes in order, so this changes a CRD of its own, and waits until that takes effect.
func (s *apiServer) awaitSchemas(ctx context.Context) error {
	s.probes++
	options := metav1.PatchOptions{FieldManager: Kubernetes}
	if _, err := s.dynamic.Resource(crds.WithVersion("v1")).Patch(ctx, probes.GroupResource().String(), types.ApplyPatchType, fmt.Appendf(nil, probeCRD, s.probes), options); err != nil {
		return err
	}
	options.DryRun = []string{metav1.DryRunAll}
	return wait.PollUntilContextTimeout(ctx, 2*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		answer, err := s.dynamic.Resource(probes).Patch(ctx, "probe", types.ApplyPatchType, []byte(probe), options)
		return err == nil && answer.Object["count"] == int64(s.probes), nil
	})
}
