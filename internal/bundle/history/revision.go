// Package history keeps a Bundle's earlier specs, and decides when one of them runs in place of the spec.
package history

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sheaf.dev/sheaf/internal/kube"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	// LabelOf holds the Bundle's UID on the Secret of each revision. It is not the label that
	// informers select on, so the controller does not keep revisions in memory.
	LabelOf = "sheaf.dev/history-of"

	longestCause     = 200
	secretType       = "sheaf.dev/revision"
	specKey, saltKey = "spec.json.gz", "salt"
)

// ErrUnusable is in the error about a revision whose Secret is gone or altered.
var ErrUnusable = errors.New("it cannot be used")

// SecretName names the Secret of a revision.
func SecretName(b *v1.Bundle, revision int64) string {
	return fmt.Sprintf("sheaf-%s-%d", b.UID, revision)
}

// NewRevision returns the Bundle's spec as the revision that follows those of a status, with its Secret.
func NewRevision(b *v1.Bundle, s v1.BundleStatus, now time.Time) (v1.Revision, *corev1ac.SecretApplyConfiguration) {
	var packed bytes.Buffer
	spec := b.Spec
	spec.Release = v1.Release{}
	// API types marshal, and a buffer takes every write.
	out := gzip.NewWriter(&packed)
	_ = json.NewEncoder(out).Encode(spec)
	_ = out.Close()
	data := map[string][]byte{specKey: packed.Bytes(), saltKey: []byte(rand.Text())}

	r := v1.Revision{Revision: Latest(s).Revision + 1, ReadyAt: *kube.Timestamp(now), Digest: digestOf(data), Generation: b.Generation}
	r.ChangeCause = verdict.Shorten(b.Annotations[v1.AnnotationChangeCause], longestCause)
	owner := metav1ac.OwnerReference().WithAPIVersion(v1.GroupVersion.String()).WithKind(v1.BundleKind.Kind).WithName(b.Name).WithUID(b.UID)
	return r, corev1ac.Secret(SecretName(b, r.Revision), b.Namespace).WithType(secretType).WithData(data).
		WithLabels(map[string]string{LabelOf: string(b.UID)}).WithOwnerReferences(owner)
}

func digestOf(data map[string][]byte) string {
	mac := hmac.New(sha256.New, data[saltKey])
	mac.Write(data[specKey])
	return fmt.Sprintf("%.16x", mac.Sum(nil))
}

// Packed is a compressed spec that has been checked against its digest.
type Packed []byte

// Read gets a revision from its Secret.
func Read(ctx context.Context, reader client.Reader, b *v1.Bundle, r v1.Revision) (Packed, error) {
	var secret corev1.Secret
	name := SecretName(b, r.Revision)
	switch err := reader.Get(ctx, client.ObjectKey{Namespace: b.Namespace, Name: name}, &secret); {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("its Secret %s is gone, so %w", name, ErrUnusable)
	case err != nil:
		return nil, err
	case digestOf(secret.Data) != r.Digest:
		return nil, fmt.Errorf("its Secret %s has been altered, so %w", name, ErrUnusable)
	}
	return secret.Data[specKey], nil
}

// Spec unpacks the spec.
func (p Packed) Spec() (spec v1.BundleSpec, err error) {
	in, err := gzip.NewReader(bytes.NewReader(p))
	if err != nil {
		return spec, err
	}
	err = json.NewDecoder(in).Decode(&spec)
	return spec, err
}

// Latest returns the newest revision, or the zero value.
func Latest(s v1.BundleStatus) (r v1.Revision) {
	if len(s.History) > 0 {
		r = s.History[len(s.History)-1]
	}
	return r
}

// Find returns the revision of a number.
func Find(s v1.BundleStatus, number int64) (v1.Revision, error) {
	var stored []string
	for _, r := range s.History {
		if r.Revision == number {
			return r, nil
		}
		stored = append(stored, strconv.FormatInt(r.Revision, 10))
	}
	return v1.Revision{}, fmt.Errorf("the history has no revision %d; it has %s", number, cmp.Or(strings.Join(stored, ", "), "none"))
}

// Expired returns the revisions that exceed spec.history.limit. It never returns the one that the Bundle is
// rolled back to, nor the newest one while spec.history is set.
func Expired(b *v1.Bundle, s v1.BundleStatus) []v1.Revision {
	if b.Spec.History == nil {
		return slices.DeleteFunc(slices.Clone(s.History), func(r v1.Revision) bool { return r.Revision == s.RolledBackTo })
	}
	excess := len(s.History) - int(cmp.Or(b.Spec.History.Limit, v1.DefaultHistoryLimit))
	old := slices.DeleteFunc(slices.Clone(s.History), func(r v1.Revision) bool {
		return r.Revision == s.RolledBackTo || r.Revision == Latest(s).Revision
	})
	return old[:min(max(excess, 0), len(old))]
}
