// Package trial asks the API server about the objects that a revision of a template would change.
package trial

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/diff"
	"sheaf.dev/sheaf/internal/template/rollout"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// timeLimit bounds all requests of a rehearsal. Each one that reaches a webhook which is down can take many seconds.
const timeLimit = 30 * time.Second

// Server is where the dry runs go.
type Server struct {
	// Bundles has no cache.
	Bundles client.Reader
	// For returns the cluster as a Bundle with this namespace and service account writes to it.
	For func(account types.NamespacedName) (diff.Cluster, error)
}

// Result is what the server has said.
type Result struct {
	v1.RehearsalCounts
	// Refusal says why the revision is rejected, if it is. Instance is the one that it was tried on.
	Refusal  string
	Instance types.NamespacedName
}

// Run tries each distinct change on one instance, until the server refuses one.
func (s Server) Run(ctx context.Context, changing []rollout.Changing, effectOf func(rollout.Instance) rollout.Effect) (r Result) {
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	var picked []rollout.Instance
	picked, r.Unchecked = rollout.Representatives(changing)
	for _, in := range picked {
		switch t := s.try(ctx, in, effectOf(in)); {
		case t.Invalid != "":
			r.Checked++
			r.Refusal, r.Instance = fmt.Sprintf("instance %s: %s", in.Key(), t.Invalid), in.Key()
			return r
		case t.Unchecked:
			r.Unchecked++
		default:
			r.Checked++
		}
	}
	return r
}

func (s Server) try(ctx context.Context, in rollout.Instance, e rollout.Effect) diff.Trial {
	var stored v1.Bundle
	if e.Invalid != nil || s.Bundles.Get(ctx, in.BundleKey(), &stored) != nil {
		return diff.Trial{Unchecked: true}
	}
	cluster, err := s.For(types.NamespacedName{Namespace: in.Namespace, Name: e.After.ServiceAccountName})
	if err != nil {
		return diff.Trial{Unchecked: true}
	}
	return cluster.Try(ctx, &stored, e.Before, e.After)
}
