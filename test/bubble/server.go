package bubble

import (
	"context"
	"errors"
	"flag"
	"log"
	"net/http"
	"os"
	"path"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"sheaf.dev/sheaf/internal/server/crdinstall"
	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// gcPercent trades memory for time, in the tests and in the server.
const gcPercent = 400

// Options say what all tests of a package share.
type Options struct {
	// Prepare, if set, creates objects that stay for all tests.
	Prepare func(context.Context, *rest.Config) error
	// KeptCRDs outlive the test that creates them.
	KeptCRDs []string
	// DropEvents answers each write of an event without asking the server.
	DropEvents bool
}

// apiServer is the server of all tests. Its clients bypass the journal, and are for use outside a bubble.
type apiServer struct {
	*testcluster.Cluster
	Options
	client  kubernetes.Interface
	dynamic dynamic.Interface
	roles   roles
	// transports are by user name.
	transports map[string]http.RoundTripper
	probes     int
}

var server *apiServer

// Main starts the server, and runs the tests. Call it from TestMain.
func Main(m *testing.M, o Options) {
	flag.Parse()
	openLines()
	captureLogs()
	debug.SetGCPercent(gcPercent)
	utilruntime.ErrorHandlers = nil // They compare the clocks of different bubbles.
	http.DefaultTransport.(*http.Transport).RegisterProtocol(scheme, router{})
	if err := errors.Join(os.Setenv("GOGC", strconv.Itoa(gcPercent)), os.Setenv("KUBE_FEATURE_WatchListClient", "false"), runTests(m, o)); err != nil {
		log.Fatal(err)
	}
}

func runTests(m *testing.M, o Options) (err error) {
	ctx := context.Background()
	cluster, err := testcluster.Start(ctx, testcluster.Options{
		Version: os.Getenv("SHEAF_KUBE_VERSION"), ServerOnly: true, Progress: os.Stderr,
		// No client watches the server, and the gates record the requests.
		ServerFlags: []string{"--watch-cache=false", "--audit-log-path=", "--enable-priority-and-fairness=false", "--etcd-compaction-interval=1m"},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	cfg := cluster.Config
	server = &apiServer{Cluster: cluster, Options: o, client: kubernetes.NewForConfigOrDie(cfg), dynamic: dynamic.NewForConfigOrDie(cfg), transports: map[string]http.RoundTripper{}}
	kinds := []string{v1.BundleKind.Kind, v1.BundleTemplateKind.Kind, v1.BundleTemplateRevisionKind.Kind}
	for _, kind := range kinds {
		server.KeptCRDs = append(server.KeptCRDs, strings.ToLower(kind)+"s."+v1.GroupVersion.Group)
	}
	err = errors.Join(crdinstall.Ensure(ctx, cfg, crdinstall.Options{Kinds: kinds}), server.awaitSchemas(ctx))
	if err == nil && o.Prepare != nil {
		err = o.Prepare(ctx, cfg)
	}
	if err == nil {
		err = server.loadRoles(ctx)
	}
	if err == nil {
		m.Run()
	}
	return err
}

// transport returns a connection on which the server knows the user.
func (s *apiServer) transport(user string, groups []string) (http.RoundTripper, error) {
	if known := s.transports[user]; known != nil {
		return known, nil
	}
	_, cfg, err := s.User(user, groups...)
	if err != nil {
		return nil, err
	}
	cfg.DisableCompression, cfg.NextProtos = true, []string{"http/1.1"} // These cost the least.
	s.transports[user], err = rest.TransportFor(cfg)
	return s.transports[user], err
}

// reset removes all that was created after a revision of etcd.
func (s *apiServer) reset(ctx context.Context, revision int64) error {
	err := s.EraseSince(ctx, revision, func(key string) bool {
		return strings.Contains(key, "/customresourcedefinitions/") && slices.Contains(s.KeptCRDs, path.Base(key))
	})
	return errors.Join(err, s.aggregate(ctx, nil))
}
