package execute

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/kube/paged"
	"sheaf.dev/sheaf/internal/kube/podspec"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// pageSize bounds how many objects of a list are in memory at once.
const pageSize = 100

var (
	podKind   = corev1.SchemeGroupVersion.WithKind("Pod")
	claimKind = corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim")
	crdKind   = apiextv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")
)

// survey finds out what a deletion would affect. It keeps its answers, so that one list serves many objects.
type survey struct {
	*Executor
	// records and declaredUIDs are copies, since the entries change while the survey is in use.
	records      []v1.ResourceStatus
	declaredUIDs sets.Set[types.UID]

	// mu guards the answers, each of which is nil until it is asked for.
	mu       sync.Mutex
	declared map[kube.Key]*plan.Resource
	live     map[kube.Key]string
	pods     map[string]map[podspec.Use]string
	// created are the names of the objects with the Bundle's label, by kind and namespace.
	created map[kube.Key]sets.Set[string]
	// crds are the names of the server's CRDs by group, and kinds are the kinds of those that have been read.
	crds  map[string]sets.Set[string]
	kinds map[string]schema.GroupKind
}

func (x *Executor) newSurvey() *survey {
	s := &survey{
		Executor: x, created: map[kube.Key]sets.Set[string]{}, pods: map[string]map[podspec.Use]string{},
		crds: map[string]sets.Set[string]{}, kinds: map[string]schema.GroupKind{},
	}
	if x.Plan.Bundle.DeletionTimestamp == nil && len(x.Inventory.Pruning)+len(x.Inventory.PDBs) > 0 {
		s.records, s.declaredUIDs = x.Inventory.Records(), x.Inventory.DeclaredUIDs()
	}
	return s
}

// usage looks at the spec, then at the Bundle's live objects, and only then asks the server.
func (s *survey) usage(ctx context.Context, t Target, live *unstructured.Unstructured) plan.Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	if inventory.DeletesContents(t.Key.Kind) {
		return s.poll(ctx, t, func(ctx context.Context) (string, error) { return s.contents(ctx, t.Key, live) })
	}
	if s.declared == nil {
		s.declared = s.Plan.DeclaredUsers()
	}
	if r := s.declared[t.Key]; r != nil {
		return plan.Usage{User: fmt.Sprintf("the declared %s %s uses it", r.Kind.Kind, r.ObjectName), Declared: true}
	}
	if t.Key.Kind.Kind == "ServiceAccount" && t.Key.Namespace == s.Inventory.Namespace && slices.Contains(s.Accounts, t.Key.Name) {
		return plan.Usage{User: "the Bundle acts as this service account", Declared: true}
	}
	if failure := s.readLiveUsers(ctx); !failure.IsZero() {
		return plan.Usage{Failure: failure}
	}
	for _, use := range podspec.Aliases(t.Key.Kind.Kind, t.Key.Name) {
		if user := s.live[plan.UseKey(t.Key.Namespace, use)]; user != "" {
			return plan.Usage{User: user + " uses it"}
		}
	}
	if t.Key.Namespace == "" {
		return plan.Usage{}
	}
	return s.poll(ctx, t, func(ctx context.Context) (string, error) { return s.podUsing(ctx, t.Key) })
}

// poll asks for a user that no watch reports. An object that is in use counts as a failed request, which gives the question its backoff.
func (s *survey) poll(ctx context.Context, t Target, find func(context.Context) (user string, err error)) plan.Usage {
	err := s.Requests.Do(ctx, t, "users", func(ctx context.Context) error {
		user, err := find(ctx)
		if user != "" {
			return Refusal{verdict.Blocked(v1.ReasonInUse, "%s", user)}
		}
		return err
	})
	if err == nil {
		return plan.Usage{}
	}
	v := verdictOf(err)
	if v.Reason != v1.ReasonInUse {
		return plan.Usage{Failure: v}
	}
	return plan.Usage{User: v.Message}
}

// readLiveUsers notes what the Bundle's live objects name. It skips those that the controller may not list.
func (s *survey) readLiveUsers(ctx context.Context) (failure verdict.Verdict) {
	if s.live != nil {
		return failure
	}
	users, denied := map[kube.Key]string{}, map[kube.Key]schema.GroupVersionKind{}
	note := func(live *unstructured.Unstructured) {
		for use := range podspec.Named(live) {
			key := plan.UseKey(live.GetNamespace(), use)
			users[key] = cmp.Or(users[key], live.GetKind()+" "+live.GetName())
		}
	}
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
			note(f.Object.Live)
		}
	}
	// An object that the Bundle's account may no longer read still uses what it names.
	for all, kind := range denied {
		err := s.each(ctx, kind, note, client.InNamespace(all.Namespace), client.MatchingLabels{v1.LabelBundleUID: string(s.Plan.Bundle.UID)})
		if err != nil && !apierrors.IsForbidden(err) {
			s.Requests.WakeAt(s.Requests.Now().Add(plan.UnwatchedRecheck))
			return verdictOf(err)
		}
	}
	s.live = users
	return failure
}

// podUsing describes an unfinished pod that names an object, or returns "".
func (s *survey) podUsing(ctx context.Context, key kube.Key) (string, error) {
	if s.pods[key.Namespace] == nil {
		users := map[podspec.Use]string{}
		unfinished := client.MatchingFieldsSelector{Selector: fields.ParseSelectorOrDie("status.phase!=Succeeded,status.phase!=Failed")}
		err := s.each(ctx, podKind, func(pod *unstructured.Unstructured) {
			for use := range podspec.Needs(podKind.GroupKind(), pod.Object) {
				users[use] = cmp.Or(users[use], pod.GetName())
			}
		}, client.InNamespace(key.Namespace), unfinished)
		if err != nil && !apierrors.IsForbidden(err) {
			return "", err
		}
		s.pods[key.Namespace] = users
	}
	switch pod := s.pods[key.Namespace][podspec.Use{Kind: key.Kind.Kind, Name: key.Name}]; {
	case pod == "":
		return "", nil
	case key.Namespace == s.Inventory.Namespace:
		return "Pod " + pod + " uses it", nil
	}
	// Those who read the Bundle's status may have no right to see that namespace's pods.
	return "a pod in namespace " + key.Namespace + " uses it", nil
}

// each visits the objects of a kind, a page at a time.
func (s *survey) each(ctx context.Context, kind schema.GroupVersionKind, visit func(*unstructured.Unstructured), options ...client.ListOption) error {
	empty := &unstructured.UnstructuredList{}
	empty.SetGroupVersionKind(kind)
	for page, err := range paged.List(ctx, s.Reader, empty, pageSize, options...) {
		if err != nil {
			return err
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
	}
	return nil
}
