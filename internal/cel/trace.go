package cel

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	celast "github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
)

// Trace describes what the expression can give, from what its variables can hold. It follows both branches of each
// condition, and assumes that a function which it does not know can return any part of its arguments.
func (e *Expression) Trace(variables map[string]*Flow) *Flow {
	if e == nil {
		return nil
	}
	return tracer{ast: e.ast, variables: variables}.trace(e.ast.Expr())
}

type tracer struct {
	ast *celast.AST
	// locals are the variables of the loops inside the expression.
	variables, locals map[string]*Flow
}

func (t tracer) with(name string, f *Flow) tracer {
	locals := map[string]*Flow{}
	maps.Copy(locals, t.locals)
	locals[name], t.locals = f, locals
	return t
}

func (t tracer) trace(e celast.Expr) *Flow {
	switch t.ast.GetType(e.ID()).Kind() {
	case types.BoolKind, types.IntKind, types.UintKind, types.DoubleKind, types.DurationKind, types.TimestampKind:
		return Fixed()
	case types.NullTypeKind:
		return nil
	default:
	}
	switch e.Kind() {
	case celast.LiteralKind:
		if text, isText := e.AsLiteral().(types.String); isText {
			return Text(string(text))
		}
		return Fixed()
	case celast.IdentKind:
		if local, isLocal := t.locals[e.AsIdent()]; isLocal {
			return local
		}
		return t.variables[strings.TrimPrefix(e.AsIdent(), ".")]
	case celast.SelectKind:
		return t.trace(e.AsSelect().Operand()).Field(e.AsSelect().FieldName())
	case celast.ListKind:
		return t.list(e.AsList()).Bounded()
	case celast.MapKind:
		var entries []Entry
		for _, entry := range e.AsMap().Entries() {
			entries = append(entries, Entry{t.trace(entry.AsMapEntry().Key()), t.trace(entry.AsMapEntry().Value())})
		}
		return MapOf(entries...).Bounded()
	case celast.ComprehensionKind:
		return t.loop(e.AsComprehension())
	case celast.CallKind:
		return t.call(e.AsCall())
	default:
		return Fixed()
	}
}

func (t tracer) list(l celast.ListExpr) *Flow {
	items := t.traceAll(l.Elements())
	for _, i := range l.OptionalIndices() {
		items[i] = Either(items[i], Text(""))
	}
	return ListOf(items...)
}

func (t tracer) traceAll(all []celast.Expr) (flows []*Flow) {
	for _, e := range all {
		flows = append(flows, t.trace(e))
	}
	return flows
}

// loop follows the step once. That is enough, because the step of a macro only adds to its result.
func (t tracer) loop(l celast.ComprehensionExpr) *Flow {
	over, start := t.trace(l.IterRange()), t.trace(l.AccuInit())
	inside := t.with(l.AccuVar(), start).with(l.IterVar(), over.Iterated())
	if l.HasIterVar2() {
		inside = inside.with(l.IterVar(), over.allKeys()).with(l.IterVar2(), over.Index(nil))
	}
	return t.with(l.AccuVar(), Either(start, inside.trace(l.LoopStep())).Bounded()).trace(l.Result())
}

var formatVerb = regexp.MustCompile(`%(\.\d+)?[a-zA-Z]`)

func (t tracer) call(c celast.CallExpr) *Flow {
	written := c.Args()
	if c.IsMemberFunction() {
		written = slices.Concat([]celast.Expr{c.Target()}, written)
	}
	args := t.traceAll(written)
	if len(args) == 0 {
		return nil
	}
	first, last := args[0], args[len(args)-1]
	switch c.FunctionName() {
	case orderedName, "dyn", "string", "bytes", "optional.of", "optional.ofNonZeroValue", "value":
		return first
	case operators.Index, operators.OptIndex, operators.OptSelect:
		return first.Index(last)
	case operators.Conditional:
		return Either(args[1:]...).Bounded()
	case "hash.sha256", "hash.md5", "hash.fnv64a":
		return Fixed()
	case "or", "orValue", "merge", "deepMerge":
		return Either(args...).Bounded()
	case operators.Add:
		sum := Joined(args...)
		sum.items = slices.Concat(first.Items(), last.Items())
		return sum.measure().Bounded()
	case "lowerAscii", "upperAscii", "trim":
		return Joined(first)
	case "replace":
		return Either(Joined(first), FreeText(args[2].Whole()))
	case "substring":
		if start := written[1]; start.Kind() == celast.LiteralKind && start.AsLiteral() == types.IntZero {
			return Joined(first)
		}
	case "join":
		return Joined(first, Either(Text(""), Either(args[1:]...)))
	case "format":
		if formats, exact := first.Texts(); exact {
			first = Text()
			for _, format := range formats {
				first = Either(first, Text(formatVerb.ReplaceAllString(format, "")))
			}
		}
		return Joined(first, last)
	case "first", "last", "min", "max":
		return Either(first.Items()...)
	case "sort", "@sortByAssociatedKeys", "distinct", "slice", "optional.unwrap", "unwrapOpt":
		return anyListOf(first.Items()...)
	case "reverse":
		return Either(Joined(first), first)
	case "flatten":
		return anyListOf(first.nestedItems()...).Bounded()
	case "cel.@mapInsert":
		if len(args) == 3 {
			last = MapOf(Entry{args[1], last})
		}
		return Either(first, last).Bounded()
	}
	return anything(Joined(args...).part)
}

// nestedItems describes the items of a list, and those of the lists in it.
func (f *Flow) nestedItems() []*Flow {
	all := slices.Clone(f.Items())
	for _, item := range cmp.Or(f, Fixed()).items {
		all = append(all, item.nestedItems()...)
	}
	return all
}
