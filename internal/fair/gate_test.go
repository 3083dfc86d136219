package fair

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNamespacesTakeTurnsHoweverManyWaitersOneHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, order := NewGate(1), make(chan string, 6)
		leave, err := g.Enter(t.Context(), "busy")
		require.NoError(t, err)
		for _, namespace := range []string{"busy", "busy", "busy", "busy", "other"} {
			go func() {
				leave, _ := g.Enter(t.Context(), namespace)
				order <- namespace
				leave()
			}()
			synctest.Wait()
		}
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		_, err = g.Enter(cancelled, "third")
		assert.ErrorIs(t, err, context.Canceled)

		leave()
		leave()
		synctest.Wait()
		require.Len(t, order, 5)
		assert.Equal(t, []string{"busy", "other"}, []string{<-order, <-order})
		assert.Empty(t, g.lines)
	})
}
