// Package readiness judges whether an object is ready.
package readiness

import (
	"cmp"
	"context"
	"errors"
	"fmt"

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
	// Undated marks a Ready=True that has no observedGeneration, so it may be about an earlier spec.
	Undated bool
}

// Rules are CEL over self. Either may be empty.
type Rules struct {
	Ready  string `json:"ready"`
	Failed string `json:"failed"`
}

// test is a rule in any form.
type test struct {
	origin string
	// text is for messages; source is the CEL, if there is any.
	text, source string
	holds        func(ctx context.Context, self map[string]any) (holds bool, cost uint64, err error)
}

// Judge applies the first rule that exists: the resource's, the CRD's, a shipped one, or the default.
func Judge(s Subject) Judgement {
	ready, failed := tests(s)
	hasConditions := s.Kind.CRD != "" && s.Kind.HasConditions
	if ready == nil && failed == nil && !hasConditions {
		return Judgement{Verdict: byKind(s)}
	}
	if generation := s.Object.GetGeneration(); outdated(s.Object.Object["status"], generation) {
		return Judgement{Verdict: verdict.Progressing("its controller has not yet reported on generation %d", generation)}
	}

	self := current(s.Object)
	if failed != nil {
		switch holds, err := failed.run(s.Meter, self); {
		case err != nil:
			return Judgement{Verdict: verdict.Error(limit.Reason(err), "%v", err)}
		case holds:
			return Judgement{Verdict: verdict.Error(v1.ReasonFailed, "%s is true: %s%s", failed.origin, failed.text, reportedProblem(self, failed.source))}
		}
	}
	switch {
	case ready == nil && hasConditions:
		return byConditions(s, self)
	case ready == nil:
		return Judgement{Verdict: byKind(s)}
	}
	switch holds, err := ready.run(s.Meter, self); {
	case err != nil:
		return Judgement{Verdict: verdict.Error(limit.Reason(err), "%v", err)}
	case !holds:
		return Judgement{Verdict: verdict.Progressing("waiting until %s%s", ready.text, reportedProblem(self, ready.source))}
	}
	return Judgement{Verdict: verdict.Ready}
}

// tests stops at the first level that says when the object is ready, so that a
// later level's idea of failure cannot overrule it.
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

	rules, origin := shippedFor(s.Kind.GroupKind()), "Sheaf's rule for "+s.Kind.Kind
	ready = celTest(origin, rules.Ready)
	if rules.Until != "" {
		ready.text = rules.Until
	}
	return ready, cmp.Or(failed, celTest(origin, rules.Failed))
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
	return &test{origin, program.String(), source, program.Holds}
}

func smithTest(origin, path, want string) *test {
	return &test{origin, fmt.Sprintf("%s is %q", path, want), "", func(ctx context.Context, self map[string]any) (bool, uint64, error) {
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

// Describe says when an object of a custom kind is ready, unless its resource has a rule.
func Describe(kind kube.Kind) string {
	switch ready, _ := tests(Subject{Kind: kind}); {
	case ready != nil:
		return cmp.Or(ready.text, "never: the rule in "+ready.origin+" is broken")
	case kind.HasConditions:
		return "Ready=True"
	}
	return "it exists"
}
