// Package cel compiles and runs CEL expressions: over one object, self, or over a template's typed variables.
package cel

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	celast "github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/utils/lru"
	"k8s.io/utils/ptr"

	"sheaf.dev/sheaf/internal/bundle/limit"
)

// ErrMissing means that the expression met a field or an index that is not there.
var ErrMissing = errors.New("missing field")

// base has the libraries and the cost limit that Kubernetes gives validation rules, and Sheaf's library.
var base = sync.OnceValue(func() *cel.Env {
	e, err := environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()).StoredExpressionsEnv().Extend(
		append(library, cel.ParserRecursionLimit(limit.Depth), cel.EnableIdentifierEscapeSyntax(), orderedFunction, cel.ASTValidators(mixedLiterals{}))...)
	utilruntime.Must(err) // The options are constant.
	return e
})

var env = sync.OnceValues(func() (*cel.Env, error) { return base().Extend(cel.Variable("self", cel.DynType)) })

var guardOption = sync.OnceValues(func() (cel.ProgramOption, error) { return guard(base()) })

// mostComputedKeys bounds the map literals with a computed key. Each can double the size of a type, and so the time to compile.
const mostComputedKeys = 8

// checked holds the outcome of compiling each source, by its digest, so that a rule is checked once however many
// Bundles and passes use it. runnable holds fewer, because a program that can run takes some 20 KB.
var checked, runnable = lru.New(1 << 15), lru.New(1 << 10)

type outcome struct {
	output *cel.Type
	err    error
}

// Program is a checked expression. It is safe for concurrent use.
type Program struct {
	source string
	output *cel.Type
}

// Compile checks an expression. The error is one line.
func Compile(source string) (*Program, error) {
	digest := sha256.Sum256([]byte(source))
	found, known := checked.Get(digest)
	if !known {
		_, output, err := compile(source)
		found = outcome{output, err}
		checked.Add(digest, found)
	}
	if err := found.(outcome).err; err != nil {
		return nil, err
	}
	return &Program{source, found.(outcome).output}, nil
}

// CompileRule is Compile for an expression that must give true or false.
func CompileRule(source string) (*Program, error) {
	p, err := Compile(source)
	if err == nil && !p.output.IsAssignableType(cel.BoolType) {
		return nil, fmt.Errorf("it gives %s, not true or false", p.output)
	}
	return p, err
}

func compile(source string) (cel.Program, *cel.Type, error) {
	e, err := env()
	if err != nil {
		return nil, nil, err
	}
	program, ast, err := build(e, source)
	if err != nil {
		return nil, nil, err
	}
	runnable.Add(source, program)
	return program, ast.OutputType(), nil
}

// build parses and checks a source.
func build(e *cel.Env, source string) (cel.Program, *cel.Ast, error) {
	ast, issues := e.Parse(source)
	if issues.Err() == nil {
		if computedKeys(ast) > mostComputedKeys {
			return nil, nil, limit.Errorf("it has more than %d maps with computed keys; split it", mostComputedKeys)
		}
		orderLoops(ast.NativeRep())
		ast, issues = e.Check(ast)
	}
	if issues.Err() != nil {
		return nil, nil, located(issues.Errors()[0])
	}
	guarded, err := guardOption()
	if err != nil {
		return nil, nil, err
	}
	program, err := e.Program(ast, guarded, cel.InterruptCheckFrequency(1))
	return program, ast, err
}

func computedKeys(parsed *cel.Ast) int {
	return len(celast.MatchDescendants(celast.NavigateAST(parsed.NativeRep()), func(e celast.NavigableExpr) bool {
		return e.Kind() == celast.MapKind && slices.ContainsFunc(e.AsMap().Entries(), func(entry celast.EntryExpr) bool {
			return entry.AsMapEntry().Key().Kind() != celast.LiteralKind
		})
	}))
}

// String returns the source, on one line.
func (p *Program) String() string { return strings.Join(strings.Fields(p.source), " ") }

// Holds runs a rule.
func (p *Program) Holds(ctx context.Context, self map[string]any) (holds bool, cost uint64, err error) {
	value, cost, err := p.eval(ctx, self)
	if err != nil {
		return false, cost, err
	}
	result, ok := value.(types.Bool)
	if !ok {
		return false, cost, fmt.Errorf("it gives %s, not true or false", value.Type().TypeName())
	}
	return bool(result), cost, nil
}

func (p *Program) eval(ctx context.Context, self map[string]any) (_ ref.Val, cost uint64, _ error) {
	program, known := runnable.Get(p.source)
	if !known {
		program, _, _ = compile(p.source) // It has compiled before.
	}
	return run(ctx, program.(cel.Program), map[string]any{"self": self})
}

// run evaluates a program. It adds the key workName to variables.
func run(ctx context.Context, program cel.Program, variables map[string]any) (_ ref.Val, cost uint64, _ error) {
	const workPerCost = maxWork / celconfig.PerCallLimit
	work := int64(maxWork)
	variables[workName] = &work
	value, details, err := program.ContextEval(ctx, variables)
	cost = uint64(maxWork-max(work, 0)) / workPerCost
	if details != nil {
		cost = max(cost, ptr.Deref(details.ActualCost(), 0))
	}
	switch {
	// An operator such as || may have dropped these errors.
	case work < 0:
		return nil, cost, errWork
	case ctx.Err() != nil:
		return nil, cost, ctx.Err()
	case err == nil:
		return value, cost, nil
	case errors.As(err, new(interpreter.EvalCancelledError)):
		return nil, celconfig.PerCallLimit, limit.Errorf("it stopped at the cost limit of %d; loop over less", celconfig.PerCallLimit)
	// cel-go has no exported type for these.
	case strings.HasPrefix(err.Error(), "no such key"), strings.HasPrefix(err.Error(), "index out of bounds"):
		return nil, cost, fmt.Errorf("%w (%w)", ErrMissing, err)
	}
	return nil, cost, err
}
