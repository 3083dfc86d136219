package pack

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sheaf.dev/sheaf/internal/bundle/reference"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

const (
	helmHook, helmWeight = "helm.sh/hook", "helm.sh/hook-weight"
	argoHook, argoWave   = "argocd.argoproj.io/hook", "argocd.argoproj.io/sync-wave"
)

// orderAnnotations become dependencies.
var orderAnnotations = []string{helmHook, helmWeight, "helm.sh/hook-delete-policy", argoHook, argoWave, "argocd.argoproj.io/hook-delete-policy"}

// stage is an object's place in the order of Helm or Argo CD.
type stage struct{ phase, wave int }

const before, during, after = -1, 0, 1

func (s stage) compare(other stage) int {
	return cmp.Or(cmp.Compare(s.phase, other.phase), cmp.Compare(s.wave, other.wave))
}

// phases are the hooks that are carried over. Of several, the first here counts, so that a first installation works.
var phases = []struct {
	hook  string
	phase int
}{
	{"crd-install", before}, {"pre-install", before}, {"post-install", after}, {"pre-upgrade", before}, {"post-upgrade", after},
	{"PreSync", before}, {"Sync", during}, {"PostSync", after},
}

// readStage reads an object's hook and its weight or wave. It returns the hooks of an object that is to be left out.
func (o *object) readStage() (leftOut string, err error) {
	annotation := func(key string) string {
		value, _, _ := unstructured.NestedFieldNoCopy(o.Object, "metadata", "annotations", key)
		text, _ := reference.Text(value)
		return strings.TrimSpace(text)
	}
	// Argo CD ignores Helm's hooks where an object has one of its own.
	written, wave := cmp.Or(annotation(argoHook), annotation(helmHook)), annotation(argoWave)
	if written != "" {
		wave = cmp.Or(wave, annotation(helmWeight))
	}
	o.stage.wave, err = strconv.Atoi(cmp.Or(wave, "0"))
	if err != nil {
		return "", fmt.Errorf("its weight or sync wave %q is not a whole number", wave)
	}
	hooks := strings.Split(strings.ReplaceAll(written, " ", ""), ",")
	for _, p := range phases {
		if slices.Contains(hooks, p.hook) {
			o.hook, o.stage.phase, o.once = true, p.phase, strings.HasSuffix(p.hook, "-install") && !strings.Contains(written, "-upgrade")
			if o.GetName() == "" {
				o.SetName(strings.TrimRight(o.GetGenerateName(), "-."))
				o.SetGenerateName("")
			}
			return "", nil
		}
	}
	return written, nil
}

// runs reports whether the object is a hook that runs to its end.
func (o *object) runs() bool { return o.hook && o.is("Job.batch", "Pod") }

// setHookPolicies makes a Job or Pod that was a hook behave as it did.
func (o *object) setHookPolicies(r *v1.Resource) {
	if !o.runs() {
		return
	}
	if o.is("Pod") {
		r.ReadyWhen, r.UpdatePolicy = `self.status.phase == "Succeeded"`, v1.UpdateRecreate
		r.FailedWhen = `self.status.phase == "Failed"`
	}
	// The object itself is then the record that it has run.
	if o.once {
		r.UpdatePolicy = v1.UpdateCreateOnly
		unstructured.RemoveNestedField(o.Object, "spec", "ttlSecondsAfterFinished")
	}
}
