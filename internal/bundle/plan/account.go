package plan

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/kube/podspec"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// accountPaths locates a workload's serviceAccountName and its old alias serviceAccount.
// They are nil unless the live object has an account, and the wanted one does not name it.
func (r *Resource) accountPaths(wanted, live *unstructured.Unstructured) (name, alias drift.Path) {
	path := podspec.Path(r.Kind.GroupKind())
	if path == nil {
		return nil, nil
	}
	name, alias = drift.Locate(wanted.Object, append(slices.Clip(path), "serviceAccountName")), drift.Locate(wanted.Object, append(slices.Clip(path), "serviceAccount"))
	if name == nil || name.Get(live.Object) == nil {
		return nil, nil
	}
	if account, _ := name.Get(wanted.Object).(string); account != "" {
		return nil, nil
	}
	return name, alias
}

// setBothAccountFields makes a change of the pods' service account take effect. The server copies
// the name and the alias into each other, so the one that an apply omits would restore the old account.
func (r *Resource) setBothAccountFields(w *Write, live *unstructured.Unstructured) {
	name, alias := r.accountPaths(w.Object, live)
	if name == nil {
		return
	}
	account, _ := alias.Get(w.Object.Object).(string)
	dropped := drift.Manages(live, name) || drift.Manages(live, alias) || w.Action == Update && r.leftoverAccount(w.Object, live) != nil
	if account != name.Get(live.Object) && (account != "" || dropped) {
		name.Set(w.Object.Object, account)
		alias.Set(w.Object.Object, account)
	}
}

// leftoverAccount returns a service account that an earlier version of Sheaf dropped from a workload and that
// the server put back, or nil. It ignores an object that may be adopted, which may always have had that account.
func (r *Resource) leftoverAccount(wanted, live *unstructured.Unstructured) any {
	created := live.GetCreationTimestamp()
	if r.adopts() || r.Kind.Group != appsv1.GroupName && r.Kind.Kind != "CronJob" || r.UpdatePolicy == v1.UpdateCreateOnly || created.Before(&r.plan.Bundle.CreationTimestamp) {
		return nil
	}
	name, alias := r.accountPaths(wanted, live)
	if name == nil || alias.Get(wanted.Object) != nil || !drift.Unowned(live, name) || !drift.Unowned(live, alias) {
		return nil
	}
	return name.Get(live.Object)
}

// postponed describes a repair that would restart the pods of an object that has not changed, or returns "".
func (r *Resource) postponed(wanted, live *unstructured.Unstructured) string {
	account := r.leftoverAccount(wanted, live)
	if account == nil {
		return ""
	}
	return fmt.Sprintf("its pods still have serviceAccountName %v, which the Bundle does not declare; removing it restarts them, so Sheaf does that with the object's next change", account)
}
