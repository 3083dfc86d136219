package testcluster

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
)

const (
	loopback     = "127.0.0.1"
	serviceRange = "10.96.0.0/16"
	podRange     = "10.244.0.1/16"

	adminUser = "testcluster:admin"
	// unaudited is the group of the administrator and of the control plane.
	unaudited = "testcluster:unaudited"
)

// startAPIServer starts etcd and the API server, and waits until they serve.
func (c *Cluster) startAPIServer(ctx context.Context, bin Binaries, flags []string) error {
	ports, err := freePorts(3)
	if err != nil {
		return err
	}
	etcd, peer, port := "http://"+loopback+":"+ports[0], "http://"+loopback+":"+ports[1], ports[2]
	c.server = "https://" + loopback + ":" + port

	if err := c.writeCredentials(); err != nil {
		return err
	}
	if err := os.WriteFile(c.path("audit-policy.yaml"), []byte(auditPolicy), 0o600); err != nil {
		return err
	}
	c.Kubeconfig, c.Config, err = c.superuser(adminUser)
	if err != nil {
		return err
	}
	c.client, err = kubernetes.NewForConfig(c.Config)
	if err != nil {
		return err
	}

	c.etcdCommand = []string{
		bin.path("etcd"),
		"--data-dir=" + c.path("etcd"),
		"--listen-client-urls=" + etcd,
		"--advertise-client-urls=" + etcd,
		"--listen-peer-urls=" + peer,
		"--initial-advertise-peer-urls=" + peer,
		"--initial-cluster=default=" + peer,
		"--unsafe-no-fsync",
	}
	if err := c.runEtcd(); err != nil {
		return err
	}
	gates, err := featureGates(ctx, bin)
	if err != nil {
		return err
	}
	c.etcd, c.apiServer = etcd, []string{
		bin.path("kube-apiserver"),
		"--feature-gates=" + gates,
		"--etcd-servers=" + etcd,
		"--bind-address=" + loopback,
		"--secure-port=" + port,
		"--advertise-address=" + loopback,
		"--endpoint-reconciler-type=none", // Endpoints may not hold a loopback address.
		"--service-cluster-ip-range=" + serviceRange,
		"--tls-cert-file=" + c.path(servingCertFile),
		"--tls-private-key-file=" + c.path(servingKeyFile),
		"--client-ca-file=" + c.path(caFile),
		"--authorization-mode=RBAC",
		"--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
		"--allow-privileged",
		"--service-account-issuer=" + c.server,
		"--service-account-key-file=" + c.path(tokenKeyFile),
		"--service-account-signing-key-file=" + c.path(tokenKeyFile),
		"--audit-policy-file=" + c.path("audit-policy.yaml"),
		"--audit-log-path=" + c.audit.path,
		"--audit-log-mode=blocking",
		"--audit-log-maxsize=1000000", // In megabytes: a rotation would lose the reader's place.
	}
	c.apiServer = append(c.apiServer, flags...)
	return c.runAPIServer(ctx)
}

func (c *Cluster) runEtcd() error { return c.Run("etcd", c.etcdCommand[0], c.etcdCommand[1:]...) }

func (c *Cluster) runAPIServer(ctx context.Context, flags ...string) error {
	if err := c.Run("kube-apiserver", c.apiServer[0], slices.Concat(c.apiServer[1:], flags)...); err != nil {
		return err
	}
	return c.Await(ctx, "the API server", func(ctx context.Context) error {
		return c.client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}

// featureGates turns streamed lists off where etcd is too old to serve them, as
// conda-forge's is. Left on, they fail every watch that names no resourceVersion.
func featureGates(ctx context.Context, bin Binaries) (string, error) {
	server, err := programVersion(ctx, bin.path("kube-apiserver"))
	if err != nil {
		return "", err
	}
	etcd, err := programVersion(ctx, bin.path("etcd"))
	if err != nil {
		return "", err
	}
	if server.AtLeast(version.MajorMinor(1, 32)) && etcd.LessThan(version.MustParseGeneric("3.5.13")) {
		return "WatchList=false", nil
	}
	return "", nil
}

// startControllers starts the controller manager, the scheduler and kwok, and
// waits until pods can be created and the standard roles are filled in.
func (c *Cluster) startControllers(ctx context.Context, bin Binaries) error {
	served, err := programVersion(ctx, bin.path("kube-apiserver"))
	if err != nil {
		return err
	}
	common := []string{"--leader-elect=false", "--secure-port=0", "--kube-api-qps=2000", "--kube-api-burst=4000"}
	if served.LessThan(version.MajorMinor(1, 23)) {
		common = append(common, "--port=0") // These serve plain HTTP on every interface by default.
	}
	stages, err := c.writeStages(ctx)
	if err != nil {
		return err
	}

	for _, component := range []struct {
		name, program string
		args          []string
	}{
		{"kube-controller-manager", bin.path("kube-controller-manager"), slices.Concat(common, []string{
			"--root-ca-file=" + c.path(caFile),
			"--service-account-private-key-file=" + c.path(tokenKeyFile),
			"--flex-volume-plugin-dir=" + c.path("volume-plugins"), // The default is made under /usr.
		})},
		{"kube-scheduler", bin.path("kube-scheduler"), common},
		{"kwok", bin.Kwok, []string{
			"--config=" + stages,
			"--manage-all-nodes",
			"--node-lease-duration-seconds=40",
			"--cidr=" + podRange,
		}},
	} {
		kubeconfig, _, err := c.superuser("system:" + component.name)
		if err != nil {
			return err
		}
		args := slices.Concat(component.args, []string{"--kubeconfig=" + kubeconfig})
		c.controllers[component.name] = append([]string{component.program}, args...)
		if err := c.Run(component.name, component.program, args...); err != nil {
			return err
		}
	}
	return c.Await(ctx, "the controller manager", c.controllersAtWork)
}

func (c *Cluster) controllersAtWork(ctx context.Context) error {
	if _, err := c.client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{}); err != nil {
		return err
	}
	// The roles are aggregated in steps: view into edit, and edit into admin.
	admin, err := c.client.RbacV1().ClusterRoles().Get(ctx, "admin", metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, rule := range admin.Rules {
		if slices.Contains(rule.Resources, "configmaps") && slices.Contains(rule.Verbs, "get") {
			return nil
		}
	}
	return errors.New("the standard roles are not aggregated yet")
}

// freePorts returns distinct loopback ports that were free a moment ago.
func freePorts(n int) ([]string, error) {
	ports := make([]string, n)
	for i := range ports {
		l, err := net.Listen("tcp", loopback+":0")
		if err != nil {
			return nil, err
		}
		defer l.Close() // Held until all are chosen, so that they differ.
		_, ports[i], err = net.SplitHostPort(l.Addr().String())
		if err != nil {
			return nil, err
		}
	}
	return ports, nil
}
