package deploy

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/cli"
)

func TestValuesReachTheControllerAsFlags(t *testing.T) {
	deployment := only[appsv1.Deployment](t, withValues(`
watchNamespace: prod
bundleSelector: "shard in (a, b),!legacy"
defaultServiceAccount: deployer
workers: 4
logLevel: debug
crds:
  install: false
  annotations: {plain: "a, b", options: 'Prune=false,Note="kept"'}`).render(t), "Deployment")

	cmd, args, err := cli.New().Find(deployment.Spec.Template.Spec.Containers[0].Args)
	require.NoError(t, err)
	require.NoError(t, cmd.ParseFlags(args))
	for name, want := range map[string]string{
		"leader-elect":            "true",
		"namespace":               "prod",
		"bundle-selector":         "shard in (a, b),!legacy",
		"default-service-account": "deployer",
		"workers":                 "4",
		"log-level":               "debug",
		"install-crds":            "false",
	} {
		assert.Equal(t, want, cmd.Flag(name).Value.String(), name)
	}
	annotations, err := cmd.Flags().GetStringToString("crd-annotation")
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"plain": "a, b", "options": `Prune=false,Note="kept"`}, annotations)
}

func TestValuesShapeThePod(t *testing.T) {
	const digest = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	deployment := only[appsv1.Deployment](t, withValues(`
image: {repository: team/sheaf, tag: "2", digest: "`+digest+`"}
imagePullSecrets: [{name: pull}]
priorityClassName: high
tolerations: [{operator: Exists}]
podLabels: {team: platform, app.kubernetes.io/name: other}`).render(t), "Deployment")

	pod := deployment.Spec.Template
	assert.Equal(t, "team/sheaf@"+digest, pod.Spec.Containers[0].Image)
	assert.Equal(t, []corev1.LocalObjectReference{{Name: "pull"}}, pod.Spec.ImagePullSecrets)
	assert.Equal(t, "high", pod.Spec.PriorityClassName)
	assert.Equal(t, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}, pod.Spec.Tolerations)
	assert.Equal(t, "platform", pod.Labels["team"])
	assert.Subset(t, pod.Labels, deployment.Spec.Selector.MatchLabels)
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	for values, named := range map[string]string{
		"replica: 3":           "replica",
		"workers: 0":           "workers",
		"logLevel: loud":       "logLevel",
		"watchNamespace: a,b":  "watchNamespace",
		"image: {digest: abc}": "digest",
		"{defaultServiceAccount: deployer, rbac: {impersonate: false}}": "rbac.impersonate",
	} {
		_, err := withValues(values).template()
		assert.ErrorContains(t, err, named, values)
	}
}

func TestReleasesShareNoObject(t *testing.T) {
	const monitored = "serviceMonitor: {enabled: true}\nprometheusRule: {enabled: true}\n"
	owners := map[[3]string]release{}
	for _, r := range []release{
		{"sheaf", "sheaf-system", monitored + "bundleSelector: shard=a"},
		{"b", "sheaf-system", monitored + "bundleSelector: shard=b"},
		{"sheaf", "prod", monitored + "watchNamespace: prod"},
		{"sheaf", "staging", monitored + "watchNamespace: prod"},
	} {
		for _, o := range r.render(t) {
			key := [3]string{o.GetKind(), o.GetNamespace(), o.GetName()}
			assert.NotContains(t, owners, key)
			owners[key] = r
		}
	}
}

func TestMonitoringIsOptionalAndFindsTheService(t *testing.T) {
	for _, o := range withValues("").render(t) {
		assert.NotEqual(t, "monitoring.coreos.com", o.GroupVersionKind().Group)
	}

	objects := withValues("{serviceMonitor: {enabled: true}, prometheusRule: {enabled: true, labels: {release: main}}}").render(t)
	service := only[corev1.Service](t, objects, "Service")
	monitor := only[unstructured.Unstructured](t, objects, "ServiceMonitor")
	selector, _, err := unstructured.NestedStringMap(monitor.Object, "spec", "selector", "matchLabels")
	require.NoError(t, err)
	require.NotEmpty(t, selector)
	assert.Subset(t, service.Labels, selector)

	rules := only[unstructured.Unstructured](t, objects, "PrometheusRule")
	assert.Equal(t, "main", rules.GetLabels()["release"])
}
