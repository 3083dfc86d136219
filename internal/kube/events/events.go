// Package events records core/v1 events, which every supported server has.
package events

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// remembered is how many objects' events are kept, to merge repeats. Each takes some kilobytes.
const remembered = 256

// spamKey gives each reason its own allowance, so that many events of one reason cannot silence the others.
func spamKey(e *corev1.Event) string { return string(e.InvolvedObject.UID) + e.Reason }

// NewRecorder returns a recorder that sends events until the manager stops.
func NewRecorder(mgr manager.Manager) (record.EventRecorder, error) {
	core, err := coreclient.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	broadcaster := record.NewBroadcaster(record.WithCorrelatorOptions(record.CorrelatorOptions{LRUCacheSize: remembered, SpamKeyFunc: spamKey}))
	broadcaster.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: core.Events("")})
	return broadcaster.NewRecorder(mgr.GetScheme(), corev1.EventSource{Component: v1.FieldManager}),
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
			<-ctx.Done()
			broadcaster.Shutdown()
			return nil
		}))
}
