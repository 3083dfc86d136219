package drain

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/disruption/pdb"
	"sheaf.dev/sheaf/internal/disruption/surge"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// inspector reads the facts about a node's pods, for one pass. It must read from the API
// server: a stale cache could make the last ready pod look like one of two.
type inspector struct {
	reader client.Client
	// namespaces may be a cache.
	namespaces client.Reader
	rules      Rules
	now        time.Time
	pdbs       map[string][]policyv1.PodDisruptionBudget // by namespace
}

func newInspector(reader client.Client, namespaces client.Reader, rules Rules, now time.Time) *inspector {
	return &inspector{reader, namespaces, rules, now, map[string][]policyv1.PodDisruptionBudget{}}
}

// plan decides about a pod. Reading its workload takes several requests, so plan adds that to the facts only if the pod would otherwise be evicted.
func (s *inspector) plan(ctx context.Context, f *podFacts) (_ decision, err error) {
	if d := s.rules.decide(*f); d.action != actionEvict {
		return d, nil
	}
	f.workload, err = s.workloadOf(ctx, f.Pod)
	return s.rules.decide(*f), err
}

// liveCandidates lists the candidates of a node from the API server.
func (s *inspector) liveCandidates(ctx context.Context, node string) ([]candidate, error) {
	var list corev1.PodList
	if err := s.reader.List(ctx, &list, client.MatchingFields{nodeNameField: node}); err != nil {
		return nil, fmt.Errorf("listing the pods of node %s: %w", node, err)
	}
	return s.candidates(list.Items), nil
}

// candidates returns the pods that must leave the node, in a stable order and without their PDBs.
func (s *inspector) candidates(pods []corev1.Pod) []candidate {
	var out []candidate
	for _, pod := range pods {
		if !s.rules.ignores(&pod) {
			overdue := pod.DeletionTimestamp != nil && s.now.After(pod.DeletionTimestamp.Time)
			out = append(out, candidate{Pod: &pod, overdue: overdue})
		}
	}
	slices.SortFunc(out, func(a, b candidate) int { return strings.Compare(a.Namespace+"/"+a.Name, b.Namespace+"/"+b.Name) })
	return out
}

// pdbsOf returns the PodDisruptionBudgets that select a pod.
func (s *inspector) pdbsOf(ctx context.Context, pod *corev1.Pod) ([]policyv1.PodDisruptionBudget, error) {
	all, known := s.pdbs[pod.Namespace]
	if !known {
		mapping, err := s.reader.RESTMapper().RESTMapping(pdb.Kind)
		if err != nil {
			return nil, err
		}
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(mapping.GroupVersionKind)
		if err := s.reader.List(ctx, &list, client.InNamespace(pod.Namespace)); err != nil {
			return nil, err
		}
		all = make([]policyv1.PodDisruptionBudget, len(list.Items))
		for i, item := range list.Items {
			// v1beta1 has the same fields.
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &all[i]); err != nil {
				return nil, err
			}
		}
		s.pdbs[pod.Namespace] = all
	}
	return slices.DeleteFunc(slices.Clone(all), func(b policyv1.PodDisruptionBudget) bool {
		return !pdb.Covers(b.GroupVersionKind().Version, b.Spec.Selector, pod.Labels)
	}), nil
}

// startupTime is how long a new pod may be unready and still count as starting, which makes a surge unnecessary.
const startupTime = 30 * time.Second

// workload describes the Deployment of a ready pod, if a Bundle manages that Deployment or it has opted in.
// Any other pod has the zero value, and only the eviction API protects it.
type workload struct {
	*appsv1.Deployment
	surge.Peers
	surge.Verdict
	// startingUntil is when a new pod that is not ready stops counting as starting, if there is one.
	startingUntil time.Time
	// always says that every pod is to be moved.
	always         bool
	allowsDowntime bool
}

func (s *inspector) workloadOf(ctx context.Context, pod *corev1.Pod) (workload, error) {
	name := surge.DeploymentOf(pod)
	if !s.rules.surge || name.Name == "" {
		return workload{}, nil
	}
	w := workload{Deployment: &appsv1.Deployment{}}
	err := s.reader.Get(ctx, name, w.Deployment)
	wanted := surge.Replicas(w.Deployment)
	if err != nil || w.DeletionTimestamp != nil || wanted == 0 {
		return workload{}, client.IgnoreNotFound(err)
	}
	protection, err := surge.ProtectionOf(ctx, s.namespaces, w.Deployment)
	if err != nil || !protection.Moves() && w.Labels[v1.LabelBundleUID] == "" {
		return workload{}, err
	}
	pods, err := surge.PodsOf(ctx, s.reader, w.Deployment)
	if err != nil || !slices.ContainsFunc(pods, func(p corev1.Pod) bool { return p.UID == pod.UID && surge.Ready(&p) }) {
		return workload{}, err
	}
	pods = slices.DeleteFunc(pods, func(p corev1.Pod) bool { return p.UID != pod.UID && surge.ControlledByMove(&p) })
	pdbs, err := s.pdbsOf(ctx, pod)
	if err != nil {
		return workload{}, err
	}

	// status.availableReplicas shows that the Deployment controller knows of the other pod, and has waited minReadySeconds. If
	// spec.replicas is 1, as after a surge or in a rollout, the other pod may be deleted at any moment.
	others := slices.ContainsFunc(pods, func(p corev1.Pod) bool { return p.UID != pod.UID && surge.Ready(&p) })
	w.NoneReady = !others || min(w.Status.AvailableReplicas, wanted) < 2
	for _, p := range pods {
		if until := p.CreationTimestamp.Add(startupTime); !surge.Ready(&p) && until.After(s.now) {
			w.startingUntil = until
		}
	}
	w.Starting = w.NoneReady && others || len(pods) < int(wanted) && !failsToCreate(w.Deployment) || !w.startingUntil.IsZero()
	w.allowsDowntime = w.Annotations[v1.AnnotationAllowDowntime] == "true" || pod.Annotations[v1.AnnotationAllowDowntime] == "true"
	w.always = protection.Mode == surge.Always
	w.Verdict, err = surge.Judge(ctx, s.reader, surge.Eviction{Pod: pod, Deployment: w.Deployment, Protection: protection, PDBs: pdbs, Peers: &w.Peers})
	return w, err
}

func failsToCreate(d *appsv1.Deployment) bool {
	return slices.ContainsFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool {
		return c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue
	})
}
