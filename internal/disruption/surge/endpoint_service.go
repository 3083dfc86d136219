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
	// certificateDir is where the chart mounts the webhook's Secret.
	certificateDir = "/var/run/sheaf/webhook"
	// lingerTime lets the API server learn that a replica is stopping. Until then, a refused connection would let an eviction through.
	lingerTime = 3 * time.Second
)

// serviceEndpoint is the webhook behind the chart's Service. The replicas share a certificate, which cert-controller makes and renews.
type serviceEndpoint struct {
	mgr     manager.Manager
	server  client.Client
	name    string
	port    uint16
	dir     string
	mounted chan struct{}
}

func newServiceEndpoint(mgr manager.Manager, server client.Client, o WebhookOptions) (*serviceEndpoint, error) {
	e := &serviceEndpoint{mgr, server, o.Service.Name + "." + o.Service.Namespace, o.Port, certificateDir, make(chan struct{})}
	return e, rotator.AddRotator(mgr, &rotator.CertRotator{
		SecretKey: o.Service, CertDir: e.dir, DNSName: e.name + ".svc", CAName: "sheaf", CAOrganization: "sheaf", FieldOwner: v1.FieldManager,
		Webhooks: []rotator.WebhookInfo{{Name: e.name, Type: rotator.Validating}}, IsReady: e.mounted,
	})
}

func (e *serviceEndpoint) open(ctx context.Context) (address string, config *tls.Config, err error) {
	select {
	case <-e.mounted:
	case <-ctx.Done():
		return "", nil, ctx.Err()
	}
	watcher, err := certwatcher.New(filepath.Join(e.dir, corev1.TLSCertKey), filepath.Join(e.dir, corev1.TLSPrivateKeyKey))
	if err != nil {
		return "", nil, err
	}
	go func() { _ = watcher.Start(ctx) }() // The last certificate stays in use.
	return fmt.Sprint(":", e.port), &tls.Config{GetCertificate: watcher.GetCertificate}, nil
}

// path is derived from the CA's private key, which lasts longer than the serving certificates. The key
// is read each time, so all replicas agree again after the Secret is replaced.
func (e *serviceEndpoint) path() (string, error) {
	key, err := os.ReadFile(filepath.Join(e.dir, "ca.key"))
	return fmt.Sprintf("/%.16x", sha256.Sum256(key)), err
}

// register keeps the path set in the chart's ValidatingWebhookConfiguration, even if a deployment tool replaces that object.
func (e *serviceEndpoint) register(ctx context.Context, done func()) error {
	lw, err := registrationclient.NewForConfigAndClient(e.mgr.GetConfig(), e.mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	// Each path is set once, and then only if it is missing. Replicas have different paths while the Secret is replaced, and would overwrite each other.
	var registered string
	changed := func(obj any) {
		config := obj.(*registrationv1.ValidatingWebhookConfiguration).DeepCopy()
		path, err := e.path()
		if err == nil && (path != registered || slices.ContainsFunc(config.Webhooks, lacksPath)) {
			patch := fmt.Appendf(nil, `{"webhooks":[{"name":%q,"clientConfig":{"service":{"path":%q}}}]}`, webhookName, path)
			err = e.server.Patch(ctx, config, client.RawPatch(types.StrategicMergePatchType, patch))
		}
		if err != nil {
			log.FromContext(ctx).Error(err, "Cannot register the webhook's path", "name", e.name)
			return
		}
		registered = path
		done()
	}
	_, informer := toolscache.NewInformerWithOptions(toolscache.InformerOptions{
		ListerWatcher: toolscache.NewListWatchFromClient(lw.RESTClient(), "validatingwebhookconfigurations", "", fields.OneTermEqualSelector(metav1.ObjectNameField, e.name)),
		ObjectType:    &registrationv1.ValidatingWebhookConfiguration{},
		ResyncPeriod:  10 * time.Second, // It retries a patch and notices a new path, and otherwise costs no request.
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
