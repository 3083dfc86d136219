package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/template/crd"
	"sheaf.dev/sheaf/internal/template/expand"
	"sheaf.dev/sheaf/internal/template/templatec"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// subject is the Bundle, instance or template that a command's argument names.
type subject struct {
	cluster client.Client
	kind    schema.GroupVersionKind
	key     client.ObjectKey
}

// subject parses an argument: the NAME of a Bundle, or KIND/NAME, where KIND is any name that kubectl accepts for the kind.
func (c connection) subject(argument string) (subject, error) {
	s, err := c.anySubject(argument)
	if err == nil && kube.BuiltinGroup(s.kind.Group) {
		err = fmt.Errorf("%s is not a Bundle, a BundleTemplate or an instance of one", argument)
	}
	return s, err
}

// anySubject also takes an object of a built-in kind.
func (c connection) anySubject(argument string) (s subject, err error) {
	s.kind, s.key.Name = v1.BundleKind, argument
	s.key.Namespace, _, err = c.Namespace()
	if err != nil {
		return s, err
	}
	s.cluster, err = c.client()
	kind, name, hasKind := strings.Cut(argument, "/")
	if err != nil || !hasKind {
		return s, err
	}
	cfg, _ := c.ClientConfig.ClientConfig() // The client was made from it.
	server := memory.NewMemCacheClient(discovery.NewDiscoveryClientForConfigOrDie(cfg))
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(server), server, nil)
	resource := schema.ParseGroupResource(strings.ToLower(kind))
	if resource.Group == "" && strings.HasPrefix(resource.Resource, "bundle") {
		resource.Group = v1.GroupVersion.Group // Other projects have such kinds too.
	}
	s.key.Name = name
	s.kind, err = mapper.KindFor(resource.WithVersion(""))
	if err == nil && name == "" {
		err = fmt.Errorf("%s lacks a name after the kind", argument)
	}
	return s, err
}

func (s subject) isTemplate() bool { return s.kind == v1.BundleTemplateKind }
func (s subject) isInstance() bool { return s.kind != v1.BundleKind && !s.isTemplate() }

// bundle returns the Bundle, or that of the instance.
func (s subject) bundle(ctx context.Context) (*v1.Bundle, error) {
	if s.isTemplate() {
		return nil, errors.New("a BundleTemplate has no Bundle; name one of its instances")
	} else if !s.isInstance() {
		b := &v1.Bundle{}
		return b, s.cluster.Get(ctx, s.key, b)
	}
	obj := s.object()
	_ = s.cluster.Get(ctx, s.key, obj) // The Bundle of a deleted instance may still exist.
	name, b, err := expand.FindBundle(s.kind.GroupKind(), expand.InstanceOf(obj), templatec.BundleGetter(ctx, s.cluster, s.key.Namespace))
	switch {
	case err != nil:
		return nil, err
	case b == nil:
		return nil, fmt.Errorf("%s %s has no Bundle", s.kind.Kind, s.key.Name)
	case !expand.IsBundleOf(b, s.kind.GroupKind(), s.key.Name):
		return nil, fmt.Errorf("the Bundle %s is not that of %s %s", name, s.kind.Kind, s.key.Name)
	}
	return b, nil
}

// view reads the subject into a Bundle. An instance or a template is read without its spec; its status has the
// same fields as a Bundle's. For those two, the user needs no permission to read Bundles.
func (s subject) view(ctx context.Context) (*v1.Bundle, *unstructured.Unstructured, error) {
	obj, b := s.object(), &v1.Bundle{}
	if err := s.cluster.Get(ctx, s.key, obj); err != nil {
		return nil, nil, err
	}
	fields := maps.Clone(obj.Object)
	if s.kind != v1.BundleKind {
		delete(fields, "spec")
	}
	if status, _ := fields["status"].(map[string]any); s.isInstance() {
		// A status field that the template adds may have the same name as a field of a Bundle's status.
		status = maps.Clone(status)
		maps.DeleteFunc(status, func(name string, _ any) bool { return !crd.IsOwnStatusField(name) })
		fields["status"] = status
	}
	return b, obj, runtime.DefaultUnstructuredConverter.FromUnstructured(fields, b)
}

// object returns an empty object with the subject's identity.
func (s subject) object() *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(s.kind)
	obj.SetNamespace(s.key.Namespace)
	obj.SetName(s.key.Name)
	return obj
}
