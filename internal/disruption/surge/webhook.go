package surge

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	// evacuation starts the answer to an eviction that has to wait. The descheduler knows these words.
	evacuation = "Eviction triggered evacuation"
	// webhookTimeout is the timeoutSeconds of the webhook, as in the chart.
	webhookTimeout = 5
	// generatedPrefix is how many characters of its ReplicaSet's name a pod's name can contain.
	generatedPrefix = 58
)

var latency = promauto.With(metrics.Registry).NewHistogramVec(prometheus.HistogramOpts{
	Name: "sheaf_surge_webhook_duration_seconds", Help: "Time to answer an eviction, by answer.", Buckets: prometheus.ExponentialBuckets(0.00025, 4, 8),
}, []string{"answer"})

// webhook delays the evictions of pods that need a move. For any other pod it reads only caches,
// apart from the pod itself if its Deployment is protected and no PodDisruptionBudget is known to make the eviction safe.
type webhook struct {
	Clients
	clock   clock.PassiveClock
	timeout time.Duration
}

// Handle allows an eviction on any error: Sheaf must never block the evictions of a cluster.
func (w webhook) Handle(ctx context.Context, req admission.Request) admission.Response {
	start := w.clock.Now()
	ctx, cancel := context.WithTimeout(ctx, (webhookTimeout-1)*time.Second)
	defer cancel()
	response, err := w.review(ctx, req)
	answer := "delayed"
	switch {
	case err != nil:
		log.FromContext(ctx).Error(err, "Cannot move a pod, so its eviction goes on")
		response, answer = admission.Allowed("").WithWarnings("Sheaf cannot move the pod first: "+err.Error()), "error"
	case response.Allowed:
		answer = "allowed"
	}
	latency.WithLabelValues(answer).Observe(w.clock.Since(start).Seconds())
	return response
}

func (w webhook) review(ctx context.Context, req admission.Request) (admission.Response, error) {
	allowed, name := admission.Allowed(""), client.ObjectKey{Namespace: req.Namespace, Name: req.Name}
	var eviction policyv1.Eviction
	if err := json.Unmarshal(req.Object.Raw, &eviction); err != nil {
		return allowed, err
	}
	options := ptr.Deref(eviction.DeleteOptions, metav1.DeleteOptions{})
	if ptr.Deref(req.DryRun, false) || len(options.DryRun) > 0 || eviction.Annotations[v1.AnnotationSurge] == string(OptedOut) {
		return allowed, nil
	}

	var move v1.PodMove
	switch err := w.Cache.Get(ctx, name, &move); {
	case client.IgnoreNotFound(err) != nil:
		return allowed, err
	case err == nil && (move.Status.Phase == v1.MoveExpired || !w.clock.Now().Before(deadline(&move))):
		return allowed.WithWarnings(cmp.Or(move.Status.Message, "the pod's move has expired")), nil
	case err == nil && move.Status.Phase == v1.MoveEvicting && w.isLeaving(ctx, name):
		return allowed, nil
	case err == nil:
		return delayed(name, move.Status.Message), nil
	}

	var pdbs policyv1.PodDisruptionBudgetList
	candidates, err := w.candidates(ctx, name)
	if err == nil && len(candidates) > 0 {
		err = w.Cache.List(ctx, &pdbs, client.InNamespace(name.Namespace), client.UnsafeDisableDeepCopy)
	}
	candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return c.Mode != Always && allowsAnySafeEviction(pdbs.Items, c.Deployment) })
	if err != nil || len(candidates) == 0 {
		return allowed, err
	}

	var pod corev1.Pod
	if err := w.Server.Get(ctx, name, &pod); err != nil {
		return allowed, client.IgnoreNotFound(err)
	}
	at := slices.IndexFunc(candidates, func(c candidate) bool { return c.Name == DeploymentOf(&pod).Name })
	if at < 0 || !Ready(&pod) || options.Preconditions != nil && ptr.Deref(options.Preconditions.UID, pod.UID) != pod.UID {
		return allowed, nil
	}
	return w.move(ctx, &pod, candidates[at], pdbsSelecting(pdbs.Items, pod.Labels))
}

// isLeaving reports whether the server says that a pod is terminating or gone.
func (w webhook) isLeaving(ctx context.Context, name client.ObjectKey) bool {
	var pod corev1.Pod
	err := w.Server.Get(ctx, name, &pod)
	return apierrors.IsNotFound(err) || err == nil && pod.DeletionTimestamp != nil
}

// candidate is a protected Deployment.
type candidate struct {
	*appsv1.Deployment
	Protection
}

// candidates finds the protected Deployments that could have a pod of this name, which is DEPLOYMENT-HASH-SUFFIX unless it was cut short.
func (w webhook) candidates(ctx context.Context, pod client.ObjectKey) (found []candidate, err error) {
	var list appsv1.DeploymentList
	if parts := strings.Split(pod.Name, "-"); len(pod.Name) == validation.DNS1123LabelMaxLength {
		err = w.Cache.List(ctx, &list, client.InNamespace(pod.Namespace), client.UnsafeDisableDeepCopy)
	} else if len(parts) > 2 {
		list.Items = make([]appsv1.Deployment, 1)
		err = w.Cache.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: strings.Join(parts[:len(parts)-2], "-")}, &list.Items[0])
	}
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	for i, d := range list.Items {
		if prefix := d.Name + "-"; !strings.HasPrefix(pod.Name, prefix[:min(len(prefix), generatedPrefix)]) || d.DeletionTimestamp != nil || Replicas(&d) == 0 {
			continue
		}
		protection, err := ProtectionOf(ctx, w.Cache, &d)
		if err != nil {
			return nil, err
		}
		if protection.Moves() {
			found = append(found, candidate{&list.Items[i], protection})
		}
	}
	return found, nil
}

// move starts the move of a ready pod, unless it needs none or cannot have one.
func (w webhook) move(ctx context.Context, pod *corev1.Pod, c candidate, pdbs []policyv1.PodDisruptionBudget) (admission.Response, error) {
	allowed := admission.Allowed("")
	verdict, err := Judge(ctx, w.Server, Eviction{Deployment: c.Deployment, Protection: c.Protection, PDBs: pdbs})
	if err != nil || !verdict.Needed {
		return allowed, err
	}
	if !verdict.Moves() {
		why := cmp.Or(verdict.Refusal, "Deployment "+c.Name+" "+verdict.Obstacle)
		message := fmt.Sprintf("pod %s is not replaced before its eviction: %s", pod.Name, why)
		w.announce(pod, c.Deployment, corev1.EventTypeWarning, v1.ReasonNotMoved, "%s", message)
		return allowed.WithWarnings(message), nil
	}
	err = w.Server.Create(ctx, NewMove(pod, c.Deployment, w.timeout))
	return delayed(client.ObjectKeyFromObject(pod), ""), client.IgnoreAlreadyExists(err)
}

// delayed has no retryAfterSeconds, with which client-go would retry by itself and hide the answer from the drainer.
func delayed(pod client.ObjectKey, progress string) admission.Response {
	return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Result: &metav1.Status{
		Code: http.StatusTooManyRequests, Reason: metav1.StatusReasonTooManyRequests,
		Message: fmt.Sprintf("%s of pod %s: Sheaf evicts it when a replacement is available; %s", evacuation, pod, cmp.Or(progress, "the move has just begun")),
	}}}
}
