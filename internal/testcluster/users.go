package testcluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"os"
	"slices"
	"time"

	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// Files in a cluster's Dir.
const (
	caFile          = "ca.crt"
	servingCertFile = "serving.crt"
	servingKeyFile  = "serving.key"
	tokenKeyFile    = "service-accounts.key"
)

// User returns a kubeconfig file and a client configuration, with no rate
// limit, for a user who has a client certificate and no rights of their own.
// A name of the form system:serviceaccount:namespace:name also gets that
// account's groups.
func (c *Cluster) User(name string, groups ...string) (kubeconfigPath string, cfg *rest.Config, err error) {
	if namespace, _, err := serviceaccount.SplitUsername(name); err == nil {
		groups = slices.Concat(groups, serviceaccount.MakeGroupNames(namespace))
	}
	certPEM, keyPEM, err := c.authority.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: name, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	if err != nil {
		return "", nil, err
	}
	const entry = "sheaf-test"
	kubeconfig := clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{entry: {Server: c.server, CertificateAuthorityData: c.authority.pem}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{entry: {ClientCertificateData: certPEM, ClientKeyData: keyPEM}},
		Contexts:       map[string]*clientcmdapi.Context{entry: {Cluster: entry, AuthInfo: entry}},
		CurrentContext: entry,
	}
	kubeconfigPath = c.path("kubeconfig-" + rand.Text()[:10])
	if err := clientcmd.WriteToFile(kubeconfig, kubeconfigPath); err != nil {
		return "", nil, err
	}
	cfg, err = clientcmd.NewDefaultClientConfig(kubeconfig, nil).ClientConfig()
	if err != nil {
		return "", nil, err
	}
	cfg.QPS = -1
	return kubeconfigPath, cfg, nil
}

// superuser is a User who may do anything, and is left out of the audit log.
func (c *Cluster) superuser(name string) (string, *rest.Config, error) {
	return c.User(name, user.SystemPrivilegedGroup, unaudited)
}

// writeCredentials makes the cluster's authority and the servers' keys.
func (c *Cluster) writeCredentials() (err error) {
	c.authority, err = newAuthority()
	if err != nil {
		return err
	}
	servingCert, servingKey, err := c.authority.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "kube-apiserver"},
		IPAddresses: []net.IP{net.ParseIP(loopback)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	if err != nil {
		return err
	}
	tokenKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	for name, data := range map[string][]byte{
		caFile:          c.authority.pem,
		servingCertFile: servingCert,
		servingKeyFile:  servingKey,
		tokenKeyFile:    tokenKey,
	} {
		if err := os.WriteFile(c.path(name), data, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// authority signs the certificates of one cluster.
type authority struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
	pem  []byte
}

func newAuthority() (*authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	ca, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "testcluster", NotBefore: time.Now().Add(-time.Hour)}, key)
	if err != nil {
		return nil, err
	}
	pem, err := cert.EncodeCertificates(ca)
	return &authority{cert: ca, key: key, pem: pem}, err
}

// issue completes the template, and signs it for a new key.
func (a *authority) issue(template *x509.Certificate) (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template.NotBefore, template.NotAfter = a.cert.NotBefore, a.cert.NotAfter
	template.KeyUsage = x509.KeyUsageDigitalSignature
	der, err := x509.CreateCertificate(rand.Reader, template, a.cert, key.Public(), a.key)
	if err != nil {
		return nil, nil, err
	}
	certPEM, err = cert.EncodeCertificates(&x509.Certificate{Raw: der})
	if err != nil {
		return nil, nil, err
	}
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return certPEM, keyPEM, err
}
