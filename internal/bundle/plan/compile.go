// Package plan decides what a Bundle needs done. It is pure: a Bundle, observed
// objects and the time go in, and actions and states come out.
package plan

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sheaf.dev/sheaf/internal/bundle/data"
	"sheaf.dev/sheaf/internal/bundle/graph"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/redact"
	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/bundle/suggest"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var specPath = field.NewPath("spec")

// Plan is a Bundle, parsed and checked. One pass at a time may use it.
type Plan struct {
	Bundle *v1.Bundle
	// Resources are in the order of the spec, which numbers the nodes of Graph.
	Resources []*Resource
	Graph     graph.Graph
	// Errors are all the errors in the spec. If there is any, nothing may be written.
	Errors []SpecError

	byName map[string]*Resource
	// outputs and fields are the references of spec.outputs and spec.statusFields.
	outputs, fields []*reference.Reference
	rendering       rendering
	// salt and succeededRuns are those of the status.
	salt          string
	succeededRuns []string
	// releasedAt is that of the status, or zero. timeout is that of the spec.
	releasedAt time.Time
	timeout    time.Duration
	// compilesCEL is false if the Bundle exceeds the limits on expressions. None is compiled then.
	compilesCEL bool
}

// Resource is one resource of a Plan.
type Resource struct {
	*v1.Resource
	Index int
	// Kind, Namespace and ObjectName identify the object. They are empty if the
	// spec does not. Namespace is empty also where it is the Bundle's.
	Kind       schema.GroupVersionKind
	Namespace  string
	ObjectName string

	plan     *Plan
	template map[string]any
	values   []*reference.Reference
	// placeholders counts the uses of each reference in the template.
	placeholders map[string]int
	// needs counts the resource's first edges in Graph, which are its dependencies. The rest lead to configs.
	needs   int
	configs []*Resource
	ignored [][]string
	timeout time.Duration
	class   data.Class
	// markedToKeep says that the object has, or once had, another tool's label or annotation against pruning (see
	// installer.Keeps). staysRetained says that it was retained when a rollback began.
	markedToKeep, staysRetained bool
}

// SpecError is a mistake in the spec.
type SpecError struct {
	// Resource is the name of the resource that has the error, or empty for the Bundle itself.
	Resource string
	Field    *field.Path
	verdict.Verdict
}

// Compile parses a Bundle and finds every error that can be seen without a cluster.
func Compile(b *v1.Bundle) *Plan {
	p := &Plan{Bundle: b, byName: map[string]*Resource{}}
	p.rendering.uses, p.rendering.sizes = map[valueID]int{}, map[valueID]int{}
	p.compilesCEL = p.checkExpressions()
	if n := len(b.Spec.Resources); n > v1.MaxResources {
		p.invalid(specPath.Child("resources"), "spec.resources holds %d resources, and the limit is %d; split the Bundle", n, v1.MaxResources)
		return p
	}
	p.checkLabels(b.Spec.CommonLabels, specPath.Child("commonLabels"))
	p.checkLabels(b.Spec.PodLabels, specPath.Child("podLabels"))
	if p.timeout, _ = time.ParseDuration(b.Spec.Timeout); b.Spec.Timeout != "" && p.timeout <= 0 {
		p.invalid(specPath.Child("timeout"), "spec.timeout %q is not a positive duration, such as 90s or 20m", b.Spec.Timeout)
	}
	if err := checkPDB(b.Spec.DisruptionBudget); err != nil {
		p.invalid(specPath.Child("disruptionBudget"), "spec.disruptionBudget: %v", err)
	}

	for i := range b.Spec.Resources {
		r := &Resource{Resource: &b.Spec.Resources[i], Index: i, plan: p}
		if p.byName[r.Name] != nil {
			r.invalid(r.field("name"), "another resource has this name")
		}
		p.Resources, p.byName[r.Name] = append(p.Resources, r), r
		r.parseObject()
		r.mergeDuplicates()
		r.classify(inventory.Identity{}, v1.ResourceStatus{})
		r.parsePolicies()
		r.checkPDBSettings()
		r.checkGenerate()
	}
	p.Graph = make(graph.Graph, len(p.Resources))
	for _, r := range p.Resources {
		r.link()
	}
	p.checkCycle()
	p.outputs = p.linkOutputs(b.Spec.Outputs, specPath.Child("outputs"), "output")
	p.linkStatusFields()
	p.linkConfigs()
	p.countLiterals()
	return p
}

func (p *Plan) checkLabels(labels map[string]string, at *field.Path) {
	errs := metavalidation.ValidateLabels(labels, at)
	slices.SortFunc(errs, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) })
	for _, err := range errs {
		p.invalid(at, "%v", err)
	}
}

// link turns the resource's references into edges and compiled values.
func (r *Resource) link() {
	p := r.plan
	declared := map[string]*reference.Reference{}
	for i, spec := range r.References {
		at := r.field("references").Index(i)
		for _, name := range reference.Sources(spec) {
			switch source := p.byName[name]; {
			case source == nil:
				r.invalid(at.Child("resource"), "it refers to resource %q, which the Bundle does not have%s", name, p.near(name, maps.Keys(p.byName)))
			case !slices.Contains(p.Graph[r.Index], source.Index):
				p.Graph[r.Index] = append(p.Graph[r.Index], source.Index)
			}
		}
		if spec.Name == "" {
			if spec.Path != "" || spec.Expression != "" {
				r.invalid(at, "its reference to %q takes a value, so it needs a name", spec.Resource)
			}
			continue
		}
		if _, twice := declared[spec.Name]; twice {
			r.invalid(at.Child("name"), "it has two references named %q", spec.Name)
		}
		if spec.Expression != "" && !p.compilesCEL {
			declared[spec.Name] = nil
			continue
		}
		value, err := reference.Compile(spec, p.anySource(spec, (*Resource).isSecret))
		declared[spec.Name] = value
		if err != nil {
			p.refuse(r.Name, at, fmt.Errorf("reference %q: %w", spec.Name, err))
			continue
		}
		r.checkNesting(at.Child("default"), reference.Literal(spec.Default))
		r.values = append(r.values, value)
	}
	for i, name := range r.Replaces {
		if name != r.Name && p.byName[name] != nil {
			r.invalid(r.field("replaces").Index(i), "it replaces resource %q, which is still declared; remove that resource", name)
		}
	}
	r.needs = len(p.Graph[r.Index])
	r.checkUses(declared)
	for _, ref := range r.values {
		p.rendering.uses[idOf(ref)] += max(r.placeholders[ref.Name], 1)
	}
}

// anySource reports whether one of the resources that a reference reads passes a test.
func (p *Plan) anySource(spec v1.Reference, test func(*Resource) bool) bool {
	return slices.ContainsFunc(reference.Sources(spec), func(name string) bool { return p.byName[name] != nil && test(p.byName[name]) })
}

// self returns what a reference reads in a pass, and adds the secret values in that to secrets.
func (p *Plan) self(ref *reference.Reference, outcomes []Outcome, secrets *redact.Secrets) map[string]any {
	return ref.Self(func(name string) map[string]any {
		source := outcomes[p.byName[name].Index]
		secrets.Merge(source.Secrets)
		if source.Live == nil {
			return map[string]any{}
		}
		return source.Live.Object
	})
}

// checkUses compares the object's placeholders with its references. A broken reference is nil.
func (r *Resource) checkUses(declared map[string]*reference.Reference) {
	r.placeholders = map[string]int{}
	for _, use := range reference.Uses(r.template) {
		value, known := declared[use.Name]
		if known {
			r.placeholders[use.Name]++
		}
		// A script in a ConfigMap is left as it is.
		if known && (value == nil || !value.Secret) || !known && !use.Whole && len(declared) == 0 || len(r.plan.Errors) >= MostErrors {
			continue
		}
		at := r.field("spec", "object", use.Field.String())
		switch {
		case use.Name == "":
			r.invalid(at, "%s holds a !{ that starts no reference; write !!{ for a literal one", use.Field)
		case !known:
			r.invalid(at, "%s uses !{%s}, but the resource has no reference of that name%s", use.Field, use.Name,
				cmp.Or(r.plan.near(use.Name, maps.Keys(declared)), "; declare it, or write !!{ for a literal !{"))
		case !value.AllowSecret && !r.keepsSecret(use.Field):
			r.plan.addError(SpecError{r.Name, at, verdict.Error(v1.ReasonSecretExposure,
				"%s would expose reference %q, which comes from a Secret; refer to the Secret by name instead, or set allowSecret: true", use.Field, use.Name)})
		}
	}
}

// near suggests a similar name. It does so only for the first errors, because each search compares all the known names.
func (p *Plan) near(name string, known iter.Seq[string]) string {
	const mostSuggestions = 50
	if len(p.Errors) >= mostSuggestions || len(name) > validation.DNS1123SubdomainMaxLength {
		return ""
	}
	return suggest.Near(name, known)
}

// keepsSecret reports whether a value stays secret in a field. That holds for every field of a Secret except its
// labels, which any resource may read.
func (r *Resource) keepsSecret(at *field.Path) bool {
	return r.isSecret() && !strings.HasPrefix(at.String(), "metadata.labels")
}

func (p *Plan) checkCycle() {
	cycle := p.Graph.Cycle()
	if cycle == nil {
		return
	}
	var names []string
	for _, n := range append(cycle, cycle[0]) {
		names = append(names, p.Resources[n].Name)
	}
	first := p.Resources[cycle[0]]
	first.invalid(first.field("references"), "dependency cycle: %s; remove one of these references", strings.Join(names, " -> "))
}

// isSecret reports whether the resource's object is a Secret.
func (r *Resource) isSecret() bool {
	return r.Kind.Group == "" && r.Kind.Kind == "Secret"
}

// Record returns a new inventory entry for the resource.
func (r *Resource) Record() v1.ResourceStatus {
	record := r.retention()
	record.Name, record.Namespace, record.ObjectName, record.RollbackPolicy = r.Name, r.Namespace, r.ObjectName, r.RollbackPolicy
	record.APIVersion, record.Kind = r.Kind.ToAPIVersionAndKind()
	for _, need := range r.plan.Graph[r.Index][:r.needs] {
		record.DependsOn = append(record.DependsOn, r.plan.Resources[need].Name)
	}
	record.State = v1.StateInProgress
	return record
}

func (r *Resource) field(name string, more ...string) *field.Path {
	return specPath.Child("resources").Index(r.Index).Child(name, more...)
}

func (r *Resource) invalid(at *field.Path, format string, args ...any) {
	r.plan.addError(SpecError{r.Name, at, verdict.Error(v1.ReasonInvalid, format, args...)})
}

func (p *Plan) invalid(at *field.Path, format string, args ...any) {
	p.addError(SpecError{"", at, verdict.Error(v1.ReasonInvalid, format, args...)})
}

// refuse adds an error whose reason is LimitExceeded if err is about a limit, and Invalid otherwise.
func (p *Plan) refuse(resource string, at *field.Path, err error) {
	p.addError(SpecError{resource, at, verdict.Error(limit.Reason(err), "%v", err)})
}

// mostNames is how many resources or objects one message names.
const mostNames = 5

// MostErrors is how many errors a Plan keeps.
const MostErrors = 1000

func (p *Plan) addError(err SpecError) {
	if len(p.Errors) < MostErrors {
		err.Message = err.Brief()
		p.Errors = append(p.Errors, err)
	}
}

// String names the resource and the cause.
func (e SpecError) String() string {
	if e.Resource == "" {
		return e.Message
	}
	return fmt.Sprintf("resource %q: %s", e.Resource, e.Message)
}
