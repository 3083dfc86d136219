package execute

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/data"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/kube/podspec"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// userKinds are the kinds that are searched for users, whoever owns their objects. A workload counts although it has no pod now.
var userKinds = []schema.GroupVersionKind{
	podKind, batchv1.SchemeGroupVersion.WithKind("Job"), batchv1.SchemeGroupVersion.WithKind("CronJob"),
	appsv1.SchemeGroupVersion.WithKind("Deployment"), appsv1.SchemeGroupVersion.WithKind("StatefulSet"), appsv1.SchemeGroupVersion.WithKind("DaemonSet"),
}

// user is a live object that names another.
type user struct {
	kind, name string
	uid        types.UID
	owners     []metav1.OwnerReference
	finished   bool
}

// users are found by the object that they name.
type users map[kube.Key][]user

func (u users) note(live *unstructured.Unstructured) {
	found := user{kind: live.GetKind(), name: live.GetName(), uid: live.GetUID(), owners: live.GetOwnerReferences()}
	phase, _, _ := unstructured.NestedString(live.Object, "status", "phase")
	found.finished = found.kind == podKind.Kind && (phase == "Succeeded" || phase == "Failed") ||
		live.GroupVersionKind().GroupKind() == inventory.JobKind && plan.Finished(live)
	for use := range podspec.Named(live) {
		key := plan.UseKey(live.GetNamespace(), use)
		u[key] = append(u[key], found)
	}
}

func (u users) of(key kube.Key) (found []user) {
	for _, use := range slices.Compact(podspec.Aliases(key.Kind.Kind, key.Name)) {
		found = append(found, u[plan.UseKey(key.Namespace, use)]...)
	}
	return found
}

// usage says what needs an object. It looks at the spec, then at the Bundle's live objects, and only then asks the server.
func (s *survey) usage(ctx context.Context, t Target, class data.Class, live *unstructured.Unstructured) plan.Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case inventory.DeletesContents(t.Key.Kind):
		return s.poll(ctx, t, func(ctx context.Context) (usage plan.Usage, err error) {
			usage.User, err = s.contents(ctx, t.Key, live)
			return usage, err
		})
	case live.GetDeletionTimestamp() != nil:
		return s.poll(ctx, t, func(ctx context.Context) (plan.Usage, error) { return s.podHolding(ctx, t.Key) })
	}
	if failure := s.readOwnUsers(ctx); !failure.IsZero() {
		return plan.Usage{Failure: failure}
	}
	if usage := s.ownUser(t.Key, "it", live.GetUID()); usage.User != "" {
		return usage
	}
	return s.poll(ctx, t, func(ctx context.Context) (usage plan.Usage, err error) {
		if kube.BuiltinGroup(t.Key.Kind.Group) {
			usage, err = s.listedUser(ctx, t.Key, "it", func(user) (bool, error) { return true, nil })
		} else {
			usage, err = s.userOfDependents(ctx, t.Key, live.GetUID())
		}
		if usage.User == "" && err == nil && class == data.Data {
			usage.User, err = s.otherBundle(ctx, t.Key, s.Kinds.Identity)
		}
		return usage, err
	})
}

// ownUser finds a user of an object in the Bundle itself, ignoring the user whose UID is going. what names the used object in the message.
func (s *survey) ownUser(key kube.Key, what string, going types.UID) plan.Usage {
	if !podspec.CanBeNamed(key.Kind) {
		return plan.Usage{}
	}
	if s.declared == nil {
		s.declared = s.Plan.DeclaredUsers()
	}
	if r := s.declared[key]; r != nil {
		return plan.Usage{User: fmt.Sprintf("the declared %s %s uses %s", r.Kind.Kind, r.ObjectName, what), Declared: true}
	}
	if key.Kind.Kind == "ServiceAccount" && key.Namespace == s.Inventory.Namespace && slices.Contains(s.Accounts, key.Name) {
		return plan.Usage{User: "the Bundle acts as the service account " + key.Name, Declared: true}
	}
	for _, u := range s.own.of(key) {
		if u.uid != going {
			return plan.Usage{User: fmt.Sprintf("%s %s uses %s", u.kind, u.name, what)}
		}
	}
	return plan.Usage{}
}

// readOwnUsers notes what the Bundle's live objects name. It skips those that the controller may not list.
func (s *survey) readOwnUsers(ctx context.Context) (failure verdict.Verdict) {
	if s.own != nil {
		return failure
	}
	own, denied := users{}, map[kube.Key]schema.GroupVersionKind{}
	for _, r := range s.records {
		t := s.Kinds.LocateAnyVersion(r)
		if r.External || r.UID == "" || !t.Unreachable.IsZero() || t.Kind.CRD == "" && !podspec.CanName(t.Key.Kind) || t.Key.Kind == podKind.GroupKind() {
			continue
		}
		var f plan.RemovalFacts
		s.lookUp(ctx, t, &f)
		switch {
		case f.Object == nil:
		case f.Object.Failure.Reason == v1.ReasonForbidden:
			denied[kube.Key{Kind: t.Key.Kind, Namespace: t.Key.Namespace}] = t.Kind.GroupVersionKind
		case !f.Object.Failure.IsZero():
			return f.Object.Failure
		case f.Object.Live != nil:
			own.note(f.Object.Live)
		}
	}
	// An object that the Bundle's account may no longer read still uses what it names.
	for all, kind := range denied {
		err := s.each(ctx, kind, own.note, client.InNamespace(all.Namespace), client.MatchingLabels{v1.LabelBundleUID: string(s.Plan.Bundle.UID)})
		if unlessForbidden(err) != nil {
			s.Requests.WakeAt(s.Requests.Now().Add(plan.UnwatchedRecheck))
			return verdictOf(err)
		}
	}
	s.own = own
	return failure
}

// listedUser asks the server for an unfinished user of an object for which counts is true. what names the used object in the message.
func (s *survey) listedUser(ctx context.Context, key kube.Key, what string, counts func(user) (bool, error)) (plan.Usage, error) {
	if key.Namespace == "" {
		return plan.Usage{}, nil
	}
	for _, kind := range userKinds {
		all, err := s.list(ctx, kind, key.Namespace)
		if err != nil {
			return plan.Usage{}, err
		}
		for _, u := range all.of(key) {
			if u.finished {
				continue
			}
			if counted, err := counts(u); err != nil {
				return plan.Usage{}, err
			} else if counted {
				return s.describe(u, key.Namespace, what), nil
			}
		}
	}
	return plan.Usage{}, nil
}

// podHolding finds a pod that names a claim, finished or not.
func (s *survey) podHolding(ctx context.Context, claim kube.Key) (plan.Usage, error) {
	pods, err := s.list(ctx, podKind, claim.Namespace)
	if found := pods.of(claim); len(found) > 0 {
		return s.describe(found[0], claim.Namespace, "it"), nil
	}
	return plan.Usage{}, err
}

func (s *survey) describe(u user, namespace, what string) plan.Usage {
	if namespace == s.Inventory.Namespace {
		return plan.Usage{User: fmt.Sprintf("%s %s uses %s", u.kind, u.name, what)}
	}
	// Those who read the Bundle's status may have no right to see that namespace's objects.
	return plan.Usage{User: fmt.Sprintf("a %s in namespace %s uses %s", u.kind, namespace, what)}
}

// list returns the objects of a kind in a namespace as users. It omits the Bundle's own workloads, which a dry run may have changed.
func (s *survey) list(ctx context.Context, kind schema.GroupVersionKind, namespace string) (users, error) {
	key := kube.Key{Kind: kind.GroupKind(), Namespace: namespace}
	if s.listed[key] == nil {
		found := users{}
		err := s.each(ctx, kind, func(live *unstructured.Unstructured) {
			if kind == podKind || !slices.ContainsFunc(s.records, func(r v1.ResourceStatus) bool { return !r.External && r.UID == live.GetUID() }) {
				found.note(live)
			}
		}, client.InNamespace(namespace))
		// Kubernetes 1.20 has CronJobs only in an earlier version.
		if unlessForbidden(err) != nil && !meta.IsNoMatchError(err) {
			return nil, err
		}
		s.listed[key] = found
	}
	return s.listed[key], nil
}
