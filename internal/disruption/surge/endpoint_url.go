package surge

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// urlEndpoint is a webhook outside the cluster. Each process has its own certificate, path and registration.
type urlEndpoint struct {
	server     client.Client
	url        *url.URL
	namespace  string
	authority  []byte
	secretPath string
}

func (e *urlEndpoint) open(context.Context) (address string, config *tls.Config, err error) {
	certificate, key, err := certutil.GenerateSelfSignedCertKeyWithOptions(certutil.SelfSignedCertKeyOptions{Host: e.url.Hostname(), MaxAge: 10 * 365 * 24 * time.Hour})
	if err != nil {
		return "", nil, err
	}
	e.authority = certificate
	pair, err := tls.X509KeyPair(certificate, key)
	return net.JoinHostPort(e.url.Hostname(), cmp.Or(e.url.Port(), "443")), &tls.Config{Certificates: []tls.Certificate{pair}}, err
}

func (e *urlEndpoint) path() (string, error) { return e.secretPath, nil }

func (e *urlEndpoint) register(ctx context.Context, done func()) error {
	hook := registrationv1.ValidatingWebhook{
		Name:         webhookName,
		ClientConfig: registrationv1.WebhookClientConfig{URL: new("https://" + e.url.Host + e.secretPath), CABundle: e.authority},
		Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Create},
			Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods/eviction"}},
		}},
		FailurePolicy:           new(registrationv1.Ignore),
		SideEffects:             new(registrationv1.SideEffectClassNoneOnDryRun),
		TimeoutSeconds:          new(int32(webhookTimeout)),
		AdmissionReviewVersions: []string{"v1"},
	}
	if e.namespace != "" {
		hook.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: e.namespace}}
	}
	config := &registrationv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("sheaf-surge-%.5x", sha256.Sum256([]byte(e.url.Host)))}}
	if _, err := controllerutil.CreateOrUpdate(ctx, e.server, config, func() error {
		config.Webhooks = []registrationv1.ValidatingWebhook{hook}
		return nil
	}); err != nil {
		return fmt.Errorf("registering the webhook: %w", err)
	}
	done()

	<-ctx.Done()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), webhookTimeout*time.Second)
	defer cancel()
	if err := e.server.Delete(ctx, config); client.IgnoreNotFound(err) != nil {
		log.FromContext(ctx).Error(err, "Cannot delete the ValidatingWebhookConfiguration, which the API server will ignore", "name", config.Name)
	}
	return nil
}
