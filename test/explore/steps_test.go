package explore

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// op is something that a person does, or that happens to the controller.
type op string

const (
	opApply    op = "apply"    // a spec of the Bundle shop, or the inputs of a tenant
	opPublish  op = "publish"  // a change of the template
	opVersion  op = "version"  // the template's version changes, and v1 stays served
	opInput    op = "input"    // an input with a default joins the template, or leaves it
	opTwin     op = "twin"     // an instance of another kind with a tenant's name is created, or deleted
	opRollBack op = "rollBack" // by hand
	opRetry    op = "retry"
	opSuspend  op = "suspend"
	opPin      op = "pin"
	opSkip     op = "skip"
	opFinish   op = "finish" // the Jobs that hang
	opDelete   op = "delete"
	opLose     op = "lose"   // someone deletes what Sheaf has written
	opNarrow   op = "narrow" // an input is taken out of the CRD while the controller is down
	opRestore  op = "restore"
	opLinger   op = "linger" // a finalizer keeps an owner's Jobs or claims from going until the next heal
	opHold     op = "hold"
	opCrash    op = "crash"
	opStop     op = "stop"
	opHeal     op = "heal" // the controller runs, no watch is held, and nothing lingers
	opWait     op = "wait"
)

// step can be played in any state, so that every part of a sequence is a sequence.
type step struct {
	op op
	// who is "shop", a tenant's name or "template".
	who   string
	shape shape
	// what and n are the op's arguments, and on is its switch.
	what string
	n    int
	on   bool
	// hurried says that the next step follows before any time has passed.
	hurried bool
}

var zeroField = regexp.MustCompile(`, \w+:(""|0|false|shape\{(\w+:(""|false))?\})|\b\w+:(""|false), `)

// String returns the step as Go source.
func (s step) String() string {
	text := strings.TrimPrefix(strings.ReplaceAll(fmt.Sprintf("%#v", s), "explore.", ""), "step")
	for zeroField.MatchString(text) {
		text = zeroField.ReplaceAllString(text, "")
	}
	return text
}

func (s step) subject() key {
	switch s.who {
	case "shop":
		return shop
	case "template":
		return template
	}
	return key{apps, s.who}
}

// play does a step, and reports whether the state allowed it.
func (w *world) play(s step) bool {
	k := s.subject()
	exists := w.get(k) != nil && w.get(k).GetDeletionTimestamp() == nil
	switch s.op {
	case opApply:
		return w.applyShape(k, s)
	case opPublish:
		w.design.content = appTemplate(s.shape, s.what)
		w.apply(template, w.design.manifest())
	case opVersion, opInput:
		return w.redesign(s)
	case opTwin:
		return w.setTwin(key{twins, s.who}, s.on)
	case opRollBack:
		return exists && w.controller != nil && !w.Holding() && w.requestRollback(k, s.on)
	case opRetry:
		w.annotate(k, v1.AnnotationRetry, strconv.Itoa(len(w.Since(0))))
	case opSuspend:
		w.patch(shop, fmt.Sprintf("spec: {suspend: %t}", s.on))
	case opPin:
		w.annotate(k, v1.AnnotationTemplateRevision, strings.TrimPrefix(strconv.Itoa(s.n), "0"))
	case opSkip:
		w.patch(k, "metadata: {labels: {skip: "+map[bool]string{true: "me", false: "null"}[s.on]+"}}")
	case opFinish:
		for _, job := range w.keysOf(jobs, "") {
			w.FinishJob(job.full(), s.on)
		}
	case opDelete:
		w.deleteAs(person, k, metav1.DeletionPropagation(s.what))
	case opLose:
		return w.lose(s)
	case opNarrow:
		return w.narrow()
	case opRestore:
		return exists && w.restore()
	case opHold:
		w.Hold(s.what)
	case opCrash:
		if w.controller != nil {
			w.controller.CrashAfter(s.n)
		}
	case opStop:
		w.stop()
	case opLinger:
		for _, k := range w.keysOf(map[string]schema.GroupVersionResource{"jobs": jobs, "claims": claims}[s.what], s.who+"-") {
			w.setLingering(k, true)
		}
	case opHeal:
		for _, k := range w.keys() {
			w.setLingering(k, false)
		}
		w.Hold()
		w.start()
	case opWait:
		w.advance(time.Duration(s.n) * time.Second)
	}
	return true
}

func (w *world) redesign(s step) bool {
	switch {
	case w.design.content == "":
		return false
	case s.op == opVersion:
		w.design.version = s.what
	default:
		w.design.hasLevel = s.on
	}
	w.apply(template, w.design.manifest())
	return true
}

func (w *world) setTwin(k key, exists bool) bool {
	switch {
	case !exists:
		w.remove(k)
	case w.get(k) != nil:
		return false
	default:
		w.apply(k, instanceManifest(k, ""))
	}
	return true
}

// bundleOf returns the Bundle of the shop or of a tenant.
func (w *world) bundleOf(who string) key {
	if long := (key{bundles, "app-" + who}); w.get(long) != nil {
		return long
	}
	return key{bundles, who}
}

func (w *world) applyShape(k key, s step) bool {
	switch {
	case w.get(k) != nil && w.get(k).GetDeletionTimestamp() != nil:
		return false
	case k == shop:
		w.apply(shop, bundleManifest("shop", s.shape.spec("shop")))
	case w.field(template, ".status.revision") == "":
		return false
	default:
		w.apply(k, instanceManifest(k, fmt.Sprintf("schema: %q, code: %q, storage: %t", s.shape.run(), s.shape.code, s.shape.claim != "")))
	}
	return true
}

// requestRollback asks for the revision before the one that runs, as the command does.
func (w *world) requestRollback(k key, force bool) bool {
	obj := w.get(k)
	stored := strings.Fields(field(obj, ".status.history[*].revision"))
	if k == template {
		number, _ := strconv.Atoi(field(obj, ".status.revision"))
		stored = []string{strconv.Itoa(number - 1), ""}
	} else if reason(obj) != v1.ReasonReady {
		stored = append(stored, "")
	}
	if len(stored) < 2 || reason(obj) == "" || reason(w.get(w.bundleOf(k.name))) == "" && k != template {
		return false
	}
	w.annotate(k, v1.AnnotationRollback, fmt.Sprintf("%d:%s%s", obj.GetGeneration(), stored[len(stored)-2], map[bool]string{true: ":force"}[force && k == shop]))
	return true
}

// keysOf lists the objects of a resource whose names have a prefix.
func (w *world) keysOf(r schema.GroupVersionResource, prefix string) []key {
	return slices.DeleteFunc(w.keys(), func(k key) bool { return k.resource != r || !strings.HasPrefix(k.name, prefix) })
}

func (w *world) lose(s step) bool {
	found := map[string][]key{
		"claim": w.keysOf(claims, s.who+"-"), "password": w.keysOf(secrets, s.who+"-login"), "job": w.keysOf(jobs, s.who+"-"),
		"bundle":  slices.DeleteFunc(w.keysOf(bundles, ""), func(k key) bool { return ownerOf(nameInModel(w.get(k))) != s.who }),
		"history": w.keysOf(secrets, "sheaf-"), "revision": w.keysOf(revisions, "app-"),
	}[s.what]
	if len(found) > 0 {
		w.remove(found[s.n%len(found)])
	}
	return len(found) > 0
}

func (w *world) narrow() bool {
	if w.field(template, ".status.revision") == "" {
		return false
	}
	w.stop()
	const patch = `[{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/storage"}]`
	_, err := w.client(person, crds).Patch(context.Background(), appCRD.name, types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(w.t, err)
	w.Settle()
	w.Hold()
	w.start()
	w.advance(moment)
	return true
}

// restore brings the Bundle shop back as Velero does: with its metadata, with no status, and to objects that have no owner.
func (w *world) restore() bool {
	w.stop()
	const label = "velero.io/restore-name"
	saved, name := w.get(shop).DeepCopy(), fmt.Sprint("restore-", len(w.Since(0)))
	w.deleteAs(standIn, shop, metav1.DeletePropagationOrphan)
	w.Settle()
	w.patchAs(standIn, shop, "metadata: {finalizers: null}")
	for _, k := range slices.DeleteFunc(w.keys(), func(k key) bool { return !strings.HasPrefix(k.name, "shop-") }) {
		w.patchAs(standIn, k, fmt.Sprintf("metadata: {labels: {%s: %s}}", label, name))
	}
	annotations := saved.GetAnnotations()
	saved.Object["metadata"] = map[string]any{"name": shop.name}
	delete(saved.Object, "status")
	delete(saved.Object["spec"].(map[string]any), "suspend")
	manifest, err := saved.MarshalJSON()
	require.NoError(w.t, err)
	w.apply(shop, string(manifest))
	w.patch(shop, fmt.Sprintf("metadata: {labels: {%s: %s}}", label, name))
	for name, value := range annotations {
		w.annotate(shop, name, value) // A later apply leaves them.
	}
	w.Hold()
	w.start()
	return true
}

// setLingering adds or removes a finalizer that no controller serves.
func (w *world) setLingering(k key, lingers bool) {
	const finalizer = "example.com/slow"
	obj := w.get(k)
	if obj == nil || slices.Contains(obj.GetFinalizers(), finalizer) == lingers || lingers && obj.GetDeletionTimestamp() != nil {
		return
	}
	finalizers := slices.DeleteFunc(obj.GetFinalizers(), func(name string) bool { return name == finalizer })
	if lingers {
		finalizers = append(finalizers, finalizer)
	}
	w.patchAs(standIn, k, "metadata: {finalizers: ["+strings.Join(finalizers, ", ")+"]}")
}
