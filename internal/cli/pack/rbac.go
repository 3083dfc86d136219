package pack

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"sheaf.dev/sheaf/internal/disruption/pdb"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var manageVerbs = []string{"get", "create", "patch", "delete"}

// grant is a permission in a namespace, or in the cluster.
type grant struct {
	cluster         bool
	namespace       string
	group, resource string
	// verbs are joined with commas. name, if set, is the one object that they apply to.
	verbs, name string
}

// grants returns what an account needs in order to manage an object.
func (o *object) grants() []grant {
	here := grant{cluster: o.clusterScoped, namespace: o.GetNamespace(), group: o.kind.Group, resource: o.resource, verbs: strings.Join(manageVerbs, ",")}
	with := func(group, resource, verbs, name string) grant {
		return grant{here.cluster, here.namespace, group, resource, verbs, name}
	}
	switch {
	case o.beside:
		return []grant{with(here.group, here.resource, "get", "")}
	case pdb.AppliesTo(o.kind):
		all := []grant{here, with(pdb.Kind.Group, "poddisruptionbudgets", here.verbs+",list", "")}
		if len(mapsAt(o.Object, "spec", "volumeClaimTemplates")) > 0 {
			all = append(all, with("", "persistentvolumeclaims", "patch", ""))
		}
		return all
	// A binding that is known only from the inventory has no roleRef.
	case o.kind.Group == rbacv1.GroupName && strings.HasSuffix(o.kind.Kind, "Binding") && o.text("roleRef", "name") == "":
	// Without the verbs bind and escalate, the account would itself need every permission that it grants.
	case o.kind.Group == rbacv1.GroupName && strings.HasSuffix(o.kind.Kind, "Binding"):
		return []grant{here, with(rbacv1.GroupName, strings.ToLower(o.text("roleRef", "kind"))+"s", "bind", o.text("roleRef", "name"))}
	case o.kind.Group == rbacv1.GroupName:
		return []grant{here, with(here.group, here.resource, "escalate", o.GetName())}
	}
	return []grant{here}
}

// rulesOf merges grants that differ only in their resource, or only in their name.
func rulesOf(grants []grant) (rules []rbacv1.PolicyRule) {
	slices.SortFunc(grants, func(a, b grant) int {
		return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.verbs, b.verbs), cmp.Compare(a.resource, b.resource), cmp.Compare(a.name, b.name))
	})
	var last grant
	for _, g := range slices.Compact(grants) {
		if g.group != last.group || g.verbs != last.verbs || g.name != "" && g.resource != last.resource {
			rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{g.group}, Verbs: strings.Split(g.verbs, ",")})
		}
		rule := &rules[len(rules)-1]
		rule.Resources, last = slices.Compact(append(rule.Resources, g.resource)), g
		if g.name != "" {
			rule.ResourceNames = append(rule.ResourceNames, g.name)
		}
	}
	return rules
}

// covers reports whether one of the rules holds a grant.
func covers(rules []rbacv1.PolicyRule, g grant) bool {
	return slices.ContainsFunc(rules, func(r rbacv1.PolicyRule) bool {
		return slices.Contains(r.APIGroups, g.group) && slices.Contains(r.Resources, g.resource) && sets.New(r.Verbs...).HasAll(strings.Split(g.verbs, ",")...) &&
			(len(r.ResourceNames) == 0 || slices.Contains(r.ResourceNames, g.name))
	})
}

// RoleName names each role and binding of a Bundle's account.
func RoleName(namespace, bundle string) string {
	return strings.ReplaceAll(path.Join("sheaf:bundle", namespace, bundle), "/", ":")
}

// keepRules gives a role the rules that it has in the cluster, if those hold all the grants.
func (p *packer) keepRules(role *rbacv1.ClusterRole, grants []grant) error {
	o := &object{clusterScoped: role.Namespace == ""}
	o.setIdentity(role.APIVersion, role.Kind, role.Namespace, role.Name)
	live, err := p.live(o)
	if err != nil || live == nil {
		return err
	}
	var current rbacv1.ClusterRole
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &current)
	if !slices.ContainsFunc(grants, func(g grant) bool { return !covers(current.Rules, g) }) {
		role.Rules = current.Rules
	}
	return err
}

// accountObjects returns the service account, with a role and a binding for the cluster and for each namespace that
// the current or earlier objects need. While the spec is unchanged, no role loses a permission.
func (p *packer) accountObjects(unchanged bool) ([]runtime.Object, error) {
	if p.ServiceAccount == "" {
		return nil, nil
	}
	byPlace := map[grant][]grant{}
	for _, o := range slices.Concat(p.objects, p.earlierObjects()) {
		place := grant{cluster: o.clusterScoped, namespace: o.GetNamespace()}
		byPlace[place] = append(byPlace[place], o.grants()...)
	}
	account := &corev1.ServiceAccount{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: rbacv1.ServiceAccountKind}, ObjectMeta: metav1.ObjectMeta{
		Name: p.ServiceAccount, Namespace: p.bundleNamespace(), Annotations: map[string]string{v1.AnnotationAllowBundles: "true"},
	}}
	all := []runtime.Object{account}
	for _, place := range slices.SortedFunc(maps.Keys(byPlace), func(a, b grant) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) }) {
		kind, meta := "Role", metav1.ObjectMeta{Name: RoleName(account.Namespace, p.Name), Namespace: cmp.Or(place.namespace, p.Namespace)}
		if place.cluster {
			kind, meta.Namespace = "ClusterRole", ""
		}
		role := &rbacv1.ClusterRole{TypeMeta: rbacType(kind), ObjectMeta: meta, Rules: rulesOf(slices.Clone(byPlace[place]))}
		if unchanged {
			if err := p.keepRules(role, byPlace[place]); err != nil {
				return nil, err
			}
		}
		all = append(all, role, &rbacv1.RoleBinding{
			TypeMeta: rbacType(kind + "Binding"), ObjectMeta: meta, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: meta.Name},
			Subjects: []rbacv1.Subject{{Kind: account.Kind, Name: account.Name, Namespace: account.Namespace}},
		})
	}
	return all, nil
}

func rbacType(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
}
