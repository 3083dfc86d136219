// Package readiness judges whether an object is ready.
package readiness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/cel"
	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// The readiness annotations of atlassian/smith.
const (
	smithPath  = "smith.atlassian.com/CrReadyWhenFieldPath"
	smithValue = "smith.atlassian.com/CrReadyWhenFieldValue"
)

const shippedOrigin = "Sheaf's rule for "

// Subject is an object, with everything that affects its readiness.
type Subject struct {
	Object *unstructured.Unstructured
	Kind   kube.Kind
	// Rules are the resource's own.
	Rules Rules
	// BindsLate says that the StorageClass of a PersistentVolumeClaim waits for the first consumer.
	BindsLate bool
	// Meter, if set, counts the cost of the rules.
	Meter *limit.Meter
}

// Judgement is the verdict on an object.
type Judgement struct {
	verdict.Verdict
	// Undated says that the verdict rests on a status that has no observedGeneration, and so may be about an earlier spec.
	Undated bool
	// Outdated says that the status names an earlier generation. Some operators update observedGeneration only after
	// a success, so Own then holds the verdict of the resource's own rules on that status, if it has any.
	Outdated bool
	Own      verdict.Verdict
}

// Rules are CEL over self. Either may be empty.
type Rules struct {
	Ready  string `json:"ready"`
	Failed string `json:"failed"`
}

// test is a rule in any form.
type test struct {
	origin string
	// text is the rule for messages; source is the CEL, if there is any. meaning may give it in words.
	text, source, meaning string
	holds                 func(ctx context.Context, self map[string]any) (holds bool, cost uint64, err error)
}

// Judge applies the first rule that exists: the resource's, the CRD's, a shipped one, or the default.
func Judge(s Subject) Judgement {
	j := judgeStatus(s)
	// The operator of a suspended object stops updating its status, or reports a misleading one.
	if suspended, _, _ := unstructured.NestedBool(s.Object.Object, "spec", "suspend"); suspended && s.Kind.CRD != "" && j.State == v1.StateInProgress {
		j.Verdict = verdict.Blocked(v1.ReasonSuspended, "the %s is suspended; unset its spec.suspend to resume it (%s)", s.Kind.Kind, j.Message)
	}
	return j
}

func judgeStatus(s Subject) Judgement {
	ready, failed := tests(s)
	if ready == nil && failed == nil && s.Kind.CRD == "" {
		return Judgement{Verdict: byKind(s)}
	}

	self, generation, observed := current(s.Object), s.Object.GetGeneration(), shippedFor(s.Kind.GroupKind()).Generation
	if status, isMap := self["status"].(map[string]any); isMap && observed == unrelated {
		delete(status, "observedGeneration")
	}
	if !outdated(self["status"], generation) || ready != nil && ready.meaning != "" && !ready.readsStatus() {
		v := judge(s, self, ready, failed)
		readsStatus := ready == nil && !v.IsZero() || ready != nil && ready.readsStatus() || v.State == v1.StateError
		return Judgement{Verdict: cmp.Or(v, verdict.Ready), Undated: readsStatus && v.State != v1.StateInProgress && !dated(self["status"])}
	}

	// Flux's schemas default the generation to -1, which stays on an object that no controller reports on.
	if ready != nil && ready.meaning != "" && observedGeneration(self["status"]) < 0 && judge(s, self, ready, failed) == verdict.Ready {
		return Judgement{Verdict: verdict.Ready}
	}
	j := Judgement{Outdated: true, Verdict: verdict.Progressing("its controller has not yet reported on generation %d%s", generation, reportedProblem(self, ready, failed))}
	if s.Kind.CRD != "" && s.Rules != (Rules{}) {
		j.Own = judge(s, self, celTest("readyWhen", cmp.Or(s.Rules.Ready, "false")), celTest("failedWhen", s.Rules.Failed))
	} else if observed == lastSuccess {
		j.Own = judge(s, self, celTest("", "false"), failed)
	}
	if j.Own.State == v1.StateReady && !ready.readsStatus() {
		return Judgement{Verdict: j.Own}
	}
	return j
}

// judge applies the tests, either of which may be nil, to the result of current. It returns the zero verdict if no rule or convention applies.
func judge(s Subject, self map[string]any, ready, failed *test) verdict.Verdict {
	if failed != nil {
		switch holds, err := failed.run(s.Meter, self); {
		case err != nil:
			return verdict.Error(limit.Reason(err), "%v", err)
		case holds:
			return verdict.Error(v1.ReasonFailed, "%s%s", cmp.Or(failed.meaning, failed.origin+" is true: "+failed.text), reportedProblem(self, failed))
		}
	}
	switch {
	case ready == nil && s.Kind.CRD != "":
		return byConventions(s, self)
	case ready == nil:
		return byKind(s)
	}
	switch holds, err := ready.run(s.Meter, self); {
	case err != nil:
		return verdict.Error(limit.Reason(err), "%v", err)
	case !holds:
		return verdict.Progressing("waiting until %s%s", cmp.Or(ready.meaning, ready.text), reportedProblem(self, ready, failed))
	}
	return verdict.Ready
}

func (t *test) readsStatus() bool { return strings.Contains(t.text, "status") }

// tests looks for rules on the resource, on the CRD and among the shipped ones. It stops at the first
// of these that has a ready rule, so that a failure rule of a later one cannot overrule it.
func tests(s Subject) (ready, failed *test) {
	ready, failed = celTest("readyWhen", s.Rules.Ready), celTest("failedWhen", s.Rules.Failed)
	if ready != nil || s.Kind.CRD == "" {
		return ready, failed
	}

	annotations, on := s.Kind.Annotations, " on CustomResourceDefinition "+s.Kind.CRD
	ready = celTest(v1.AnnotationReadyWhen+on, annotations[v1.AnnotationReadyWhen])
	failed = cmp.Or(failed, celTest(v1.AnnotationFailedWhen+on, annotations[v1.AnnotationFailedWhen]))
	if ready == nil && annotations[smithPath] != "" {
		ready = smithTest(smithPath+on, annotations[smithPath], annotations[smithValue])
	}
	if ready != nil {
		return ready, failed
	}

	rules, origin := shippedFor(s.Kind.GroupKind()), shippedOrigin+s.Kind.Kind
	ready = celTest(origin, rules.Ready)
	if ready != nil {
		ready.meaning = rules.Until
	}
	if failed == nil && rules.Failed != "" {
		failed = celTest(origin, rules.Failed)
		failed.meaning = "its operator reports a failure"
	}
	return ready, failed
}

// run treats a missing field as "not yet".
func (t *test) run(meter *limit.Meter, self map[string]any) (bool, error) {
	holds, err := meter.Run("rule "+cmp.Or(t.source, t.text), self, func(ctx context.Context) (any, uint64, error) { return t.holds(ctx, self) })
	if err != nil && !errors.Is(err, cel.ErrMissing) && !errors.Is(err, reference.ErrNoValue) {
		return false, fmt.Errorf("fix the rule in %s: %w", t.origin, err)
	}
	return holds == true, nil
}

func celTest(origin, source string) *test {
	if source == "" {
		return nil
	}
	program, err := cel.CompileRule(source)
	if err != nil {
		return &test{origin: origin, holds: func(context.Context, map[string]any) (bool, uint64, error) { return false, 0, err }}
	}
	return &test{origin, program.String(), source, "", program.Holds}
}

func smithTest(origin, path, want string) *test {
	return &test{origin, fmt.Sprintf("%s is %q", path, want), "", "", func(ctx context.Context, self map[string]any) (bool, uint64, error) {
		if want == "" {
			return false, 0, errors.New("it needs " + smithValue + " beside it")
		}
		p, err := reference.ParsePath(path)
		if err != nil {
			return false, 0, err
		}
		value, cost, err := p.Search(ctx, self)
		text, _ := reference.Text(value)
		return text == want, cost, err
	}}
}

// Description says how the objects of a custom kind are judged, unless their resource has a rule.
type Description struct {
	// ReadyWhen is the rule, or its meaning in words.
	ReadyWhen  string `json:"readyWhen"`
	FailedWhen string `json:"failedWhen,omitempty"`
	// Rule says where they come from: "annotation", "included", "default", or "none" if Sheaf has nothing to go by.
	Rule string `json:"rule"`
}

// Describe returns the rules that apply to a custom kind.
func Describe(kind kube.Kind) Description {
	d := Description{ReadyWhen: "it exists, because its schema shows no status that Sheaf knows", Rule: "none"}
	if kind.HasConditions {
		d = Description{ReadyWhen: "its conditions say so, as Ready=True does", Rule: "default"}
	} else if kind.HasState {
		d = Description{ReadyWhen: "its phase, state or ready flag says so", Rule: "default"}
	}
	ready, failed := tests(Subject{Kind: kind})
	if ready != nil {
		d.ReadyWhen = cmp.Or(ready.meaning, ready.text, "never: the rule in "+ready.origin+" is broken")
	}
	if failed != nil {
		d.FailedWhen = failed.text
	}
	switch first := cmp.Or(ready, failed); {
	case first == nil:
	case strings.HasPrefix(first.origin, shippedOrigin):
		d.Rule = "included"
	default:
		d.Rule = "annotation"
	}
	return d
}
