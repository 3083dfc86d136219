package validate

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// subdomainGroups are the built-in groups in which a name is a DNS subdomain, unless nameRules has a stricter rule.
var subdomainGroups = []string{"", "apps", "batch", "autoscaling"}

var nameRules = map[string]func(string) []string{
	"Service": validation.IsDNS1123Label, "Namespace": validation.IsDNS1123Label, "StatefulSet.apps": validation.IsDNS1123Label,
	"Job.batch": subdomainOf(validation.DNS1123LabelMaxLength), "CronJob.batch": subdomainOf(52),
	"Ingress.networking.k8s.io": validation.IsDNS1123Subdomain, "NetworkPolicy.networking.k8s.io": validation.IsDNS1123Subdomain,
}

func subdomainOf(longest int) func(string) []string {
	return func(name string) []string {
		if len(name) > longest {
			return []string{validation.MaxLenError(longest)}
		}
		return validation.IsDNS1123Subdomain(name)
	}
}

// checkObjectName applies the API server's rule for the names of a kind, where that is known.
func (c *checker) checkObjectName(sample map[string]any, at *field.Path, prefix string) {
	obj := unstructured.Unstructured{Object: sample}
	kind, name := obj.GroupVersionKind().GroupKind(), obj.GetName()
	rule := nameRules[kind.String()]
	if rule == nil && (slices.Contains(subdomainGroups, kind.Group) || c.kinds[kind] != nil) {
		rule = validation.IsDNS1123Subdomain
	}
	if rule == nil || name == "" || strings.Contains(name, "!{") {
		return
	}
	if problems := rule(name); len(problems) > 0 {
		c.add(at.Child("metadata", "name").String(), "%s%.80q is not a valid name for a %s: %s", prefix, name, kind.Kind, problems[0])
	}
}

func (c *checker) checkLabels(value any, at *field.Path, prefix string) {
	labels, _ := value.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		text, _ := labels[key].(string)
		if strings.Contains(text, "!{") {
			text = ""
		}
		if errs := metavalidation.ValidateLabels(map[string]string{key: text}, at); len(errs) > 0 {
			c.add(at.Child(key).String(), "%slabel %.80q: %s", prefix, key, errs[0].Detail)
		}
	}
}
