// Package templatetest runs the tests of templates, with no cluster.
package templatetest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/bundle/suggest"
	"sheaf.dev/sheaf/internal/cli/manifest"
	"sheaf.dev/sheaf/internal/cli/validate"
	"sheaf.dev/sheaf/internal/template/crd"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// TemplateTest is the content of a file. No cluster serves the kind.
type TemplateTest struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec `json:"spec"`
}

// Spec names a template, and lists its cases. Each path is relative to the test's file.
type Spec struct {
	Template string `json:"template"`
	Cases    []Case `json:"cases"`
}

// Case is one instance, and what it must give.
type Case struct {
	Name string `json:"name"`
	// Metadata is the instance's. By default its name is test, and its namespace default.
	Metadata metav1.ObjectMeta `json:"metadata"`
	Inputs   map[string]any    `json:"inputs"`
	// Observed is what a cluster would add to the objects, by resource.
	Observed plan.Objects `json:"observed"`
	// Expect are CEL rules that must be true.
	Expect []string `json:"expect"`
	// Golden is a file that holds the objects.
	Golden string `json:"golden"`
	// ExpectError is a part of the error with which the instance must be refused.
	ExpectError string `json:"expectError"`
}

// Result is how a case has ended.
type Result struct {
	Test string `json:"test"`
	Case string `json:"case"`
	// Failures is empty if it has passed.
	Failures []string `json:"failures,omitempty"`
	// Updated is the golden file, if that was written.
	Updated string `json:"updated,omitempty"`
}

// IsTest reports whether a document is a TemplateTest.
func IsTest(doc manifest.Document) bool {
	return doc.GroupVersionKind() == v1.GroupVersion.WithKind(validate.TestKind)
}

// Runner runs tests.
type Runner struct {
	// Update writes the golden files that differ.
	Update bool
	Kinds  validate.Kinds
	// goldens are the files that earlier cases have named.
	goldens []string
}

// Run runs the cases of a test. The error says why none could run.
func (r *Runner) Run(ctx context.Context, doc manifest.Document) (results []Result, _ error) {
	var test TemplateTest
	data, _ := doc.MarshalJSON() // It was decoded from JSON.
	if err := cmp.Or(join(validate.CheckFields[TemplateTest](doc)), kubejson.Unmarshal(data, &test)); err != nil {
		return nil, err
	}
	if test.Spec.Template == "" || len(test.Spec.Cases) == 0 {
		return nil, fmt.Errorf("%s: a test needs spec.template, and at least one of spec.cases", doc.At("spec"))
	}
	t, err := r.readTemplate(ctx, doc.Beside(test.Spec.Template), test.Name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", doc.At("spec.template"), err)
	}
	for i, c := range test.Spec.Cases {
		run := &caseRun{Runner: r, Case: c, doc: doc, at: fmt.Sprintf("spec.cases[%d]", i), Result: Result{Test: test.Name, Case: cmp.Or(c.Name, fmt.Sprint("case ", i+1))}}
		run.run(ctx, t)
		results = append(results, run.Result)
	}
	return results, nil
}

func join(mistakes []validate.Error) (err error) {
	for _, mistake := range mistakes {
		err = errors.Join(err, mistake)
	}
	return err
}

// readTemplate returns the template in a file. If the file has several, it returns the one with the given name.
func (r *Runner) readTemplate(ctx context.Context, file, name string) (t validate.Template, _ error) {
	docs, errs := manifest.Read([]string{file}, strings.NewReader(""))
	docs = slices.DeleteFunc(docs, func(doc manifest.Document) bool { return !validate.IsTemplate(doc) })
	if len(docs) > 1 {
		docs = slices.DeleteFunc(docs, func(doc manifest.Document) bool { return doc.GetName() != name })
	}
	if len(errs) > 0 {
		return t, errors.Join(errs...)
	} else if len(docs) != 1 {
		return t, fmt.Errorf("%s must hold one BundleTemplate or, among several, one with the test's name", file)
	}
	t, mistakes := validate.ReadTemplate(ctx, docs[0], r.Kinds)
	refusals, _ := t.Review(ctx)
	if err := join(append(mistakes, refusals...)); err != nil {
		return t, fmt.Errorf("the template is not valid:\n%w", err)
	}
	return t, nil
}

// caseRun is one run of a case.
type caseRun struct {
	*Runner
	Case
	Result
	doc manifest.Document
	at  string
}

// fail adds a failure at a field of the case.
func (c *caseRun) fail(at, format string, args ...any) {
	c.Failures = append(c.Failures, c.doc.At(c.at+at)+": "+fmt.Sprintf(format, args...))
}

func (c *caseRun) run(ctx context.Context, t validate.Template) {
	if c.ExpectError != "" && (len(c.Expect) > 0 || c.Golden != "") {
		c.fail(".expectError", "a case that expects an error has no objects, so it cannot have expect or golden")
		return
	}
	b, simulated, problems := c.simulate(ctx, t)
	switch {
	case c.ExpectError != "" && len(problems) == 0:
		c.fail(".expectError", "there is no error, and %q is expected", c.ExpectError)
	case c.ExpectError != "" && !slices.ContainsFunc(problems, func(p string) bool { return strings.Contains(p, c.ExpectError) }):
		c.fail(".expectError", "the error lacks %q: %s", c.ExpectError, strings.Join(problems, "; "))
	case c.ExpectError != "":
	case len(problems) > 0:
		c.fail(".inputs", "%s", strings.Join(problems, "; "))
	default:
		c.checkObserved(b)
		c.checkExpectations(ctx, b, simulated)
		if c.Golden != "" {
			c.checkGolden(simulated.Manifests.InOrderOf(b))
		}
	}
}

// simulate returns what the instance gives, or why it is refused.
func (c *caseRun) simulate(ctx context.Context, t validate.Template) (_ *v1.Bundle, _ plan.Simulation, problems []string) {
	instance, metadata := c.doc, c.Metadata
	metadata.Name = cmp.Or(metadata.Name, "test")
	apiVersion, kind := crd.Kind(t.Spec.API).ToAPIVersionAndKind()
	fields := map[string]any{"apiVersion": apiVersion, "kind": kind, "metadata": metadata}
	if c.Inputs != nil {
		fields["spec"] = c.Inputs
	}
	data, _ := json.Marshal(fields) // It was decoded from JSON.
	instance.Object = nil
	_ = kubejson.Unmarshal(data, &instance.Object)

	b, mistakes := validate.Instance(ctx, instance, t.Spec.API, t.Compiled, metav1.NamespaceDefault, c.Kinds)
	for _, mistake := range mistakes {
		problems = append(problems, mistake.Message)
	}
	if problems != nil {
		return nil, plan.Simulation{}, problems
	}
	simulated, err := plan.Compile(b).Simulate(limit.Alone(ctx), c.Observed)
	if err != nil {
		problems = []string{err.Error()}
	}
	return b, simulated, problems
}

func (c *caseRun) checkObserved(b *v1.Bundle) {
	var names []string
	for _, r := range b.Spec.Resources {
		names = append(names, r.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Observed)) {
		if !slices.Contains(names, name) {
			c.fail(".observed."+name, "this instance has no resource %q%s", name, suggest.Near(name, slices.Values(names)))
		}
	}
}
