package roles

import (
	"context"
	"fmt"
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Cluster holds a cluster's ClusterRoles by name.
type Cluster map[string]rbacv1.ClusterRole

// Read lists the ClusterRoles.
func Read(ctx context.Context, reader client.Reader) (Cluster, error) {
	var list rbacv1.ClusterRoleList
	if err := reader.List(ctx, &list); err != nil {
		return nil, fmt.Errorf("reading the ClusterRoles: %w", err)
	}
	c := Cluster{}
	for _, role := range list.Items {
		c[role.Name] = role
	}
	return c, nil
}

// EditLacks returns the verbs that any Bundle would get on a kind that is enabled ForEditors, and that the edit role lacks.
func (c Cluster) EditLacks(kind schema.GroupResource) []string {
	return missing(lentVerbs, c.rules("edit", sets.New[string]()), kind)
}

// Loan is a role that gives the controller verbs which the edit role lacks. An editor can use those through a Bundle.
type Loan struct {
	Role  string   `json:"role"`
	Verbs []string `json:"verbs"`
}

// Loans returns the controller's roles that allow more on a namespaced kind than the edit role does.
func (c Cluster) Loans(kind schema.GroupResource) (loans []Loan) {
	lacking := c.EditLacks(kind)
	for _, name := range c.ofController() {
		rules := c.rules(name, sets.New[string]())
		// A rule with resourceNames counts too, because it gives access to those objects.
		lent := slices.DeleteFunc(slices.Clone(lacking), func(verb string) bool {
			return !slices.ContainsFunc(rules, func(rule rbacv1.PolicyRule) bool { return matches(rule, verb, kind) })
		})
		if len(lent) > 0 {
			loans = append(loans, Loan{name, lent})
		}
	}
	return loans
}

// AccessTo returns what the roles with v1.LabelAggregate let Bundles do with a kind, or "" if they do not let the controller watch it.
func (c Cluster) AccessTo(kind schema.GroupResource) Access {
	var rules []rbacv1.PolicyRule
	for _, name := range c.ofController() {
		rules = append(rules, c.rules(name, sets.New[string]())...)
	}
	switch {
	case len(missing(watchVerbs, rules, kind)) > 0:
		return ""
	case len(missing(lentVerbs, rules, kind)) == len(lentVerbs):
		return WatchOnly
	}
	return ForEditors
}

func (c Cluster) ofController() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c)), func(name string) bool { return c[name].Labels[v1.LabelAggregate] != "true" })
}

// rules returns a role's rules. It gathers those of an aggregated role itself, because the
// stored ones lag behind, and may still show a kind that has just been disabled.
func (c Cluster) rules(name string, seen sets.Set[string]) (rules []rbacv1.PolicyRule) {
	role := c[name]
	if seen.Insert(name); role.AggregationRule == nil {
		return role.Rules
	}
	for _, written := range role.AggregationRule.ClusterRoleSelectors {
		selector, err := metav1.LabelSelectorAsSelector(&written)
		for _, other := range c {
			if err == nil && !seen.Has(other.Name) && selector.Matches(labels.Set(other.Labels)) {
				rules = append(rules, c.rules(other.Name, seen)...)
			}
		}
	}
	return rules
}

// missing returns the verbs that the rules do not allow on all objects of a kind.
func missing(verbs []string, rules []rbacv1.PolicyRule, kind schema.GroupResource) []string {
	return slices.DeleteFunc(slices.Clone(verbs), func(verb string) bool {
		return slices.ContainsFunc(rules, func(rule rbacv1.PolicyRule) bool { return len(rule.ResourceNames) == 0 && matches(rule, verb, kind) })
	})
}

func matches(rule rbacv1.PolicyRule, verb string, kind schema.GroupResource) bool {
	has := func(values []string, value string) bool {
		return slices.Contains(values, value) || slices.Contains(values, "*")
	}
	return has(rule.Verbs, verb) && has(rule.APIGroups, kind.Group) && has(rule.Resources, kind.Resource)
}
