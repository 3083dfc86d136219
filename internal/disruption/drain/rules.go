package drain

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const defaultDrainTime = "8m"

// Rules are a NodeDrain's spec, checked and with its defaults.
type Rules struct {
	names    []string
	selector labels.Selector // nil if there are names

	maxConcurrent, maxUnavailable int
	surge                         bool
	localData                     localDataPolicy
	ignored                       []*regexp.Regexp
	// For after and budgetedAfter, zero means never.
	expected, after, budgetedAfter time.Duration
}

// Parse checks a NodeDrain's spec. It repeats the schema's rules for servers that do not run them.
func Parse(d *v1.NodeDrain) (Rules, error) {
	spec := d.Spec
	r := Rules{
		names:          spec.NodeNames,
		maxConcurrent:  int(ptr.Deref(spec.MaxConcurrent, 1)),
		maxUnavailable: int(ptr.Deref(spec.MaxUnavailable, math.MaxInt32)),
		surge:          ptr.Deref(spec.Surge, true),
		localData:      localDataPolicyOf(d),
	}
	var err error
	switch {
	case (len(spec.NodeNames) > 0) == (spec.NodeSelector != nil):
		return r, errors.New("set nodeNames or nodeSelector, and not both")
	case spec.NodeSelector != nil:
		r.selector, err = metav1.LabelSelectorAsSelector(spec.NodeSelector)
		if err != nil {
			return r, fmt.Errorf("nodeSelector: %w", err)
		}
		if r.selector.Empty() {
			return r, errors.New("nodeSelector: an empty selector would drain every node")
		}
		r.maxUnavailable = int(ptr.Deref(spec.MaxUnavailable, 1))
	}
	if r.maxConcurrent < 1 || r.maxUnavailable < 1 {
		return r, errors.New("maxConcurrent and maxUnavailable must be at least 1")
	}

	for _, pattern := range spec.IgnoredNamespacePatterns {
		compiled, err := regexp.Compile(pattern)
		if err != nil {
			return r, fmt.Errorf("ignoredNamespacePatterns: %q: %w", pattern, err)
		}
		r.ignored = append(r.ignored, compiled)
	}
	return r, cmp.Or(
		parseDuration("expectedDrainTime", cmp.Or(spec.ExpectedDrainTime, defaultDrainTime), &r.expected),
		parseDuration("force.after", spec.Force.After, &r.after),
		parseDuration("force.budgetedAfter", spec.Force.BudgetedAfter, &r.budgetedAfter))
}

// maxDuration keeps sums of delays from overflowing, which would make them due at once.
const maxDuration = 365 * 24 * time.Hour

func parseDuration(field string, text v1.Duration, into *time.Duration) (err error) {
	if text == "" {
		return nil
	}
	*into, err = time.ParseDuration(string(text))
	if err != nil || *into <= 0 || *into > maxDuration {
		return fmt.Errorf("%s: %q is not a positive duration of at most a year, such as 8m", field, text)
	}
	return nil
}

// Select returns the nodes to drain, in order, out of all the cluster's.
func (r Rules) Select(all []corev1.Node) ([]v1.NodeStatus, error) {
	byName := map[string]corev1.Node{}
	names := slices.Clone(r.names)
	for _, node := range all {
		byName[node.Name] = node
		if r.selector != nil && r.selector.Matches(labels.Set(node.Labels)) {
			names = append(names, node.Name)
		}
	}
	if r.selector != nil {
		slices.Sort(names)
	}

	var nodes []v1.NodeStatus
	var unknown []string
	for i, name := range names {
		if node, ok := byName[name]; !ok {
			unknown = append(unknown, name)
		} else if slices.Index(names, name) == i {
			nodes = append(nodes, v1.NodeStatus{Name: name, UID: node.UID, State: v1.NodePending})
		}
	}
	switch {
	case len(unknown) > 0:
		return nil, fmt.Errorf("there is no node %q; correct nodeNames", unknown)
	case len(nodes) == 0:
		return nil, fmt.Errorf("no node matches %s; correct nodeSelector", r.selector)
	}
	return nodes, nil
}

// ignores reports whether a pod may stay on a drained node.
func (r Rules) ignores(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	controller := metav1.GetControllerOfNoCopy(pod)
	return mirror || controller != nil && controller.Kind == "DaemonSet" ||
		slices.ContainsFunc(r.ignored, func(pattern *regexp.Regexp) bool { return pattern.MatchString(pod.Namespace) })
}

// hasRoom reports whether another node may begin.
func (r Rules) hasRoom(nodes []v1.NodeStatus) bool {
	count := countStates(nodes)
	busy := count[v1.NodeDraining] + count[v1.NodeFailed]
	return busy < r.maxConcurrent && busy+count[v1.NodeDrained] < r.maxUnavailable
}

func countStates(nodes []v1.NodeStatus) map[v1.NodeState]int {
	count := map[v1.NodeState]int{}
	for _, node := range nodes {
		count[node.State]++
	}
	return count
}
