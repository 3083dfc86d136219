package cel

import (
	"cmp"
	"context"

	"github.com/google/cel-go/cel"
	celast "github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/utils/ptr"

	"sheaf.dev/sheaf/internal/bundle/limit"
)

// Scope is a set of typed variables, against which expressions are checked. A name may have dots.
type Scope struct{ env *cel.Env }

// Type is the type of a variable or an expression.
type Type = *cel.Type

// NewScope declares a variable for each schema.
func NewScope(schemas map[string]*apiextv1.JSONSchemaProps) (Scope, error) {
	base := environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()).StoredExpressionsEnv()
	options := []cel.EnvOption{cel.ParserRecursionLimit(limit.Depth), cel.EnableIdentifierEscapeSyntax(), orderedFunction, cel.ASTValidators(mixedLiterals{})}
	var declared []*apiservercel.DeclType
	for name, schema := range schemas {
		t := typeOf(schema).MaybeAssignTypeName("schema:" + name)
		declared, options = append(declared, t), append(options, cel.Variable(name, t.CelType()))
	}
	provider, err := apiservercel.NewDeclTypeProvider(declared...).EnvOptions(base.CELTypeProvider())
	if err != nil {
		return Scope{}, err
	}
	e, err := base.Extend(append(provider, options...)...)
	return Scope{e}, err
}

// typeOf differs from Kubernetes' own mapping: a string stays a string whatever its format, and a field with no schema can be read.
func typeOf(s *apiextv1.JSONSchemaProps) *apiservercel.DeclType {
	switch {
	case s == nil, ptr.Deref(s.XPreserveUnknownFields, false):
	case s.Type == "string":
		return apiservercel.StringType
	case s.Type == "integer":
		return apiservercel.IntType
	case s.Type == "number":
		return apiservercel.DoubleType
	case s.Type == "boolean":
		return apiservercel.BoolType
	case s.Type == "array" && s.Items != nil:
		return apiservercel.NewListType(typeOf(s.Items.Schema), -1)
	case s.Type == "object" && s.AdditionalProperties != nil:
		return apiservercel.NewMapType(apiservercel.StringType, typeOf(s.AdditionalProperties.Schema), -1)
	case s.Type == "object":
		fields := map[string]*apiservercel.DeclField{}
		for name, property := range s.Properties {
			fields[name] = apiservercel.NewDeclField(name, typeOf(&property), false, nil, nil)
		}
		return apiservercel.NewObjectType("object", fields)
	}
	return apiservercel.DynType
}

// With returns the scope with one more variable. A nil type stands for any.
func (s Scope) With(name string, t Type) (Scope, error) {
	e, err := s.env.Extend(cel.Variable(name, cmp.Or(t, cel.DynType)))
	return Scope{e}, err
}

// Expression is a checked expression of a Scope. It is safe for concurrent use.
type Expression struct {
	Source string
	Type   Type
	// Uses are the names of the variables that it reads.
	Uses    []string
	program cel.Program
	ast     *celast.AST
}

// Compile checks an expression. The error is one line.
func (s Scope) Compile(source string) (*Expression, error) {
	program, ast, err := build(s.env, source, orderLoops)
	if err != nil {
		return nil, err
	}
	uses := sets.New[string]()
	for _, found := range ast.NativeRep().ReferenceMap() {
		uses.Insert(found.Name)
	}
	return &Expression{source, ast.OutputType(), sets.List(uses.Delete("")), program, ast.NativeRep()}, nil
}

// valueType is the expression's type, apart from being optional.
func (e *Expression) valueType() Type {
	if e.Type.TypeName() == types.OptionalType.TypeName() {
		return e.Type.Parameters()[0]
	}
	return e.Type
}

// IsCondition reports whether the expression can give true or false.
func (e *Expression) IsCondition() bool { return e.valueType().IsAssignableType(cel.BoolType) }

// ItemType returns the type of a list's items or a map's keys, and whether the expression can give either.
func (e *Expression) ItemType() (Type, bool) {
	if t := e.valueType(); t.Kind() == types.ListKind || t.Kind() == types.MapKind {
		return t.Parameters()[0], true
	}
	return nil, e.valueType().Kind() == types.DynKind
}

// Value runs the expression, as Program.Value does. It adds an entry of its own to variables.
func (e *Expression) Value(ctx context.Context, variables map[string]any) (_ any, cost uint64, _ error) {
	value, cost, err := run(ctx, e.program, variables)
	if err != nil {
		return nil, cost, err
	}
	return export(value, cost)
}

// Bind runs the expression, and returns its result in the form that a variable holds.
func (e *Expression) Bind(ctx context.Context, variables map[string]any) (_ any, cost uint64, _ error) {
	return run(ctx, e.program, variables)
}

// Failed returns the value of a variable that fails each expression which reads it.
func Failed(err error) any { return types.WrapErr(err) }
