package cel

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"sheaf.dev/sheaf/internal/bundle/limit"
)

// HasLiteral reports whether the expression's type is one that Literal can write. A quantity or a URL is not.
func (e *Expression) HasLiteral() bool {
	t := e.valueType()
	return t.Kind() != types.OpaqueKind && t.Kind() != types.TypeKind && (t.Kind() != types.StructKind || strings.HasPrefix(t.TypeName(), schemaPrefix))
}

// Literal runs the expression, and returns CEL that gives the same value. It adds an entry of its own to variables.
func (e *Expression) Literal(ctx context.Context, variables map[string]any) (_ any, cost uint64, _ error) {
	value, cost, err := run(ctx, e.program, variables)
	if err != nil {
		return "", cost, err
	}
	if weigh(value) > limit.ExpressionBytes {
		return "", cost, limit.Errorf("its value is too large to be part of an expression over a resource")
	}
	text, err := literalOf(value)
	return text, cost, err
}

func literalOf(value ref.Val) (_ string, err error) {
	var parts []string
	write := func(v ref.Val) string {
		text, failed := literalOf(v)
		if failed != nil {
			err = failed
		}
		return text
	}
	switch v := value.(type) {
	case types.Null:
		return "dyn(null)", nil
	case types.Bool:
		return fmt.Sprint(v), nil
	case types.String:
		return strconv.Quote(string(v)), nil
	case types.Int:
		return fmt.Sprintf("(%d)", v), nil
	case types.Bytes:
		return fmt.Sprintf(`b"%s"`, strings.ReplaceAll(fmt.Sprintf(" % x", []byte(v)), " ", `\x`)[:4*len(v)]), nil
	case types.Uint, types.Double, types.Duration, types.Timestamp:
		return fmt.Sprintf("%s(%q)", strings.ToLower(strings.TrimPrefix(v.Type().TypeName(), "google.protobuf.")), v.ConvertToType(types.StringType).Value()), nil
	case *types.Optional:
		if !v.HasValue() {
			return "optional.none()", nil
		}
		text := write(v.GetValue())
		return "optional.of(" + text + ")", err
	case traits.Mapper:
		for key, item := range entriesOf(v) {
			parts = append(parts, write(key)+": "+write(item))
		}
		slices.Sort(parts)
		return "dyn({" + strings.Join(parts, ", ") + "})", err
	case traits.Lister:
		for items := v.Iterator(); items.HasNext() == types.True; {
			parts = append(parts, write(items.Next()))
		}
		return "[" + strings.Join(parts, ", ") + "]", err
	}
	return "", fmt.Errorf("it gives %s, which cannot be part of an expression over a resource", value.Type().TypeName())
}
