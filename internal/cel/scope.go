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
	"k8s.io/utils/ptr"
)

// Scope is a set of typed variables, against which expressions are checked. A name may have dots.
type Scope struct{ env *cel.Env }

// Type is the type of a variable or an expression.
type Type = *cel.Type

// schemaPrefix starts the name of the type of each object that a schema describes.
const schemaPrefix = "schema:"

// NewScope declares a variable for each schema.
func NewScope(schemas map[string]*apiextv1.JSONSchemaProps) (Scope, error) {
	var options []cel.EnvOption
	var declared []*apiservercel.DeclType
	for name, schema := range schemas {
		t := typeOf(schema).MaybeAssignTypeName(schemaPrefix + name)
		declared, options = append(declared, t), append(options, cel.Variable(name, t.CelType()))
	}
	provider, err := apiservercel.NewDeclTypeProvider(declared...).EnvOptions(base().CELTypeProvider())
	if err != nil {
		return Scope{}, err
	}
	e, err := base().Extend(append(provider, options...)...)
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

// StringType is the type of text.
var StringType = cel.StringType

// With returns the scope with more variables of one type. A nil type stands for any.
func (s Scope) With(t Type, names ...string) (Scope, error) {
	var options []cel.EnvOption
	for _, name := range names {
		options = append(options, cel.Variable(name, cmp.Or(t, cel.DynType)))
	}
	e, err := s.env.Extend(options...)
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
	program, ast, err := build(s.env, source)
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
	if e.IsOptional() {
		return e.Type.Parameters()[0]
	}
	return e.Type
}

// IsOptional reports whether the expression gives an optional value.
func (e *Expression) IsOptional() bool { return e.Type.TypeName() == types.OptionalType.TypeName() }

// Sample returns a JSON value of the expression's type, in which each string is text. It is nil if the type is not known.
func (e *Expression) Sample(text string) any { return sampleOf(e.valueType(), text) }

func sampleOf(t Type, text string) any {
	switch t.Kind() {
	case types.BoolKind:
		return true
	case types.IntKind, types.UintKind, types.DoubleKind:
		return int64(1)
	case types.StringKind, types.BytesKind, types.DurationKind, types.TimestampKind:
		return text
	case types.ListKind:
		return []any{sampleOf(t.Parameters()[0], text)}
	case types.MapKind, types.StructKind:
		return map[string]any{}
	default:
		return nil
	}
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
