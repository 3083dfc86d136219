package plan

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sheaf.dev/sheaf/internal/bundle/data"
	"sheaf.dev/sheaf/internal/bundle/drift"
	"sheaf.dev/sheaf/internal/bundle/inventory"
	"sheaf.dev/sheaf/internal/bundle/label"
	"sheaf.dev/sheaf/internal/bundle/limit"
	"sheaf.dev/sheaf/internal/bundle/redact"
	"sheaf.dev/sheaf/internal/bundle/reference"
	"sheaf.dev/sheaf/internal/status/verdict"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

var clusterRoleKind = schema.GroupKind{Group: rbacv1.GroupName, Kind: "ClusterRole"}

// rendered is a complete wanted object.
type rendered struct {
	object *unstructured.Unstructured
	// replacement is the object as it would be created anew, if the policy may replace the live object.
	replacement *unstructured.Unstructured
	// run identifies the run of a Job, or of another object that runs once.
	run string
	// usedKeys is the new value of the record's UsedKeys.
	usedKeys map[string]string
}

// render builds the wanted object, or says why it cannot. It adds what the
// object holds of Secrets to secrets.
func (r *Resource) render(f Facts, secrets *redact.Secrets) (rendered, verdict.Verdict) {
	values, v := r.resolve(f, secrets)
	if !v.IsZero() {
		return rendered{}, v
	}
	out, err := r.build(f, values)
	if err != nil {
		return out, verdict.Error(v1.ReasonInvalid, "%v", err)
	}
	if r.isSecret() {
		secrets.Add(out.object.Object["data"])
	}
	return out, verdict.Verdict{}
}

func (r *Resource) resolve(f Facts, secrets *redact.Secrets) (map[string]any, verdict.Verdict) {
	values, size := make(map[string]any, len(r.values)), 0
	for _, ref := range r.values {
		source := r.plan.self(ref, f.Outcomes, secrets)
		if f.Guess != nil {
			value, guessed := f.Guess(ref, source)
			if guessed {
				if err := r.countValue(ref, value, &size); err != nil {
					return nil, verdict.Error(v1.ReasonLimitExceeded, "reference %q: %v", ref.Name, err)
				}
				values[ref.Name] = value
				continue
			}
		}
		value, err := ref.Resolve(f.Meter, source)
		if err == nil {
			err = r.countValue(ref, value, &size)
		}
		switch {
		case errors.Is(err, reference.ErrNoValue):
			return nil, verdict.Blocked(v1.ReasonReferenceUnresolved,
				"reference %q to resource %q: %v; the object is left as it is until there is one", ref.Name, ref.Resource, err)
		case err != nil:
			return nil, verdict.Error(limit.Reason(err), "reference %q to resource %q: %v", ref.Name, ref.Resource, err)
		case ref.Secret:
			secrets.Add(value)
		}
		values[ref.Name] = value
	}
	return values, verdict.Verdict{}
}

func (r *Resource) build(f Facts, values map[string]any) (out rendered, err error) {
	fields, err := reference.Substitute(r.template, values)
	if err != nil {
		return out, err
	}
	// Null means absent to a built-in kind. In a custom kind's free-form field it may mean more.
	if f.Kind.CRD == "" {
		dropNulls(fields)
	} else {
		dropNulls(fields["metadata"])
	}
	out.object = &unstructured.Unstructured{Object: fields}
	out.object.SetNamespace(f.Key.Namespace)
	switch {
	case r.isSecret():
		err = FoldStringData(fields)
	case r.Kind.GroupKind() == clusterRoleKind && fields["aggregationRule"] != nil:
		delete(fields, "rules") // The control plane fills them in, and each repair would take the rights away for a moment.
	case r.isJob():
		out.usedKeys, err = r.setConfigDigests(f, out.object)
		out.run = runOf(fields)
		followGeneratedLabels(out.object, f.Live)
		r.withholdTTL(f, out.object, out.run)
		if r.plan.retry() != "" {
			annotate(out.object, v1.AnnotationRetry, r.plan.retry())
		}
	case r.runs():
		out.run = drift.Digest(fields["spec"])
	case r.class == data.Child:
		r.passToChild(f, out.object)
	case r.Kind.GroupKind() == claimKind:
		keepGrownSize(out.object, f.Live)
	default:
		out.usedKeys, err = r.setConfigDigests(f, out.object)
	}
	if err != nil {
		return out, err
	}
	r.limitRollback(out.object, f.Live)
	if r.recreates() && f.Live != nil {
		out.replacement = out.object.DeepCopy()
		if r.isJob() {
			followGeneratedLabels(out.replacement, nil)
		}
		err = r.plan.labelAndOwn(out.replacement, nil, false)
	}
	if err := cmp.Or(err, r.plan.labelAndOwn(out.object, f.Live, r.retained())); err != nil {
		return out, err
	}
	r.sparePods(f, out.object)
	return out, nil
}

// labelAndOwn gives an object the Bundle's labels and owner.
func (p *Plan) labelAndOwn(obj, live *unstructured.Unstructured, retain bool) error {
	if _, _, err := unstructured.NestedStringMap(obj.Object, "metadata", "annotations"); err != nil {
		return errors.New("metadata.annotations must map names to strings; quote numbers and booleans")
	}
	if err := label.Apply(p.Bundle, obj, live); err != nil {
		return err
	}
	return inventory.SetOwner(p.Bundle, obj, retain)
}

func dropNulls(node any) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			dropNulls(item)
		}
	case map[string]any:
		for key, value := range node {
			dropNulls(value)
			if value == nil {
				delete(node, key)
			}
		}
	}
}

// DropNullsAt removes the nulls at the fields that the server's error names, as the server itself does for
// kubectl and Helm. It reports whether there were any.
func DropNullsAt(node any, at *field.Path, fields sets.Set[string]) (dropped bool) {
	switch node := node.(type) {
	case []any:
		for i, item := range node {
			dropped = DropNullsAt(item, at.Index(i), fields) || dropped
		}
	case map[string]any:
		for key, value := range node {
			dropped = DropNullsAt(value, at.Child(key), fields) || dropped
			if value == nil && fields.Has(at.Child(key).String()) {
				delete(node, key)
				dropped = true
			}
		}
	}
	return dropped
}

// FoldStringData moves a Secret's stringData into its data, as the server would. The server never stores
// stringData, so Sheaf would otherwise neither own those keys nor see edits to them.
func FoldStringData(secret map[string]any) error {
	if secret["stringData"] == nil {
		return nil
	}
	plain, ok := secret["stringData"].(map[string]any)
	if !ok {
		return errors.New("stringData must map keys to strings")
	}
	delete(secret, "stringData")
	for _, key := range slices.Sorted(maps.Keys(plain)) {
		text, scalar := reference.Text(plain[key])
		if !scalar {
			return fmt.Errorf("stringData.%s must be a string", key)
		}
		if err := unstructured.SetNestedField(secret, base64.StdEncoding.EncodeToString([]byte(text)), "data", key); err != nil {
			return errors.New("data must map keys to strings")
		}
	}
	return nil
}
