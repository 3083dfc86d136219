package cel

import (
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	celast "github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// orderedName is a function that returns its argument, and makes a map walk its keys in order. No expression can name it.
const orderedName = "@ordered"

var orderedFunction = cel.Function(orderedName, cel.Overload("ordered", []*cel.Type{cel.TypeParamType("T")}, cel.TypeParamType("T"),
	cel.UnaryBinding(func(value ref.Val) ref.Val {
		if fields, isMap := value.(traits.Mapper); isMap {
			return orderedMap{fields}
		}
		return value
	})))

type orderedMap struct{ traits.Mapper }

func (m orderedMap) Iterator() traits.Iterator {
	var keys []ref.Val
	for all := m.Mapper.Iterator(); all.HasNext() == types.True; {
		keys = append(keys, all.Next())
	}
	slices.SortFunc(keys, func(a, b ref.Val) int {
		if key, ordered := a.(traits.Comparer); ordered && a.Type() == b.Type() {
			order, _ := key.Compare(b).(types.Int)
			return int(order)
		}
		return strings.Compare(a.Type().TypeName(), b.Type().TypeName())
	})
	return types.NewRefValList(types.DefaultTypeAdapter, keys).Iterator()
}

// orderLoops wraps the range of each loop in a call of orderedName, so that the same inputs always give the same
// result. It also wraps the whole expression, for mixedLiterals.
func orderLoops(ast *celast.AST) {
	factory, id := celast.NewExprFactory(), celast.MaxID(ast)
	wrap := func(e celast.Expr) {
		id++
		inner := factory.NewUnspecifiedExpr(id)
		inner.SetKindCase(e)
		if at, known := ast.SourceInfo().GetOffsetRange(e.ID()); known {
			ast.SourceInfo().SetOffsetRange(id, at)
		}
		e.SetKindCase(factory.NewCall(e.ID(), orderedName, inner))
	}
	celast.PostOrderVisit(ast.Expr(), celast.NewExprVisitor(func(e celast.Expr) {
		if e.Kind() == celast.ComprehensionKind {
			wrap(e.AsComprehension().IterRange())
		}
	}))
	wrap(ast.Expr())
}

// mixedLiterals allows a literal of mixed types, such as {"name": "http", "port": 80}, inside a call of orderedName. Kubernetes forbids those.
type mixedLiterals struct{}

func (mixedLiterals) Name() string { return "sheaf.mixedLiterals" }

func (mixedLiterals) Validate(*cel.Env, cel.ValidatorConfig, *celast.AST, *cel.Issues) {}

func (mixedLiterals) Configure(config cel.MutableValidatorConfig) error {
	exempt, _ := config.GetOrDefault(cel.HomogeneousAggregateLiteralExemptFunctions, []string{}).([]string)
	return config.Set(cel.HomogeneousAggregateLiteralExemptFunctions, append(slices.Clip(exempt), orderedName))
}
