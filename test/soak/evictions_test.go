package soak

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"sheaf.dev/sheaf/internal/disruption/surge"
	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const protectedName = "protected"

// protected is the model of a Deployment with one replica, whose pods start only when the test lets them.
type protected struct {
	// excused says that it may have no ready pod: none has started yet, or an eviction got past a webhook that could not answer.
	excused bool
	// doomed are the processes that ran when etcd was last restored. All of them exit, and until one is replaced no webhook answers.
	doomed []*life
}

func (s *soak) protect() {
	s.protected.excused = true
	s.apply(deployments, manifest(deployments, protectedName, "annotations: {"+v1.AnnotationSurge+`: "true"}`, fmt.Sprintf(`spec: {selector: {matchLabels: {app: %s}},
		template: {metadata: {labels: {app: %[1]s, %s: %s}}, spec: {containers: [{name: main, image: example.invalid/app}]}}}`, protectedName, testcluster.PodLabel, testcluster.PodPending)))
}

func protectedPods(all []unstructured.Unstructured) (ready, others []string) {
	for _, obj := range all {
		if pod := convert[corev1.Pod](obj.Object); pod.Labels["app"] == protectedName && surge.Ready(pod) {
			ready = append(ready, pod.Name)
		} else if pod.Labels["app"] == protectedName {
			others = append(others, pod.Name)
		}
	}
	return ready, others
}

func (m *protected) checkSafety(pods []unstructured.Unstructured, f *findings) {
	if ready, _ := protectedPods(pods); len(ready) > 0 {
		m.excused = false
	} else if !m.excused {
		f.add("the protected Deployment has lost its last ready pod")
	}
}

// readyPods checks the Deployment before the test changes it.
func (s *soak) readyPods() (ready, others []string) {
	var f findings
	all := s.list(pods)
	s.protected.checkSafety(all, &f)
	require.NoError(s.t, errors.Join(f...))
	return protectedPods(all)
}

func (s *soak) evict(*bundle) bool {
	const webhookTimeout = 4 * time.Second
	ready, _ := s.readyPods()
	if len(ready) == 0 || !slices.ContainsFunc(s.replicas, func(r *replica) bool { return !slices.Contains(s.protected.doomed, r.life.Load()) }) {
		return false
	}
	start, name := time.Now(), pick(s.edits, ready)
	result := kubernetes.NewForConfigOrDie(s.Config).PolicyV1().RESTClient().Post().AbsPath("/api/v1/namespaces/default/pods", name, "eviction").
		Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: name}}).MaxRetries(0).WarningHandler(rest.NoWarnings{}).Do(s.t.Context())
	switch {
	case apierrors.IsTooManyRequests(result.Error()):
		s.tally.add("evictions delayed")
	case len(result.Warnings()) > 0 || time.Since(start) > webhookTimeout:
		s.tally.add("evictions past a failing webhook")
		s.protected.excused = true
	}
	return true
}

func (s *soak) letPodsStart(*bundle) bool {
	_, others := s.readyPods()
	for _, name := range others {
		s.set(pods, name, nil, "metadata", "labels", testcluster.PodLabel)
	}
	return len(others) > 0
}

func (*protected) checkConverged(seen survey, f *findings) {
	if ready, others := protectedPods(seen.pods); len(ready) != 1 || len(others)+len(seen.moves) > 0 {
		f.add("the protected Deployment has the pods %v and %v, and %d moves", ready, others, len(seen.moves))
	}
}
