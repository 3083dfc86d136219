package surge

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	registrationclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	webhookName = "surge.sheaf.dev"
	// serviceAddress and certificateDir are where the chart expects the webhook, and mounts its Secret.
	serviceAddress = ":9443"
	certificateDir = "/var/run/sheaf/webhook"
	// lingerTime lets the API server learn that a replica is stopping. Until then, a refused connection would let an eviction through.
	lingerTime = 3 * time.Second
)

// serviceEndpoint is the webhook behind the chart's Service. The replicas share a certificate, which cert-controller makes and renews.
type serviceEndpoint struct {
	mgr     manager.Manager
	server  client.Client
	name    string
	mounted chan struct{}
}

func newServiceEndpoint(mgr manager.Manager, server client.Client, service types.NamespacedName) (*serviceEndpoint, error) {
	e := &serviceEndpoint{mgr, server, service.Name + "." + service.Namespace, make(chan struct{})}
	return e, rotator.AddRotator(mgr, &rotator.CertRotator{
		SecretKey: service, CertDir: certificateDir, DNSName: e.name + ".svc", CAName: "sheaf", CAOrganization: "sheaf", FieldOwner: v1.FieldManager,
		Webhooks: []rotator.WebhookInfo{{Name: e.name, Type: rotator.Validating}}, IsReady: e.mounted,
	})
}

func (e *serviceEndpoint) open(ctx context.Context) (address, path string, config *tls.Config, err error) {
	select {
	case <-e.mounted:
	case <-ctx.Done():
		return "", "", nil, ctx.Err()
	}
	watcher, err := certwatcher.New(filepath.Join(certificateDir, corev1.TLSCertKey), filepath.Join(certificateDir, corev1.TLSPrivateKeyKey))
	if err != nil {
		return "", "", nil, err
	}
	go func() { _ = watcher.Start(ctx) }() // The last certificate stays in use.
	// Every replica derives the same path from the key of the authority, which outlives the serving certificates.
	key, err := os.ReadFile(filepath.Join(certificateDir, "ca.key"))
	return serviceAddress, fmt.Sprintf("/%.16x", sha256.Sum256(key)), &tls.Config{GetCertificate: watcher.GetCertificate}, err
}

// register keeps the path in the chart's configuration, also when a deployment tool replaces that.
func (e *serviceEndpoint) register(ctx context.Context, path string, done func()) error {
	lw, err := registrationclient.NewForConfigAndClient(e.mgr.GetConfig(), e.mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	patch := client.RawPatch(types.StrategicMergePatchType, fmt.Appendf(nil, `{"webhooks":[{"name":%q,"clientConfig":{"service":{"path":%q}}}]}`, webhookName, path))
	// After the first patch, only a missing path is set. Replicas have different paths while the Secret is replaced, and would overwrite each other for ever.
	first := true
	changed := func(obj any) {
		config := obj.(*registrationv1.ValidatingWebhookConfiguration).DeepCopy()
		if first || slices.ContainsFunc(config.Webhooks, lacksPath) {
			if err := e.server.Patch(ctx, config, patch); err != nil {
				log.FromContext(ctx).Error(err, "Cannot register the webhook's path", "name", e.name)
				return
			}
		}
		first = false
		done()
	}
	_, informer := toolscache.NewInformerWithOptions(toolscache.InformerOptions{
		ListerWatcher: toolscache.NewListWatchFromClient(lw.RESTClient(), "validatingwebhookconfigurations", "", fields.OneTermEqualSelector(metav1.ObjectNameField, e.name)),
		ObjectType:    &registrationv1.ValidatingWebhookConfiguration{},
		ResyncPeriod:  10 * time.Second, // It retries a patch, and otherwise costs no request.
		Handler:       toolscache.ResourceEventHandlerFuncs{AddFunc: changed, UpdateFunc: func(_, obj any) { changed(obj) }},
	})
	go informer.RunWithContext(ctx)
	<-ctx.Done()
	time.Sleep(lingerTime)
	return nil
}

func lacksPath(hook registrationv1.ValidatingWebhook) bool {
	return hook.ClientConfig.Service != nil && hook.ClientConfig.Service.Path == nil
}
