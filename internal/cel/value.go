package cel

import (
	"context"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"sheaf.dev/sheaf/internal/bundle/limit"
)

// Value runs an expression, and returns its result as JSON. Null and an empty optional are nil.
func (p *Program) Value(ctx context.Context, self map[string]any) (_ any, cost uint64, _ error) {
	value, cost, err := p.eval(ctx, self)
	if err != nil {
		return nil, cost, err
	}
	return export(value, cost)
}

func export(value ref.Val, cost uint64) (_ any, total uint64, _ error) {
	// Lists that share their items cost little to build, and much to copy.
	weight := weigh(value)
	cost += uint64(weight) / valueWeight / perByteMade
	if weight > limit.ObjectBytes {
		return nil, cost, limit.Errorf("it gives more than the limit of %d MiB for one object", limit.ObjectBytes>>20)
	}
	result, err := toJSON(value)
	return result, cost, err
}

// toJSON keeps integers exact, which cel-go's own conversion does not.
func toJSON(value ref.Val) (_ any, err error) {
	switch v := value.(type) {
	case types.Null:
		return nil, nil
	case types.Bool, types.Int, types.String:
		return v.Value(), nil
	case types.Uint:
		return toJSON(v.ConvertToType(types.IntType))
	case types.Double:
		if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
			return nil, errors.New("it gives a number that is not finite")
		}
		return float64(v), nil
	case types.Bytes:
		if !utf8.Valid(v) {
			return nil, errors.New(`it gives bytes that are not text; use base64.encode(...), or "%x".format([...])`)
		}
		return string(v), nil
	case types.Duration, types.Timestamp:
		return v.ConvertToType(types.StringType).Value(), nil
	case *types.Optional:
		if !v.HasValue() {
			return nil, nil
		}
		return toJSON(v.GetValue())
	case traits.Mapper:
		fields := map[string]any{}
		for keys := v.Iterator(); keys.HasNext() == types.True && err == nil; {
			key := keys.Next()
			fields[fmt.Sprint(key.Value())], err = toJSON(v.Get(key))
		}
		return fields, err
	case traits.Lister:
		items := []any{}
		for values := v.Iterator(); values.HasNext() == types.True && err == nil; {
			items = append(items, nil)
			items[len(items)-1], err = toJSON(values.Next())
		}
		return items, err
	}
	return nil, fmt.Errorf("it gives %s, which JSON cannot hold; convert it to a string or a number", value.Type().TypeName())
}
