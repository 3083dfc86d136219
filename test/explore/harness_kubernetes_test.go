package explore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	jobImage = ".spec.template.spec.containers[0].image"
	// A Job whose image has one of these words fails, or runs until the test ends it. Any other succeeds at once.
	fails, hangs = "fails", "hangs"

	claimProtection = "kubernetes.io/pvc-protection"
)

// playKubernetes stands in for the controllers of Kubernetes, for one round.
func (w *world) playKubernetes() {
	for _, k := range w.keys() {
		switch obj := w.get(k); {
		case obj == nil:
		case k.resource == crds:
			w.followCRD(k)
		case w.collect(k, obj):
		case k.resource == claims && field(obj, ".status.phase") != "Bound":
			w.patchAs(standIn, k, "status: {phase: Bound}", "status")
		case k.resource == jobs && field(obj, ".status.startTime") == "":
			w.runJob(k, field(obj, jobImage))
		}
	}
}

// collect is the garbage collector, and reports whether it has acted on the object.
func (w *world) collect(k key, obj *object) bool {
	if obj.GetDeletionTimestamp() == nil {
		owners := obj.GetOwnerReferences()
		garbage := len(owners) > 0 && !slices.ContainsFunc(owners, func(ref metav1.OwnerReference) bool { return w.hasUID(ref.UID) })
		if garbage {
			w.deleteAs(standIn, k, metav1.DeletePropagationBackground)
		}
		return garbage
	}
	dependents := slices.DeleteFunc(w.keys(), func(other key) bool {
		found := w.get(other)
		return found == nil || !slices.ContainsFunc(found.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == obj.GetUID() })
	})
	finalizers := slices.DeleteFunc(obj.GetFinalizers(), func(name string) bool {
		for _, dependent := range dependents {
			switch name {
			case metav1.FinalizerOrphanDependents:
				w.patchAs(standIn, dependent, "metadata: {ownerReferences: null}")
			case metav1.FinalizerDeleteDependents:
				w.deleteAs(standIn, dependent, metav1.DeletePropagationBackground)
			}
		}
		return name == metav1.FinalizerOrphanDependents || name == metav1.FinalizerDeleteDependents || name == claimProtection
	})
	for _, name := range slices.DeleteFunc(obj.GetFinalizers(), func(name string) bool { return slices.Contains(finalizers, name) }) {
		w.removeFinalizer(k, name)
	}
	return true
}

func (w *world) removeFinalizer(k key, name string) {
	synctest.Wait() // The controller may be removing its own.
	if obj := w.get(k); obj != nil {
		rest, err := json.Marshal(slices.DeleteFunc(obj.GetFinalizers(), func(other string) bool { return other == name }))
		require.NoError(w.t, err)
		w.patchAs(standIn, k, fmt.Sprintf("metadata: {finalizers: %s}", rest))
	}
}

func (w *world) runJob(k key, image string) {
	w.patchAs(standIn, k, fmt.Sprintf("status: {startTime: %q, active: 1, ready: 1}", time.Now().UTC().Format(time.RFC3339)), "status")
	if !strings.Contains(image, hangs) {
		w.finishJob(k, !strings.Contains(image, fails))
	}
}

// finishJob ends a Job that is running.
func (w *world) finishJob(k key, succeeds bool) {
	if w.field(k, ".status.active") != "1" {
		return
	}
	status := `failed: 1, conditions: [{type: FailureTarget, status: "True"}, {type: Failed, status: "True"}]`
	if succeeds {
		status = fmt.Sprintf(`succeeded: 1, completionTime: %q, conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]`, time.Now().UTC().Format(time.RFC3339))
	}
	w.patchAs(standIn, k, "status: {active: 0, ready: 0, "+status+"}", "status")
}

// followCRD records what the server does by itself with a CRD: it establishes a new one, and deletes the objects of a deleted one.
func (w *world) followCRD(k key) {
	instances := apps
	instances.Resource, _, _ = strings.Cut(k.name, ".")
	for w.get(k) != nil && !w.crdAtRest(k, instances.Resource) {
		_, err := w.client(standIn, crds).List(context.Background(), metav1.ListOptions{Limit: 1}) // It gives the server time.
		require.NoError(w.t, err)
		w.mu.Lock()
		for other := range w.objects {
			if other == k || other.resource == instances {
				err = errors.Join(err, w.reread(standIn, other))
			}
		}
		w.mu.Unlock()
		require.NoError(w.t, err)
	}
	if crd := w.get(k); crd != nil && k == appCRD && crd.GetDeletionTimestamp() == nil && crd.GetGeneration() != w.served {
		w.served = crd.GetGeneration()
		w.awaitSchema()
	}
}

// awaitSchema returns when the server prunes the input storage as the CRD of apps says.
func (w *world) awaitSchema() {
	probe := &object{}
	require.NoError(w.t, probe.UnmarshalJSON(w.json(instanceManifest(key{apps, "probe"}, "storage: true"))))
	for {
		answer, err := w.client(standIn, apps).Create(context.Background(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil && (field(answer, ".spec.storage") == "") == (w.field(appCRD, ".spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.storage") == "") {
			return
		}
	}
}

func (w *world) crdAtRest(k key, resource string) bool {
	if w.get(k).GetDeletionTimestamp() == nil {
		return w.field(k, `.status.conditions[?(@.type=="Established")].status`) == "True"
	}
	instances := slices.DeleteFunc(w.keys(), func(other key) bool { return other.resource.Resource != resource })
	return len(instances) > 0 && !slices.ContainsFunc(instances, func(other key) bool { return w.get(other).GetDeletionTimestamp() == nil })
}
