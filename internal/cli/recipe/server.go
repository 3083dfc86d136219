package recipe

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/bundle/history"
	"sheaf.dev/sheaf/internal/cli/pack"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Server is the cluster that a Recipe is packed for.
type Server struct {
	Client client.Client
	// HelmEnv makes Helm reach the same cluster, as the same user.
	HelmEnv []string
	// Version and APIs are what a chart sees as its capabilities.
	Version string
	APIs    []string
}

// Discover reads the capabilities.
func (s *Server) Discover(server discovery.DiscoveryInterface) error {
	version, err := server.ServerVersion()
	if err != nil {
		return err
	}
	s.Version = version.GitVersion
	groups, lists, err := server.ServerGroupsAndResources()
	// As in Helm, an extension server that is down does not stop a release.
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return err
	}
	for _, group := range groups {
		for _, v := range group.Versions {
			s.APIs = append(s.APIs, v.GroupVersion)
		}
	}
	for _, list := range lists {
		for _, resource := range list.APIResources {
			s.APIs = append(s.APIs, list.GroupVersion+"/"+resource.Kind)
		}
	}
	return nil
}

// know reads the stored Bundle and, if it has a service account, its revisions.
func (s *Server) know(ctx context.Context, key client.ObjectKey) (pack.Cluster, error) {
	c := pack.Cluster{Mapper: s.Client.RESTMapper(), Live: func(obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		live := &unstructured.Unstructured{}
		live.SetGroupVersionKind(obj.GroupVersionKind())
		if err := s.Client.Get(ctx, client.ObjectKeyFromObject(obj), live); meta.IsNoMatchError(err) {
			return nil, nil
		} else if err != nil {
			return nil, client.IgnoreNotFound(err)
		}
		return live, nil
	}}
	b := &v1.Bundle{}
	if err := s.Client.Get(ctx, key, b); err != nil {
		return c, client.IgnoreNotFound(err)
	}
	c.Stored = b
	if b.Spec.ServiceAccountName == "" {
		return c, nil
	}
	for _, r := range b.Status.History {
		packed, err := history.Read(ctx, s.Client, b, r)
		if errors.Is(err, history.ErrUnusable) {
			continue
		} else if err != nil {
			return c, fmt.Errorf("reading revision %d, which the account's roles must cover: %w", r.Revision, err)
		}
		spec, err := packed.Spec()
		if err != nil {
			return c, err
		}
		c.Revisions = append(c.Revisions, spec)
	}
	return c, nil
}
