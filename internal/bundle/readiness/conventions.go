package readiness

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// The conventions of statuses. docs/kinds.md lists them.
var (
	failureConditions = []string{v1.ConditionStalled, "Failed", "Error"}
	readyConditions   = []string{v1.ConditionReady, "Available", "Healthy", "Succeeded", "Complete", "Synced"}
	failureWords      = []string{"failed", "failure", "error", "invalid"}
	readyWords        = []string{
		"ready", "running", "active", "available", "healthy", "online", "bound", "deployed", "installed", "provisioned", "synced",
		"succeeded", "success", "successful", "complete", "completed",
	}
)

// conventions are tried in order. Each returns the zero verdict if the status does not follow it. self is the result of current.
var conventions = []func(s Subject, self map[string]any) verdict.Verdict{byProblem, byCondition, byAncestors, byWord, byFlag, byReplicas}

// byConventions is the default for a custom kind. It returns the zero verdict if neither the status nor the schema follows a convention.
func byConventions(s Subject, self map[string]any) verdict.Verdict {
	for _, convention := range conventions {
		if v := convention(s, self); !v.IsZero() {
			return v
		}
	}
	if s.Kind.HasConditions || s.Kind.HasState {
		return verdict.Progressing("waiting for a Ready condition, a phase or a state%s; if this kind never reports one, %s", reportedProblem(self), s.howToSetARule())
	}
	return verdict.Verdict{}
}

func (s Subject) howToSetARule() string {
	return fmt.Sprintf("set readyWhen, or annotate CustomResourceDefinition %s with %s", s.Kind.CRD, v1.AnnotationReadyWhen)
}

func byProblem(_ Subject, self map[string]any) verdict.Verdict {
	for _, kind := range failureConditions {
		if c, _ := findCondition(self, kind); c.isTrue() {
			return verdict.Error(v1.ReasonFailed, "%s%s", c, phaseOf(self))
		}
	}
	// Operators report this in the middle of a healthy change too, so it is no failure.
	if c, _ := findCondition(self, "Degraded"); c.isTrue() {
		return verdict.Progressing("%s%s", c, phaseOf(self))
	}
	// Crossplane's objects, in any API group, stay Ready while a change cannot be applied.
	if c, _ := findCondition(self, "Synced"); c.status == "False" {
		return verdict.Progressing("%s", c)
	}
	return verdict.Verdict{}
}

// byCondition uses the first of readyConditions that the object has, even if that condition is about an earlier spec.
func byCondition(s Subject, self map[string]any) verdict.Verdict {
	reported := func(kind string) bool { _, found := findCondition(s.Object.Object, kind); return found }
	at := slices.IndexFunc(readyConditions, reported)
	if at < 0 {
		return verdict.Verdict{}
	}
	first, _ := findCondition(self, readyConditions[at])
	if first.kind != "" && !first.isTrue() {
		return verdict.Progressing("%s%s", first, phaseOf(self))
	}
	// Of Crossplane's conditions, only Synced names a generation.
	for _, kind := range []string{readyConditions[at], "Synced"} {
		if _, isCurrent := findCondition(self, kind); reported(kind) && !isCurrent {
			return verdict.Progressing("its %s condition is not about generation %d yet", kind, s.Object.GetGeneration())
		}
	}
	if first.kind == "Synced" && first.reason == "ReconcileSuccess" {
		return verdict.Progressing("it is Synced; waiting for the Ready condition that Crossplane adds later")
	}
	return verdict.Ready
}

// byAncestors reads the status of a policy of the Gateway API.
func byAncestors(_ Subject, self map[string]any) (v verdict.Verdict) {
	field, _, _ := unstructured.NestedFieldNoCopy(self, "status", "ancestors")
	ancestors, _ := field.([]any)
	for _, ancestor := range ancestors {
		status := map[string]any{"status": ancestor}
		accepted, found := findCondition(status, "Accepted")
		resolved, _ := findCondition(status, "ResolvedRefs")
		switch {
		case !found:
			return verdict.Progressing("waiting until each of its ancestors has accepted this generation")
		case !accepted.isTrue():
			return verdict.Progressing("%s", accepted)
		case resolved.status == "False":
			return verdict.Progressing("%s", resolved)
		}
		v = verdict.Ready
	}
	return v
}

func byWord(s Subject, self map[string]any) verdict.Verdict {
	for _, field := range kube.StateFields {
		word, _, _ := unstructured.NestedString(self, "status", field)
		switch said := fmt.Sprintf("its %s is %q%s", field, word, reportedDetail(self)); {
		case word == "":
		case slices.Contains(readyWords, strings.ToLower(word)):
			return verdict.Ready
		case slices.Contains(failureWords, strings.ToLower(word)):
			return verdict.Error(v1.ReasonFailed, "%s", said)
		default:
			return verdict.Progressing("%s; if that means ready, %s", said, s.howToSetARule())
		}
	}
	return verdict.Verdict{}
}

func byFlag(_ Subject, self map[string]any) verdict.Verdict {
	switch ready, found, _ := unstructured.NestedBool(self, "status", "ready"); {
	case !found:
		return verdict.Verdict{}
	case !ready:
		return verdict.Progressing("its status.ready is false%s", reportedDetail(self))
	}
	return verdict.Ready
}

// byReplicas compares ready and wanted replicas. It applies only to a kind whose schema has no conditions, phase or state.
func byReplicas(s Subject, self map[string]any) verdict.Verdict {
	ready, found, _ := unstructured.NestedInt64(self, "status", "readyReplicas")
	wanted := int64(1)
	for _, part := range []string{"status", "spec"} {
		if count, given, _ := unstructured.NestedInt64(self, part, "replicas"); given {
			wanted = count
		}
	}
	switch {
	case !found || s.Kind.HasConditions || s.Kind.HasState:
		return verdict.Verdict{}
	case ready < wanted:
		return verdict.Progressing("%d of %d replicas are ready", ready, wanted)
	}
	return verdict.Ready
}
