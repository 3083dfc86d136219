package explore

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"testing"

	"github.com/go-logr/logr"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"sheaf.dev/sheaf/internal/server/crdinstall"
	"sheaf.dev/sheaf/internal/testcluster"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// lines is how many requests can be on their way to the server at once.
const lines = 32

// outside connects the bubbles to the server. A channel that was made outside a bubble keeps that
// bubble's clock still while a goroutine waits on it, so a request takes no time.
var outside = make(chan line, lines)

type line struct {
	requests chan *http.Request
	answers  chan answer
}

type answer struct {
	response *http.Response
	body     []byte
	err      error
}

func TestMain(m *testing.M) {
	flag.Parse()
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())
	utilruntime.ErrorHandlers = nil // They compare the clocks of different bubbles.
	if err := errors.Join(os.Setenv("GOGC", "100"), os.Setenv("KUBE_FEATURE_WatchListClient", "false"), runTests(m)); err != nil {
		log.Fatal(err)
	}
}

func runTests(m *testing.M) (err error) {
	ctx := context.Background()
	cluster, err := testcluster.Start(ctx, testcluster.Options{Version: os.Getenv("SHEAF_KUBE_VERSION"), ServerOnly: true, Progress: os.Stderr})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	cluster.Config.DisableCompression = true
	transport, transportErr := rest.TransportFor(cluster.Config)
	server, urlErr := url.Parse(cluster.Config.Host)
	kinds := []string{v1.BundleKind.Kind, v1.BundleTemplateKind.Kind, v1.BundleTemplateRevisionKind.Kind}
	if err := errors.Join(transportErr, urlErr, crdinstall.Ensure(ctx, cluster.Config, crdinstall.Options{Kinds: kinds})); err != nil {
		return err
	}
	for range lines {
		l := line{make(chan *http.Request), make(chan answer)}
		outside <- l
		go l.serve(transport, server)
	}
	m.Run()
	return nil
}

func (l line) serve(transport http.RoundTripper, server *url.URL) {
	for request := range l.requests {
		request.URL.Scheme, request.URL.Host, request.Host = server.Scheme, server.Host, ""
		response, err := transport.RoundTrip(request)
		a := answer{response: response, err: err}
		if err == nil {
			a.body, a.err = io.ReadAll(response.Body)
			response.Body.Close()
			response.Body = io.NopCloser(bytes.NewReader(a.body))
		}
		l.answers <- a
	}
}

// send takes a request out of the bubble. It must have no context of the bubble.
func send(request *http.Request) answer {
	l := <-outside
	defer func() { outside <- l }()
	l.requests <- request
	return <-l.answers
}
