package access

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/singleflight"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/dynamic"
	authorization "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"sheaf.dev/sheaf/internal/kube/codec"
)

const (
	// A result is cached this long, so a revoked permission can still be used for that time.
	allowedFor = 10 * time.Second
	deniedFor  = time.Second
)

// Accounts acts as service accounts, over the controller's own connections.
type Accounts struct {
	config *rest.Config
	client *http.Client

	answers *cache.LRUExpireCache
	asking  singleflight.Group
}

// NewAccounts returns Accounts that impersonate with cfg's credentials.
func NewAccounts(cfg *rest.Config) (*Accounts, error) {
	client, err := rest.HTTPClientFor(cfg)
	return &Accounts{config: cfg, client: client, answers: cache.NewLRUExpireCache(16384)}, err
}

// Account is a service account that a Bundle acts as or, with no name, the controller itself.
type Account struct {
	types.NamespacedName
	// Objects makes every request as the account.
	Objects dynamic.Interface

	accounts *Accounts
	reviews  authorization.SelfSubjectAccessReviewInterface
}

// As returns the account of that name. It makes no request.
func (a *Accounts) As(name types.NamespacedName) (*Account, error) {
	user := transport.ImpersonationConfig{UserName: serviceaccount.MakeUsername(name.Namespace, name.Name)}
	return a.with(name, &http.Client{Transport: transport.NewImpersonatingRoundTripper(user, a.client.Transport)})
}

// Controller returns the controller's own identity. It makes no request.
func (a *Accounts) Controller() (*Account, error) { return a.with(types.NamespacedName{}, a.client) }

func (a *Accounts) with(name types.NamespacedName, client *http.Client) (*Account, error) {
	objects, err := codec.NewDynamicOver(a.config, client)
	if err != nil {
		return nil, err
	}
	reviews, err := authorization.NewForConfigAndClient(a.config, client)
	if err != nil {
		return nil, err
	}
	return &Account{name, objects, a, reviews.SelfSubjectAccessReviews()}, nil
}

// MayRead asks whether the account may get an object or, with no name, list the kind.
func (a *Account) MayRead(ctx context.Context, resource schema.GroupResource, namespace, name string) (bool, error) {
	question := authorizationv1.ResourceAttributes{Verb: "get", Group: resource.Group, Resource: resource.Resource, Namespace: namespace}
	if name == "" {
		question.Verb = "list"
	}
	// One answer for the whole kind serves all its objects, so that is asked first.
	if allowed, err := a.ask(ctx, question); allowed || err != nil || name == "" {
		return allowed, err
	}
	question.Name = name
	if resource == (schema.GroupResource{Resource: "namespaces"}) {
		question.Namespace = name // The server authorizes a Namespace as an object in that namespace.
	}
	return a.ask(ctx, question)
}

func (a *Account) ask(ctx context.Context, question authorizationv1.ResourceAttributes) (bool, error) {
	key := fmt.Sprintf("%q", []string{a.String(), question.Verb, question.Group, question.Resource, question.Namespace, question.Name})
	allowed, err, _ := a.accounts.asking.Do(key, func() (any, error) {
		if allowed, ok := a.accounts.answers.Get(key); ok {
			return allowed, nil
		}
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &question}}
		review, err := a.reviews.Create(ctx, review, metav1.CreateOptions{})
		if err != nil {
			return false, err
		}
		ttl := deniedFor
		if review.Status.Allowed {
			ttl = allowedFor
		}
		a.accounts.answers.Add(key, review.Status.Allowed, ttl)
		return review.Status.Allowed, nil
	})
	return allowed.(bool), err
}
