package cel

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"

	"sheaf.dev/sheaf/internal/bundle/limit"
)

// CEL counts the cost of a call after it has returned, and cannot interrupt one. So the
// functions that can take far more time or memory than their arguments did are checked before they run.

const (
	// maxWork bounds the guarded calls of one evaluation, in steps such as comparing a byte.
	maxWork = 50_000_000
	// perByteMade is the work charged for each byte of a result. It limits results to a few times the size of the largest object.
	perByteMade = 4
	// workName is where an evaluation keeps its remaining work. No expression can name it.
	workName = "#work"
)

var errWork = limit.Errorf("it would build or compare too much data; use smaller values")

type estimate func(args []ref.Val) int64

var estimates = map[string]estimate{
	operators.Equals: compared, operators.NotEquals: compared,
	operators.In: func(a []ref.Val) int64 {
		if _, isList := a[1].(traits.Lister); isList {
			return weigh(a[0]) * length(a[1])
		}
		return 0
	},
	"indexOf": searched, "lastIndexOf": searched,
	"sets.contains": searched, "sets.equivalent": searched, "sets.intersects": searched,
	"distinct": func(a []ref.Val) int64 { return weigh(a[0]) * length(a[0]) },
	"replace": func(a []ref.Val) int64 {
		text, old := textOf(a[0]), textOf(a[1])
		return perByteMade * (int64(len(text)) + int64(strings.Count(text, old))*length(a[2]))
	},
	"join": func(a []ref.Val) int64 { return copied(a) + perByteMade*length(a[0])*int64(len(textOf(a[len(a)-1]))) },
	"lists.range": func(a []ref.Val) int64 {
		n, _ := a[0].(types.Int)
		return min(max(int64(n), 0), maxWork) * perByteMade * valueWeight
	},
	"format": func(a []ref.Val) int64 { return copied(a) + perByteMade*repeats(a[0], precision, maxWork) },
	"split": func(a []ref.Val) int64 {
		return perByteMade * valueWeight * int64(strings.Count(textOf(a[0]), textOf(a[1])))
	},
	"matches": matched, "find": matched,
	"findAll": func(a []ref.Val) int64 { return matched(a) + weigh(a[0])*weigh(a[0])/64 },
	"flatten": copied, "reverse": copied, "slice": copied, "sort": copied, "@sortByAssociatedKeys": copied,
	"isSorted": copied, "min": copied, "max": copied, "sum": copied,
	"base64.encode": copied, "base64.decode": copied, "json.marshal": copied, "merge": copied, "deepMerge": copied,
	"hash.sha256": copied, "hash.md5": copied, "hash.fnv64a": copied,
	"json.unmarshal": func(a []ref.Val) int64 { return valueWeight * copied(a) / 2 },
	// CEL counts the cost of joining texts only where it knows their type, and cel.bind can double one in each step.
	operators.Add: func(a []ref.Val) int64 {
		if _, isList := a[0].(traits.Lister); isList {
			return 0
		}
		return length(a[0]) + length(a[1])
	},
}

var (
	repetition = regexp.MustCompile(`(\d+),?\}`)
	precision  = regexp.MustCompile(`%\.(\d+)`)
)

func compared(a []ref.Val) int64 {
	if length(a[0]) == 0 || length(a[0]) != length(a[1]) {
		return 0
	}
	return weigh(a[0])
}

func searched(a []ref.Val) int64 {
	if _, isText := a[0].(types.String); isText {
		return weigh(a[0]) * weigh(a[1]) / valueWeight
	}
	return length(a[0]) * weigh(a[1])
}

func copied(args []ref.Val) (work int64) {
	for _, arg := range args {
		work += perByteMade * weigh(arg)
	}
	return work
}

func matched(a []ref.Val) int64 {
	const mostRepeats, compiling = 1000, 100
	pattern := int64(len(textOf(a[1])))
	return pattern * repeats(a[1], repetition, mostRepeats) * (weigh(a[0]) + compiling)
}

// repeats multiplies the counts that a pattern or a format holds, up to most.
func repeats(text ref.Val, count *regexp.Regexp, most int64) int64 {
	product := int64(1)
	for _, match := range count.FindAllStringSubmatch(textOf(text), -1) {
		n, _ := strconv.ParseInt(match[1], 10, 32) // A larger number gives the largest.
		product = min(product*max(n, 1), most)
	}
	return product
}

// textOf is empty for a value that is not a string.
func textOf(v ref.Val) string {
	text, _ := v.(types.String)
	return string(text)
}

func length(v ref.Val) int64 {
	if text, isText := v.(types.String); isText {
		return int64(len(text))
	}
	if sized, ok := v.(traits.Sizer); ok {
		n, _ := sized.Size().(types.Int)
		return min(max(int64(n), 0), maxWork)
	}
	return 0
}

// valueWeight is the fixed weight of every value, in addition to the length of its text.
const valueWeight = 16

// weigh returns the size of a value, counting a shared part each time that it appears. It stops counting at maxWork.
func weigh(v ref.Val) (weight int64) {
	var visit func(ref.Val)
	visit = func(v ref.Val) {
		weight += valueWeight
		switch v := v.(type) {
		case types.String, types.Bytes:
			weight += length(v)
		case *types.Optional:
			if v.HasValue() {
				visit(v.GetValue())
			}
		case traits.Iterable:
			fields, isMap := v.(traits.Mapper)
			for items := v.Iterator(); weight <= maxWork && items.HasNext() == types.True; {
				item := items.Next()
				visit(item)
				if isMap {
					visit(fields.Get(item))
				}
			}
		}
	}
	visit(v)
	return weight
}

// guard returns the option that puts a check before each call of a function in estimates.
func guard(e *cel.Env) (cel.ProgramOption, error) {
	bindings := map[string]*functions.Overload{
		operators.Equals:    {Binary: types.Equal},
		operators.NotEquals: {Binary: func(a, b ref.Val) ref.Val { return types.Bool(types.Equal(a, b) != types.True) }},
	}
	for name, f := range e.Functions() {
		if estimates[name] == nil || bindings[name] != nil {
			continue
		}
		overloads, err := f.Bindings()
		if err != nil {
			return nil, err
		}
		for _, o := range overloads {
			bindings[o.Operator] = o
		}
	}
	return cel.CustomDecoratorV2(func(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		call, isCall := step.(interpreter.InterpretableCall)
		if !isCall || estimates[call.Function()] == nil {
			return step, nil
		}
		return guarded{call, cmp.Or(bindings[call.OverloadID()], bindings[call.Function()])}, nil
	}), nil
}

type guarded struct {
	interpreter.InterpretableCall
	binding *functions.Overload
}

// opaque hides that an argument is constant. The optimiser would otherwise replace the guarded call.
type opaque struct{ interpreter.InterpretableV2 }

func (g guarded) Args() []interpreter.InterpretableV2 {
	args := slices.Clone(g.InterpretableCall.Args())
	for i, arg := range args {
		args[i] = opaque{arg}
	}
	return args
}

func (g guarded) Eval(vars interpreter.Activation) ref.Val { return g.Exec(interpreter.AsFrame(vars)) }

func (g guarded) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	var args []ref.Val
	for _, arg := range g.InterpretableCall.Args() {
		value := arg.Exec(frame)
		if types.IsUnknownOrError(value) {
			return value
		}
		args = append(args, value)
	}
	found, _ := frame.ResolveName(workName)
	left := found.(*int64)
	if *left >= 0 {
		*left -= estimates[g.Function()](args)
	}
	switch b := g.binding; {
	case *left < 0:
		return types.WrapErr(errWork)
	case frame.CheckInterrupt():
		return types.WrapErr(interpreter.InterruptError{})
	case b == nil, b.OperandTrait != 0 && !args[0].Type().HasTrait(b.OperandTrait):
	case len(args) == 1 && b.Unary != nil:
		return b.Unary(args[0])
	case len(args) == 2 && b.Binary != nil:
		return b.Binary(args[0], args[1])
	case b.Function != nil:
		return b.Function(args...)
	}
	return types.NewErr("no such overload: %s", g.Function())
}
