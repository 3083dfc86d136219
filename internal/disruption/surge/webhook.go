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
	options WebhookOptions
}

// Handle allows an eviction on any error: Sheaf must never block the evictions of a cluster.
func (w webhook) Handle(ctx context.Context, req admission.Request) admission.Response {
	if req.Name == probePod && ptr.Deref(req.DryRun, false) {
		return admission.Allowed("").WithWarnings(probeWarning)
	}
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
	case err == nil && move.Status.Phase == v1.MoveEvicting && w.isTerminating(ctx, name):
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
	e := Eviction{Pod: &pod, Deployment: candidates[at].Deployment, Protection: candidates[at].Protection, PDBs: pdbsSelecting(pdbs.Items, pod.Labels)}
	return w.move(ctx, e, req.UserInfo.Username, options.GracePeriodSeconds)
}

// isTerminating reports whether the server says that a pod is terminating or gone.
func (w webhook) isTerminating(ctx context.Context, name client.ObjectKey) bool {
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
func (w webhook) move(ctx context.Context, e Eviction, requester string, grace *int64) (admission.Response, error) {
	allowed, name := admission.Allowed(""), client.ObjectKeyFromObject(e.Pod)
	verdict, err := Judge(ctx, w.Server, e)
	if err != nil || !verdict.Needed {
		return allowed, err
	}
	if !verdict.Moves() {
		message := fmt.Sprintf("pod %s is not replaced before its eviction: %s", name.Name, verdict.WhyNot(e.Deployment))
		w.announce(e.Pod, e.Deployment, corev1.EventTypeWarning, v1.ReasonNotMoved, "%s", message)
		return allowed.WithWarnings(message), nil
	}
	move := NewMove(e.Pod, e.Deployment, w.options.Timeout)
	move.Spec.RequestedBy, move.Spec.GracePeriodSeconds, move.Spec.UnschedulableSeconds = requester, grace, verdict.UnschedulableSeconds
	var node corev1.Node
	if err := w.Server.Get(ctx, client.ObjectKey{Name: e.Pod.Spec.NodeName}, &node); err != nil {
		log.FromContext(ctx).Error(err, "Cannot read the node, so it does not count as leaving")
	}
	move.Spec.NodeLeaving = isLeaving(&node, e.Pod)

	// The cache may lag, so the controller checks the limit again.
	cached, err := w.MovesIn(ctx, "")
	if err != nil {
		return allowed, err
	} else if rivals := rivalsOf(move, cached); len(rivals) >= w.options.MaxPerRequester {
		return tooManyRequests("Sheaf must replace pod %s before its eviction, and is still moving another for %s; try again later, or cordon the node", name, requester), nil
	}
	return delayed(name, ""), client.IgnoreAlreadyExists(w.Server.Create(ctx, move))
}

func delayed(pod client.ObjectKey, progress string) admission.Response {
	return tooManyRequests("%s of pod %s: Sheaf evicts it when a replacement is available; %s", evacuation, pod, cmp.Or(progress, "the move has just begun"))
}

// tooManyRequests returns a 429 with no retryAfterSeconds. With that field, client-go would retry by itself and hide the answer from its caller.
func tooManyRequests(format string, args ...any) admission.Response {
	return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Result: &metav1.Status{
		Code: http.StatusTooManyRequests, Reason: metav1.StatusReasonTooManyRequests, Message: fmt.Sprintf(format, args...),
	}}}
}
