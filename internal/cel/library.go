package cel

import (
	"crypto/md5"
	"crypto/sha256"
	"encoding/json"
	"hash"
	"hash/fnv"
	"maps"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/ext"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"sheaf.dev/sheaf/internal/bundle/limit"
)

// library is what Sheaf adds to the functions of Kubernetes. Each gives the same result for the same arguments, and has an entry in estimates.
var library = []cel.EnvOption{
	ext.Bindings(), ext.Encoders(ext.EncodersVersion(0)),
	unary("json.marshal", cel.DynType, cel.StringType, marshal),
	unary("json.unmarshal", cel.StringType, cel.DynType, unmarshal),
	digest("hash.sha256", sha256.New), digest("hash.md5", md5.New), digest("hash.fnv64a", func() hash.Hash { return fnv.New64a() }),
	merger("merge", false), merger("deepMerge", true),
}

func unary(name string, argument, result *cel.Type, call func(ref.Val) ref.Val) cel.EnvOption {
	return cel.Function(name, cel.Overload(name+"_value", []*cel.Type{argument}, result, cel.UnaryBinding(call)))
}

// marshal writes the keys of a map in order.
func marshal(value ref.Val) ref.Val {
	tree, err := toJSON(value)
	if err != nil {
		return types.WrapErr(err)
	}
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(tree) // It holds only JSON values.
	return types.String(strings.TrimSuffix(out.String(), "\n"))
}

func unmarshal(text ref.Val) ref.Val {
	var tree any
	if kubejson.Unmarshal([]byte(textOf(text)), &tree) != nil {
		return types.NewErr("json.unmarshal: the text is not JSON") // The decoder's message quotes the text, which may be secret.
	}
	if depth, _ := limit.Nesting(tree); depth > limit.Depth {
		return types.NewErr("json.unmarshal: the value is nested deeper than the limit of %d levels", limit.Depth)
	}
	return types.DefaultTypeAdapter.NativeToValue(tree)
}

func digest(name string, algorithm func() hash.Hash) cel.EnvOption {
	return unary(name, cel.StringType, cel.BytesType, func(text ref.Val) ref.Val {
		h := algorithm()
		h.Write([]byte(textOf(text)))
		return types.Bytes(h.Sum(nil))
	})
}

// merger takes any type, because an input of type object is not a map to the type checker.
func merger(name string, deep bool) cel.EnvOption {
	return cel.Function(name, cel.MemberOverload(name+"_maps", []*cel.Type{cel.DynType, cel.DynType}, cel.DynType, cel.BinaryBinding(func(a, b ref.Val) ref.Val {
		if merged, ok := merge(a, b, deep); ok {
			return merged
		}
		return types.NewErr("%s takes two maps", name)
	})))
}

// merge returns the entries of both maps. Those of the second win.
func merge(a, b ref.Val, deep bool) (_ ref.Val, bothMaps bool) {
	merged, over := entriesOf(a), entriesOf(b)
	if merged == nil || over == nil {
		return nil, false
	}
	for key, value := range over {
		if deep {
			if inner, ok := merge(merged[key], value, deep); ok {
				over[key] = inner
			}
		}
	}
	maps.Copy(merged, over)
	return types.NewRefValMap(types.DefaultTypeAdapter, merged), true
}

// entriesOf is nil for a value that is no map.
func entriesOf(value ref.Val) map[ref.Val]ref.Val {
	fields, isMap := value.(traits.Mapper)
	if !isMap {
		return nil
	}
	entries := map[ref.Val]ref.Val{}
	for keys := fields.Iterator(); keys.HasNext() == types.True; {
		key := keys.Next()
		entries[key] = fields.Get(key)
	}
	return entries
}
