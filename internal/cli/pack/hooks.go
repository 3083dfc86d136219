package pack

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/reference"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	helmHook, helmWeight, helmDeletion = "helm.sh/hook", "helm.sh/hook-weight", "helm.sh/hook-delete-policy"
	argoHook, argoWave                 = "argocd.argoproj.io/hook", "argocd.argoproj.io/sync-wave"
)

// orderAnnotations become dependencies.
var orderAnnotations = []string{helmHook, helmWeight, helmDeletion, argoHook, argoWave, "argocd.argoproj.io/hook-delete-policy"}

// Occasion says whether Helm's install hooks or its upgrade hooks run. If it is empty, as for manifests from a pipe, both run.
type Occasion string

// Occasions.
const (
	Install Occasion = "install"
	Upgrade Occasion = "upgrade"
)

// stage is an object's place in the order of Helm or Argo CD. name is set only for a Job or Pod that is a Helm hook.
type stage struct {
	phase, wave int
	name        string
}

const before, during, after = -1, 0, 1

func (s stage) compare(other stage) int {
	return cmp.Or(cmp.Compare(s.phase, other.phase), cmp.Compare(s.wave, other.wave), cmp.Compare(s.name, other.name))
}

// phases are the hooks that a Bundle supports. If an object has several that fit the occasion, the first in this list counts.
var phases = []struct {
	hook     string
	phase    int
	occasion Occasion
}{
	{"crd-install", before, Install}, {"pre-install", before, Install}, {"post-install", after, Install},
	{"pre-upgrade", before, Upgrade}, {"post-upgrade", after, Upgrade},
	{"presync", before, ""}, {"sync", during, ""}, {"postsync", after, ""},
}

func (o *object) annotation(key string) string {
	value, _, _ := unstructured.NestedFieldNoCopy(o.Object, "metadata", "annotations", key)
	text, _ := reference.Text(value)
	return strings.TrimSpace(text)
}

func words(list string) []string {
	return strings.Split(strings.ToLower(strings.ReplaceAll(list, " ", "")), ",")
}

// readStage reads an object's hook and its weight or wave. It says why an object is to be left out.
func (o *object) readStage(occasion Occasion) (leftOut string, err error) {
	// Argo CD ignores Helm's hooks where an object has one of its own, and Helm knows only its own.
	written := cmp.Or(o.annotation(argoHook), o.annotation(helmHook))
	if occasion != "" {
		written = cmp.Or(o.annotation(helmHook), written)
	}
	ofHelm := written != "" && written == o.annotation(helmHook)
	if wave := o.annotation(argoWave); wave != "" && (!ofHelm || occasion == "") {
		if o.stage.wave, err = strconv.Atoi(wave); err != nil {
			return "", fmt.Errorf("its sync wave %q is not a whole number", wave)
		}
	} else if written != "" {
		o.stage.wave, _ = strconv.Atoi(o.annotation(helmWeight)) // Helm takes what is no number as 0.
	}

	hooks, fits := words(written), false
	for _, p := range slices.Backward(phases) {
		if !slices.Contains(hooks, p.hook) {
			continue
		}
		due := occasion == "" || p.occasion == "" || p.occasion == occasion
		if due || !fits {
			o.stage.phase = p.phase
		}
		o.hook, o.once, fits = true, p.occasion == Install && (o.once || !o.hook), fits || due
	}
	switch {
	case written != "" && !o.hook:
		return fmt.Sprintf("it is a hook (%s), and a Bundle has no such step", written), nil
	// In an upgrade, the objects of install hooks stay in the Bundle, except Jobs and Pods.
	case o.hook && !fits && (o.runs() || occasion == Install):
		return fmt.Sprintf("it is a hook (%s), and this is an %s", written, occasion), nil
	case o.hook && o.GetName() == "":
		o.SetName(strings.TrimRight(o.GetGenerateName(), "-."))
		o.SetGenerateName("")
	}
	if ofHelm && o.runs() {
		o.stage.name, o.deletion = o.GetName(), words(o.annotation(helmDeletion))
	}
	return "", nil
}

// runs reports whether the object is a hook that runs to completion: a Job or a Pod.
func (o *object) runs() bool { return o.hook && o.is("Job.batch", "Pod") }

// setHookPolicies makes an object that was a hook behave as it did.
func (o *object) setHookPolicies(r *v1.Resource) {
	if o.runs() && o.is("Pod") {
		r.ReadyWhen, r.UpdatePolicy = `self.status.phase == "Succeeded"`, v1.UpdateRecreate
		r.FailedWhen = `self.status.phase == "Failed"`
	}
	ttl := drift.Field("spec", "ttlSecondsAfterFinished")
	switch {
	// An install-only hook must not expire, because its object is the only record that it has run.
	case o.once:
		r.UpdatePolicy = v1.UpdateCreateOnly
		ttl.Set(o.Object, nil)
	case o.runs() && !o.is("Pod"):
		annotations := labels.Set{v1.AnnotationRerunOnChange: "true"}
		succeeded, failed := slices.Contains(o.deletion, "hook-succeeded"), slices.Contains(o.deletion, "hook-failed")
		if ttl.Get(o.Object) == nil && (succeeded || failed) {
			ttl.Set(o.Object, int64(0))
			if !failed {
				annotations[v1.AnnotationExpireAfter] = string(batchv1.JobComplete)
			} else if !succeeded {
				annotations[v1.AnnotationExpireAfter] = string(batchv1.JobFailed)
			}
		}
		o.SetAnnotations(labels.Merge(o.GetAnnotations(), annotations))
	}
}
