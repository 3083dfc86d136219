package cel

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/common"
	celast "github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/parser"

	"sheaf.dev/sheaf/internal/bundle/limit"
)

// plainParser has no macros, so that has(…) and map(…) stay calls, and can be written out again.
var plainParser = sync.OnceValue(func() *parser.Parser {
	p, _ := parser.NewParser(parser.EnableOptionalSyntax(true), parser.EnableIdentEscapeSyntax(true), parser.MaxRecursionDepth(limit.Depth)) // The options are valid.
	return p
})

// binders are the macros whose first arguments name variables, and how many do so at most.
var binders = map[string]int{
	"all": 2, "exists": 2, "existsOne": 2, "exists_one": 2, "transformList": 2, "transformMap": 2, "transformMapEntry": 2,
	"map": 1, "filter": 1, "sortBy": 1, "optMap": 1, "optFlatMap": 1, "bind": 1,
}

// Term is a part of an expression.
type Term struct {
	expr celast.Expr
	// bound are the variables of the macros around it.
	bound []string
	// Tested says that the term is the argument of has, and so must stay a field of something.
	Tested bool
}

// Rewrite calls replace for each term of an expression, the outer ones first, and returns the expression with the
// replacements in it. Each replacement must be valid before a field selection, as x is in x.y. The error is one line.
func Rewrite(source string, replace func(Term) (text string, replaced bool)) (string, error) {
	ast, errs := plainParser().Parse(common.NewTextSource(source))
	if all := errs.GetErrors(); len(all) > 0 {
		return "", located(all[0])
	}
	root := Term{expr: ast.Expr()}
	root.walk(func(t Term) bool {
		text, replaced := replace(t)
		if replaced {
			t.expr.SetKindCase(celast.NewExprFactory().NewIdent(t.expr.ID(), text))
		}
		return !replaced
	})
	return root.String(), nil
}

func located(err *common.Error) error {
	return fmt.Errorf("at %d:%d: %s", err.Location.Line(), err.Location.Column()+1, err.Message)
}

// String returns the term as source, on one line.
func (t Term) String() string {
	text, _ := parser.Unparse(t.expr, celast.NewSourceInfo(nil), parser.WrapOnColumn(math.MaxInt32)) // It fails only on what macros make.
	return text
}

// walk visits the term and, if visit says so, those in it.
func (t Term) walk(visit func(Term) bool) {
	if !visit(t) {
		return
	}
	inner := func(e celast.Expr) { Term{expr: e, bound: t.bound}.walk(visit) }
	switch e := t.expr; e.Kind() {
	case celast.SelectKind:
		inner(e.AsSelect().Operand())
	case celast.ListKind:
		for _, item := range e.AsList().Elements() {
			inner(item)
		}
	case celast.MapKind:
		for _, entry := range e.AsMap().Entries() {
			inner(entry.AsMapEntry().Key())
			inner(entry.AsMapEntry().Value())
		}
	case celast.CallKind:
		t.walkCall(e.AsCall(), visit)
	default:
	}
}

func (t Term) walkCall(c celast.CallExpr, visit func(Term) bool) {
	args, bound := c.Args(), t.bound
	if c.IsMemberFunction() {
		Term{expr: c.Target(), bound: bound}.walk(visit)
		for n := binders[c.FunctionName()]; n > 0 && len(args) > 1 && args[0].Kind() == celast.IdentKind; n-- {
			bound, args = append(slices.Clip(bound), args[0].AsIdent()), args[1:]
		}
	}
	for i, arg := range args {
		term := Term{arg, bound, c.FunctionName() == operators.Has}
		if c.FunctionName() == "bind" && i == 0 {
			term.bound = t.bound // The value of cel.bind cannot read its own name.
		}
		term.walk(visit)
	}
}

// Names returns the names that the term reads from outside the expression. local says that it also reads a variable of a macro around it.
func (t Term) Names() (names []string, local bool) {
	Term{expr: t.expr}.walk(func(inner Term) bool {
		switch name := inner.expr.AsIdent(); {
		case name == "", slices.Contains(inner.bound, name):
		case slices.Contains(t.bound, name):
			local = true
		default:
			names = append(names, name)
		}
		return true
	})
	return names, local
}

// Path returns the variable and the keys of a term such as a.b["c"]. It returns nil for any other term, and for
// a variable of a macro. A key that is read with optional syntax, as in a.?b, gets the prefix "?".
func (t Term) Path() []string {
	var operand, key celast.Expr
	switch e, c := t.expr, t.expr.AsCall(); {
	case e.Kind() == celast.IdentKind && !slices.Contains(t.bound, e.AsIdent()):
		return []string{e.AsIdent()}
	case e.Kind() == celast.SelectKind:
		operand, key = e.AsSelect().Operand(), celast.NewExprFactory().NewLiteral(0, types.String(e.AsSelect().FieldName()))
	case slices.Contains([]string{operators.Index, operators.OptIndex, operators.OptSelect}, c.FunctionName()):
		operand, key = c.Args()[0], c.Args()[1]
	default:
		return nil
	}
	name, isText := key.AsLiteral().(types.String)
	path := Term{expr: operand, bound: t.bound}.Path()
	if path == nil || !isText {
		return nil
	}
	if strings.Contains(t.expr.AsCall().FunctionName(), "?") {
		name = "?" + name
	}
	return append(path, string(name))
}

// Calls reports whether the term is a call of a function that has no target.
func (t Term) Calls(function string) bool {
	return t.expr.AsCall().FunctionName() == function && !t.expr.AsCall().IsMemberFunction()
}
