package podspec

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"
)

func TestEachWayToNameAnObjectIsFound(t *testing.T) {
	pod := func(spec string) string { return "{apiVersion: v1, kind: Pod, spec: {" + spec + "}}" }
	for manifest, kind := range map[string]string{
		pod("serviceAccount: x"):                                                                                           "ServiceAccount",
		pod("imagePullSecrets: [{name: x}]"):                                                                               "Secret",
		pod("volumes: [{csi: {nodePublishSecretRef: {name: x}}}]"):                                                         "Secret",
		pod("volumes: [{projected: {sources: [{configMap: {name: x}}]}}]"):                                                 "ConfigMap",
		pod("ephemeralContainers: [{envFrom: [{secretRef: {name: x}}]}]"):                                                  "Secret",
		pod("volumes: [{secret: {secretName: x, optional: false}}]"):                                                       "Secret",
		pod("volumes: [{secret: {secretName: x, optional: true}}]"):                                                        "",
		pod("containers: [{envFrom: [{configMapRef: {name: x, optional: true}}]}]"):                                        "",
		pod("volumes: [{ephemeral: {volumeClaimTemplate: {spec: {dataSource: {kind: PersistentVolumeClaim, name: x}}}}}]"): claimKind,
		pod("volumes: [{ephemeral: {volumeClaimTemplate: {spec: {dataSource: {kind: VolumeSnapshot, name: x}}}}}]"):        "",
		"{apiVersion: batch/v1, kind: CronJob, spec: {jobTemplate: {spec: {template: {spec: {serviceAccountName: x}}}}}}":  "ServiceAccount",
		"{apiVersion: g.example/v1, kind: Rollout, spec: {template: {spec: {serviceAccountName: x}}}}":                     "ServiceAccount",
		"{apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {tls: [{secretName: x}]}}":                                "Secret",
		"{apiVersion: v1, kind: ServiceAccount, imagePullSecrets: [{name: x}]}":                                            "Secret",
		"{apiVersion: v1, kind: PersistentVolumeClaim, spec: {volumeName: x}}":                                             "PersistentVolume",
	} {
		want := sets.New[Use]()
		if kind != "" {
			want.Insert(Use{kind, "x"})
		}
		assert.Equal(t, want, Named(parse(t, manifest)), manifest)
	}
}

func TestAStatefulSetNamesTheClaimsOfEveryOrdinal(t *testing.T) {
	named := Named(parse(t, "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {volumeClaimTemplates: [{metadata: {name: data}}]}}"))
	assert.True(t, named.HasAny(Aliases(claimKind, "data-db-12")...))
	assert.False(t, named.HasAny(Aliases(claimKind, "data-db-old")...))
}

func parse(t *testing.T, manifest string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(manifest), &obj.Object))
	return obj
}
