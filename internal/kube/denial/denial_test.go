package denial

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// scripted gives its answers in order.
type scripted []error

func (s *scripted) next() (err error) {
	err, *s = (*s)[0], (*s)[1:]
	return err
}

func (s *scripted) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	return s.next()
}

func (s *scripted) List(context.Context, client.ObjectList, ...client.ListOption) error {
	return s.next()
}

func TestOnlyAConfirmedDenialIsForbidden(t *testing.T) {
	denied := apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("no role"))
	for name, c := range map[string]struct {
		answers            scripted
		fails, isForbidden bool
	}{
		"an allowed request is sent once":    {scripted{nil}, false, false},
		"a server that forbids everything":   {scripted{denied, denied}, true, false},
		"a server that has just started":     {scripted{denied, nil, nil}, false, false},
		"a permission that is really absent": {scripted{denied, nil, denied}, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			err := Reader{Server: &c.answers}.List(t.Context(), &corev1.PodList{})
			assert.Equal(t, c.fails, err != nil)
			assert.Equal(t, c.isForbidden, apierrors.IsForbidden(err))
			assert.Empty(t, c.answers)
		})
	}
}
