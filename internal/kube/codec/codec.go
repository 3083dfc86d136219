// Package codec makes clients that parse each JSON response once.
//
// The clients of client-go parse a response three times: for its kind, for its syntax, and for its content.
package codec

import (
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// NewDynamic returns a dynamic client.
func NewDynamic(cfg *rest.Config) (dynamic.Interface, error) {
	connections, err := rest.HTTPClientFor(dynamic.ConfigFor(cfg))
	if err != nil {
		return nil, err
	}
	return NewDynamicOver(cfg, connections)
}

// NewDynamicOver returns a dynamic client that uses the given connections.
func NewDynamicOver(cfg *rest.Config, connections *http.Client) (dynamic.Interface, error) {
	client, err := NewREST(cfg, connections, func() runtime.Object { return &unstructured.Unstructured{} })
	return dynamic.New(client), err
}

// NewREST returns a client whose requests need an absolute path. The objects of its watches come from newObject.
func NewREST(cfg *rest.Config, connections *http.Client, newObject func() runtime.Object) (rest.Interface, error) {
	cfg = dynamic.ConfigFor(cfg)
	cfg.GroupVersion, cfg.AcceptContentTypes, cfg.ContentType = nil, runtime.ContentTypeJSON, runtime.ContentTypeJSON
	cfg.NegotiatedSerializer = negotiator{cfg.NegotiatedSerializer, newObject}
	return rest.UnversionedRESTClientForConfigAndClient(cfg, connections)
}

type negotiator struct {
	runtime.NegotiatedSerializer
	newObject func() runtime.Object
}

func (n negotiator) SupportedMediaTypes() []runtime.SerializerInfo {
	info, _ := runtime.SerializerInfoForMediaType(n.NegotiatedSerializer.SupportedMediaTypes(), runtime.ContentTypeJSON)
	stream := *info.StreamSerializer
	stream.Serializer = serializer{stream.Serializer, n.newObject}
	info.Serializer, info.StreamSerializer = serializer{info.Serializer, n.newObject}, &stream
	return []runtime.SerializerInfo{info}
}

type serializer struct {
	runtime.Serializer
	newObject func() runtime.Object
}

// Decode leaves lists, a Status and malformed responses to the dynamic client's own serializer.
func (s serializer) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	obj := into
	if obj == nil {
		obj = s.newObject()
	}
	var err error
	switch obj := obj.(type) {
	case *metav1.WatchEvent:
		return obj, nil, json.Unmarshal(data, obj)
	case *unstructured.Unstructured:
		err = json.Unmarshal(data, &obj.Object)
	case metav1.Object:
		err = json.Unmarshal(data, obj)
	default:
		return s.Serializer.Decode(data, defaults, into)
	}
	if kind := obj.GetObjectKind().GroupVersionKind(); err == nil && kind.Kind != "" && kind != metav1.Unversioned.WithKind("Status") {
		return obj, &kind, nil
	}
	return s.Serializer.Decode(data, defaults, into)
}
