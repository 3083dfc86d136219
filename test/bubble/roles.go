package bubble

import (
	"context"
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// roles are ClusterRoles by name.
type roles map[string]*rbacv1.ClusterRole

// loadRoles reads the ClusterRoles that all tests share, and fills in those that are aggregated.
func (s *apiServer) loadRoles(ctx context.Context) error {
	list, err := s.client.RbacV1().ClusterRoles().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	s.roles = roles{}
	for _, role := range list.Items {
		s.roles[role.Name] = &role
	}
	return s.aggregate(ctx, nil)
}

// aggregate stands in for the aggregation of the shared ClusterRoles, which may select those of a test.
func (s *apiServer) aggregate(ctx context.Context, added roles) (err error) {
	all := maps.Clone(s.roles)
	maps.Copy(all, added)
	for name, role := range s.roles {
		if rules := all.rulesOf(role); !equality.Semantic.DeepEqual(rules, role.Rules) {
			role.Rules = rules
			if s.roles[name], err = s.client.RbacV1().ClusterRoles().Update(ctx, role, metav1.UpdateOptions{}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (all roles) rulesOf(role *rbacv1.ClusterRole) (rules []rbacv1.PolicyRule) {
	if role.AggregationRule == nil {
		return role.Rules
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if slices.ContainsFunc(role.AggregationRule.ClusterRoleSelectors, func(s metav1.LabelSelector) bool {
			return labels.SelectorFromSet(s.MatchLabels).Matches(labels.Set(all[name].Labels))
		}) {
			rules = append(rules, all.rulesOf(all[name])...)
		}
	}
	return rules
}
