package deploy

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	lua "github.com/yuin/gopher-lua"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"sheaf.dev/sheaf/internal/status/summary"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

type health struct{ status, message string }

func TestArgoCDReadsTheStatusThatSheafWrites(t *testing.T) {
	ready := v1.ResourceStatus{Name: "db", State: v1.StateReady}
	starting := v1.ResourceStatus{Name: "db", State: v1.StateInProgress, Reason: v1.ReasonProgressing, Message: "it is starting"}
	foreign := v1.ResourceStatus{Name: "db", State: v1.StateError, Reason: v1.ReasonNotOwned, Message: "it is another's"}
	unseen := health{"Progressing", "Waiting for Sheaf to see this generation"}

	for name, c := range map[string]struct {
		status v1.BundleStatus
		want   health
	}{
		"new":                    {v1.BundleStatus{ObservedGeneration: -1}, unseen},
		"ready":                  {statusAt(2, ready), health{"Healthy", "all resources are ready"}},
		"reconciling":            {statusAt(2, starting), health{"Progressing", `resource "db": it is starting`}},
		"stalled":                {statusAt(2, foreign), health{"Degraded", `resource "db": it is another's`}},
		"ready before an edit":   {statusAt(1, ready), unseen},
		"stalled before an edit": {statusAt(1, foreign), unseen},
	} {
		t.Run(name, func(t *testing.T) {
			object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&v1.Bundle{ObjectMeta: metav1.ObjectMeta{Generation: 2}, Status: c.status})
			require.NoError(t, err)
			assert.Equal(t, c.want, assess(t, object))
		})
	}
	t.Run("suspended", func(t *testing.T) {
		object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&v1.Bundle{ObjectMeta: metav1.ObjectMeta{Generation: 2}, Status: statusAt(2, starting)})
		require.NoError(t, err)
		object["kind"], object["spec"] = "WebApp", map[string]any{"suspend": true}
		assert.Equal(t, "Progressing", assess(t, object).status, "an input of an instance")
		object["kind"] = "Bundle"
		assert.Equal(t, "Suspended", assess(t, object).status)
	})
	t.Run("rolled back and suspended", func(t *testing.T) {
		b := &v1.Bundle{ObjectMeta: metav1.ObjectMeta{Generation: 2}, Spec: v1.BundleSpec{Suspend: true}, Status: statusAt(2, foreign)}
		b.Status.RolledBackTo = 1
		object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(b)
		require.NoError(t, err)
		assert.Equal(t, health{"Degraded", `Rolled back: resource "db": it is another's`}, assess(t, object))
	})
	t.Run("degraded", func(t *testing.T) {
		b, status := &v1.Bundle{ObjectMeta: metav1.ObjectMeta{Generation: 2}}, statusAt(2, ready)
		status.Resources[0] = starting
		b.Status = summary.Conclude(b, status, summary.Causes(status), time.Now())
		object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(b)
		require.NoError(t, err)
		assert.Equal(t, health{"Degraded", `resource "db": it is starting`}, assess(t, object))
	})
	t.Run("no status", func(t *testing.T) {
		assert.Equal(t, unseen, assess(t, map[string]any{"metadata": map[string]any{"generation": int64(1)}}))
	})
}

// statusAt is what the controller concludes from one resource.
func statusAt(generation int64, r v1.ResourceStatus) v1.BundleStatus {
	status := v1.BundleStatus{Resources: []v1.ResourceStatus{r}}
	return summary.Conclude(&v1.Bundle{ObjectMeta: metav1.ObjectMeta{Generation: generation}}, status, summary.Causes(status), time.Now())
}

// assess runs the script with the base library alone, since Argo CD withholds most others.
func assess(t *testing.T, object map[string]any) health {
	l := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer l.Close()
	lua.OpenBase(l)
	l.SetGlobal("obj", toLua(l, object))
	require.NoError(t, l.DoFile(root+"deploy/argocd/health.lua"))
	result := l.Get(-1)
	return health{l.GetField(result, "status").String(), l.GetField(result, "message").String()}
}

func toLua(l *lua.LState, value any) lua.LValue {
	switch v := value.(type) {
	case string:
		return lua.LString(v)
	case bool:
		return lua.LBool(v)
	case int64:
		return lua.LNumber(v)
	case []any:
		table := l.NewTable()
		for _, item := range v {
			table.Append(toLua(l, item))
		}
		return table
	case map[string]any:
		table := l.NewTable()
		for key, item := range v {
			table.RawSetString(key, toLua(l, item))
		}
		return table
	}
	return lua.LNil
}
