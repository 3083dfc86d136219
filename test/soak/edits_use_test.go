package soak

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// mount starts a pod that uses a claim. No scheduler takes the pod, so Kubernetes itself does not protect the claim.
func (s *soak) mount(b *bundle) bool {
	o := s.own(b, func(o *object) bool { return o.kind == claims && !o.mounted && !o.retain && o.uid != "" })
	if o != nil {
		s.apply(pods, manifest(pods, o.name, "", fmt.Sprintf(`spec: {schedulerName: none, containers: [{name: main, image: example.invalid/app}],
			volumes: [{name: data, persistentVolumeClaim: {claimName: %s}}]}`, o.name)))
		o.mounted = true
	}
	return o != nil
}

func (s *soak) dropMounted(b *bundle) bool {
	s.mount(b)
	o := s.own(b, func(o *object) bool { return o.mounted && !o.retain })
	if o != nil {
		s.dropObject(o)
	}
	return o != nil
}

func (s *soak) unmount(b *bundle) bool {
	o := pick(s.edits, s.where(func(o *object) bool { return o.bundle == b && o.mounted }))
	if o != nil {
		s.release(o)
	}
	return o != nil
}

func (s *soak) release(o *object) {
	s.remove(pods, o.name)
	o.mounted = false
	if !o.declared {
		o.undeclare()
	}
}

// restore copies a Bundle with its status into another namespace. The copy is
// suspended, or it would rightly create the objects that the original drops.
func (s *soak) restore(b *bundle) bool {
	if s.own(b, func(o *object) bool { return o.kind == farMaps && o.uid != "" }) == nil {
		return false
	}
	stored := s.list(bundles)
	original := stored[slices.IndexFunc(stored, func(live unstructured.Unstructured) bool { return live.GetName() == b.name })]
	restored := manifest(copies, s.fresh("copy"), "finalizers: ["+v1.Finalizer+"]", "spec: "+inline(original.Object["spec"]))
	must(unstructured.SetNestedField(restored.Object, true, "spec", "suspend"))
	s.apply(copies, restored)
	s.await("the copy's status", func(ctx context.Context) error {
		patch := []byte(`{"status": ` + inline(original.Object["status"]) + `}`)
		_, err := s.client(copies).Patch(ctx, restored.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		return err
	})
	return true
}

func (s *soak) deleteCopies(*bundle) bool {
	all := s.list(copies)
	for _, restored := range all {
		s.remove(copies, restored.GetName())
	}
	return len(all) > 0
}
