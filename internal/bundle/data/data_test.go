package data

import (
	"path"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestTheClassOfAnObject(t *testing.T) {
	holds := func(value string) map[string]string { return map[string]string{v1.AnnotationHoldsData: value} }
	for name, c := range map[string]struct {
		apiVersion, kind string
		record           v1.ResourceStatus
		crd              map[string]string
		want             Class
	}{
		"a claim":                          {apiVersion: "v1", kind: "PersistentVolumeClaim", want: Data},
		"a volume":                         {apiVersion: "v1", kind: "PersistentVolume", want: Data},
		"a Namespace":                      {apiVersion: "v1", kind: "Namespace", want: Data},
		"a CRD":                            {apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition", want: Data},
		"a Secret":                         {apiVersion: "v1", kind: "Secret", want: Stateless},
		"a Secret with a generated key":    {apiVersion: "v1", kind: "Secret", record: v1.ResourceStatus{Generated: v1.Generated{Keys: []string{"password"}}}, want: Data},
		"a StatefulSet":                    {apiVersion: "apps/v1", kind: "StatefulSet", want: Stateless},
		"a nested Bundle":                  {apiVersion: "sheaf.dev/v1", kind: "Bundle", want: Child},
		"an instance":                      {apiVersion: "apps.sheaf.dev/v1", kind: "Shop", crd: map[string]string{v1.AnnotationTemplate: "shop"}, want: Child},
		"a custom kind":                    {apiVersion: "example.com/v1", kind: "Widget", want: Unknown},
		"a custom kind called Namespace":   {apiVersion: "example.com/v1", kind: "Namespace", want: Unknown},
		"one that has owned a claim":       {apiVersion: "example.com/v1", kind: "Widget", record: v1.ResourceStatus{HoldsData: true}, want: Data},
		"one that says that it holds data": {apiVersion: "example.com/v1", kind: "Widget", crd: holds("true"), want: Data},
		"one that says that it holds none": {apiVersion: "example.com/v1", kind: "Widget", crd: holds("false"), want: Stateless},
		"one with a mistyped annotation":   {apiVersion: "example.com/v1", kind: "Widget", crd: holds("flase"), want: Data},
		"a database":                       {apiVersion: "postgresql.cnpg.io/v1", kind: "Cluster", want: Data},
		"a database that says otherwise":   {apiVersion: "postgresql.cnpg.io/v1", kind: "Cluster", crd: holds("false"), want: Stateless},
		"a database's pooler":              {apiVersion: "postgresql.cnpg.io/v1", kind: "Pooler", want: Stateless},
		"a queue":                          {apiVersion: "kafka.strimzi.io/v1beta2", kind: "KafkaTopic", want: Data},
		"a snapshot":                       {apiVersion: "snapshot.storage.k8s.io/v1", kind: "VolumeSnapshot", want: Data},
		"a class of snapshots":             {apiVersion: "snapshot.storage.k8s.io/v1", kind: "VolumeSnapshotClass", want: Stateless},
		"a machine":                        {apiVersion: "cluster.x-k8s.io/v1beta2", kind: "MachineDeployment", want: Data},
		"a cloud resource":                 {apiVersion: "s3.services.k8s.aws/v1alpha1", kind: "Bucket", want: Data},
		"a route":                          {apiVersion: "gateway.networking.k8s.io/v1", kind: "HTTPRoute", want: Stateless},
		"a policy":                         {apiVersion: "cilium.io/v2", kind: "CiliumNetworkPolicy", want: Stateless},
		"a certificate":                    {apiVersion: "cert-manager.io/v1", kind: "Certificate", want: Stateless},
		"a monitor":                        {apiVersion: "monitoring.coreos.com/v1", kind: "ServiceMonitor", want: Stateless},
		"what the monitors' group stores":  {apiVersion: "monitoring.coreos.com/v1", kind: "Prometheus", want: Unknown},
	} {
		c.record.APIVersion, c.record.Kind = c.apiVersion, c.kind
		assert.Equal(t, c.want, Of(c.record, c.crd), name)
	}
}

func TestOnlyRunsExpire(t *testing.T) {
	for kind, want := range map[string]bool{"Backup.velero.io": true, "Workflow.argoproj.io": true, "Cluster.postgresql.cnpg.io": false, "Widget.example.com": false} {
		assert.Equal(t, want, Expires(schema.ParseGroupKind(kind)), kind)
	}
}

func TestEachIncludedRowIsValid(t *testing.T) {
	for _, r := range included {
		assert.Contains(t, []Class{Data, Stateless}, r.Class)
		assert.NotEmpty(t, r.Groups)
		for _, pattern := range slices.Concat(r.Groups, r.Kinds) {
			_, err := path.Match(pattern, "")
			assert.NoError(t, err, pattern)
		}
	}
}
