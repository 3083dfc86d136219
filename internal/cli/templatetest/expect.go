package templatetest

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"sync"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/cel"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var scope = sync.OnceValues(func() (cel.Scope, error) {
	return cel.NewScope(map[string]*apiextv1.JSONSchemaProps{"objects": nil, "status": nil, "bundle": nil})
})

func (c *caseRun) checkExpectations(ctx context.Context, b *v1.Bundle, simulated plan.Simulation) {
	objects, status := map[string]any{}, map[string]any{"outputs": simulated.Outputs}
	for name, object := range simulated.Manifests {
		objects[name] = object
	}
	maps.DeleteFunc(simulated.Outputs, func(_ string, value any) bool { return value == nil })
	maps.Copy(status, simulated.Fields)
	bundle, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(b) // It was decoded from JSON.
	evaluate := func(source string) (any, error) {
		s, err := scope()
		if err != nil {
			return nil, err
		}
		e, err := s.Compile(source)
		if err != nil {
			return nil, err
		}
		value, _, err := e.Value(ctx, map[string]any{"objects": objects, "status": status, "bundle": bundle})
		return value, err
	}
	for i, source := range c.Expect {
		switch value, err := evaluate(source); {
		case err != nil:
			c.fail(fmt.Sprintf(".expect[%d]", i), "%s: %v", source, err)
		case value != true:
			c.fail(fmt.Sprintf(".expect[%d]", i), "%s is not true%s", source, describePaths(source, evaluate))
		}
	}
}

// describePaths gives the value of each path in an expression.
func describePaths(source string, evaluate func(string) (any, error)) string {
	var out strings.Builder
	_, _ = cel.Rewrite(source, func(t cel.Term) (string, bool) { // It has compiled.
		if len(t.Path()) < 2 {
			return "", false
		}
		if value, err := evaluate(t.String()); err == nil {
			data, _ := json.Marshal(value) // It is a JSON value.
			fmt.Fprintf(&out, "; %s is %.200s", t, data)
		}
		return "", true
	})
	return out.String()
}
