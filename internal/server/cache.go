package server

import (
	"k8s.io/apimachinery/pkg/runtime"

	"sheaf.dev/sheaf/internal/bundle/compact"
	"sheaf.dev/sheaf/internal/kube/paged"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// pageSize bounds how many whole Bundles a list holds in memory at once.
const pageSize = 25

func trimBundle(obj any) (any, error) {
	if b, ok := obj.(*v1.Bundle); ok {
		return compact.Shrink(b), nil
	}
	return obj, nil
}

// newInformer lists with consistent reads, so that a new leader starts from all that the last one has seen.
var newInformer = paged.Informers(pageSize, func(item runtime.Object) {
	if b, isBundle := item.(*v1.Bundle); isBundle {
		*b = *compact.Shrink(b)
	}
})
