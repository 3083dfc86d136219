// Package cel compiles and runs CEL expressions over one object, self.
package cel

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/utils/lru"
)

// ErrMissing means that the expression met a field or an index that is not there.
var ErrMissing = errors.New("missing field")

// env has the libraries and the cost limit that Kubernetes gives validation rules.
var env = sync.OnceValues(func() (*cel.Env, error) {
	base := environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion())
	return base.StoredExpressionsEnv().Extend(cel.Variable("self", cel.DynType))
})

// compiled holds results by source, so that a rule is compiled once however
// many Bundles and passes use it.
var compiled = lru.New(4096)

type compilation struct {
	program *Program
	err     error
}

// Program is a compiled expression. It is safe for concurrent use.
type Program struct {
	source  string
	output  *cel.Type
	program cel.Program
}

// Compile checks an expression. The error is one line.
func Compile(source string) (*Program, error) {
	if hit, ok := compiled.Get(source); ok {
		c := hit.(compilation)
		return c.program, c.err
	}
	p, err := compile(source)
	compiled.Add(source, compilation{p, err})
	return p, err
}

// CompileRule is Compile for an expression that must give true or false.
func CompileRule(source string) (*Program, error) {
	p, err := Compile(source)
	if err == nil && !p.output.IsAssignableType(cel.BoolType) {
		return nil, fmt.Errorf("it gives %s, not true or false", p.output)
	}
	return p, err
}

func compile(source string) (*Program, error) {
	e, err := env()
	if err != nil {
		return nil, err
	}
	ast, issues := e.Compile(source)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("at %d:%d: %s", first.Location.Line(), first.Location.Column()+1, first.Message)
	}
	program, err := e.Program(ast)
	if err != nil {
		return nil, err
	}
	return &Program{source, ast.OutputType(), program}, nil
}

// String returns the source, on one line.
func (p *Program) String() string { return strings.Join(strings.Fields(p.source), " ") }

// Holds runs a rule.
func (p *Program) Holds(self map[string]any) (bool, error) {
	value, err := p.eval(self)
	if err != nil {
		return false, err
	}
	holds, ok := value.(types.Bool)
	if !ok {
		return false, fmt.Errorf("it gives %s, not true or false", value.Type().TypeName())
	}
	return bool(holds), nil
}

func (p *Program) eval(self map[string]any) (ref.Val, error) {
	value, _, err := p.program.Eval(map[string]any{"self": self})
	var cancelled interpreter.EvalCancelledError
	switch {
	case err == nil:
		return value, nil
	case errors.As(err, &cancelled):
		return nil, fmt.Errorf("it stopped at the cost limit of %d; loop over less", celconfig.PerCallLimit)
	// cel-go has no exported type for these.
	case strings.HasPrefix(err.Error(), "no such key"), strings.HasPrefix(err.Error(), "index out of bounds"):
		return nil, fmt.Errorf("%w (%w)", ErrMissing, err)
	}
	return nil, err
}
