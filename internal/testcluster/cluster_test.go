package testcluster_test

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"sheaf.dev/sheaf/internal/testcluster"
)

const (
	namespace = metav1.NamespaceDefault
	patience  = time.Minute
	poll      = 50 * time.Millisecond
)

var (
	kubeVersion = os.Getenv("SHEAF_KUBE_VERSION")
	hold        = flag.Bool("hold", false, "start a cluster, print its address and folder, and wait to be killed")
)

func TestMain(m *testing.M) {
	flag.Parse()
	if !*hold {
		os.Exit(m.Run())
	}
	c, err := testcluster.Start(context.Background(), testcluster.Options{Version: kubeVersion})
	if err != nil {
		panic(err)
	}
	fmt.Println(strings.TrimPrefix(c.Config.Host, "https://"), c.Dir)
	_, _ = io.Copy(io.Discard, os.Stdin)
	_ = c.Stop()
}

func TestCluster(t *testing.T) {
	c, err := testcluster.Start(t.Context(), testcluster.Options{Version: kubeVersion, Nodes: 2, Progress: t.Output()})
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, c.Stop())
		assert.NoDirExists(t, c.Dir)
		assert.False(t, listening(strings.TrimPrefix(c.Config.Host, "https://")))
	})
	admin := kubernetes.NewForConfigOrDie(c.Config)

	t.Run("it is the version asked for", func(t *testing.T) {
		v, err := admin.Discovery().ServerVersion()
		require.NoError(t, err)
		assert.Regexp(t, `^v1\.\d+\.\d+`, v.GitVersion)
		assert.Contains(t, v.GitVersion, kubeVersion)
	})
	t.Run("each request of a user is recorded once", func(t *testing.T) { testAudit(t, c, admin) })
	t.Run("a service account's token signs in", func(t *testing.T) { testToken(t, c, admin) })
	t.Run("the label picks a pod's fate", func(t *testing.T) { testPodLabel(t, admin) })
	t.Run("a program's exit ends a wait", func(t *testing.T) {
		require.NoError(t, c.Run("quitter", "/bin/sh", "-c", "echo last words"))
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		require.ErrorContains(t, c.Await(ctx, "nothing", func(context.Context) error { return io.EOF }), "last words")
	})
}

func testAudit(t *testing.T, c *testcluster.Cluster, admin kubernetes.Interface) {
	ctx := t.Context()
	_, cfg, err := c.User("ann", "editors")
	require.NoError(t, err)
	maps := kubernetes.NewForConfigOrDie(cfg).CoreV1().ConfigMaps(namespace)
	_, err = maps.Get(ctx, "a", metav1.GetOptions{})
	require.True(t, apierrors.IsForbidden(err), "got %v", err)

	_, err = admin.RbacV1().RoleBindings(namespace).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "editors"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "edit"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: "editors"}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		_, err := maps.Get(ctx, "a", metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	}, patience, poll)
	before, err := c.Requests("ann")
	require.NoError(t, err)
	require.NotEmpty(t, before)
	assert.Equal(t, http.StatusForbidden, before[0].Code)

	// The server ends this watch, and so logs it a second time. With no
	// resourceVersion, it also fails if featureGates is wrong.
	w, err := maps.Watch(ctx, metav1.ListOptions{TimeoutSeconds: new(int64(1))})
	require.NoError(t, err)
	for event := range w.ResultChan() {
		require.NotEqual(t, watch.Error, event.Type, "%v", event.Object)
	}
	_, err = maps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, metav1.CreateOptions{})
	require.NoError(t, err)

	all, err := c.Requests("ann")
	require.NoError(t, err)
	since := all[len(before):]
	require.Len(t, since, 2)
	assert.Equal(t, "watch", since[0].Verb)
	assert.Equal(t, testcluster.Request{
		Verb: "create", Resource: "configmaps", Namespace: namespace, Name: "a",
		URI: "/api/v1/namespaces/default/configmaps", Code: http.StatusCreated,
	}, since[1])
}

func testToken(t *testing.T, c *testcluster.Cluster, admin kubernetes.Interface) {
	token, err := admin.CoreV1().ServiceAccounts(namespace).CreateToken(t.Context(), "default", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	require.NoError(t, err)
	cfg := rest.AnonymousClientConfig(c.Config)
	cfg.BearerToken = token.Status.Token
	_, err = kubernetes.NewForConfigOrDie(cfg).CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{})
	require.ErrorContains(t, err, `User "system:serviceaccount:default:default" cannot list`)
}

func testPodLabel(t *testing.T, admin kubernetes.Interface) {
	ctx, pods := t.Context(), admin.CoreV1().Pods(namespace)
	fates := []struct {
		label string
		phase corev1.PodPhase
		ready bool
	}{
		// The pods that must stand still come first, so they have had their turn
		// by the time that the last is done.
		{testcluster.PodPending, corev1.PodPending, false},
		{testcluster.PodRunning, corev1.PodRunning, true},
		{testcluster.PodCrashLoop, corev1.PodRunning, false},
		{testcluster.PodFail, corev1.PodFailed, false},
		{"other", corev1.PodSucceeded, false},
	}
	await := func(job string, phase corev1.PodPhase, ready bool) (name string) {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: "job-name=" + job})
			require.NoError(t, err)
			require.Len(t, list.Items, 1)
			pod := list.Items[0]
			require.NotEmpty(t, pod.Spec.NodeName)
			require.Equal(t, phase, pod.Status.Phase)
			require.Equal(t, ready, len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].Ready)
			name = pod.Name
		}, patience, poll, job)
		return name
	}

	for _, fate := range fates {
		_, err := admin.BatchV1().Jobs(namespace).Create(ctx, &batchv1.Job{
			ObjectMeta: metav1.ObjectMeta{Name: fate.label},
			Spec: batchv1.JobSpec{BackoffLimit: new(int32(0)), Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{testcluster.PodLabel: fate.label}},
				Spec: corev1.PodSpec{
					RestartPolicy: corev1.RestartPolicyNever,
					Containers:    []corev1.Container{{Name: "main", Image: "busybox"}},
				},
			}},
		}, metav1.CreateOptions{})
		require.NoError(t, err)
		await(fate.label, fate.phase, fate.ready)
	}
	for _, fate := range fates[:2] {
		name := await(fate.label, fate.phase, fate.ready)
		unlabel := fmt.Appendf(nil, `{"metadata":{"labels":{%q:null}}}`, testcluster.PodLabel)
		_, err := pods.Patch(ctx, name, types.MergePatchType, unlabel, metav1.PatchOptions{})
		require.NoError(t, err)
		await(fate.label, corev1.PodSucceeded, false)
	}
}

func TestServersDieWithAKilledParent(t *testing.T) {
	parent := exec.CommandContext(t.Context(), os.Args[0], "-hold")
	parent.Stderr = t.Output()
	_, err := parent.StdinPipe()
	require.NoError(t, err)
	stdout, err := parent.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, parent.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	address, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	require.True(t, listening(address))

	require.NoError(t, parent.Process.Kill())
	require.Error(t, parent.Wait())
	require.Eventually(t, func() bool { return !listening(address) }, patience, poll)
}

func TestAnIncompleteFolderIsRefused(t *testing.T) {
	t.Setenv("SHEAF_KUBE_BIN", t.TempDir())
	_, err := testcluster.Fetch(t.Context(), testcluster.Options{})
	require.ErrorContains(t, err, "$SHEAF_KUBE_BIN")
	require.ErrorContains(t, err, "etcd")
}

func listening(address string) bool {
	conn, err := net.Dial("tcp", address)
	if err == nil {
		conn.Close()
	}
	return err == nil
}
