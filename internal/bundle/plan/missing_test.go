package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

func TestAnObjectThatVanishesIsCreatedAgainOnlyIfNothingIsLost(t *testing.T) {
	const (
		claim  = "spec: {object: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a}}}"
		widget = "spec: {object: {apiVersion: example.com/v1, kind: Widget, metadata: {name: a}}}"
		job    = "spec: {object: {apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {ttlSecondsAfterFinished: 0, template: {}}}}"
	)
	for name, tc := range map[string]struct {
		settings, resource string
		edit               func(*v1.ResourceStatus)
		want               v1.Reason
	}{
		"a claim":                          {resource: claim, want: v1.ReasonDataLost},
		"a claim that says Delete":         {resource: "deletionPolicy: Delete, " + claim},
		"a claim whose Bundle says Delete": {settings: "deletionPolicy: Delete, ", resource: claim},
		"an object of an unknown kind":     {resource: widget},
		"one that is retained":             {resource: "deletionPolicy: Retain, " + widget, want: v1.ReasonDataLost},
		"one that owns a claim":            {resource: widget, edit: func(r *v1.ResourceStatus) { r.HoldsData = true }, want: v1.ReasonDataLost},
		"a retained ConfigMap":             {resource: "deletionPolicy: Retain, spec: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}}"},
		"a generated key":                  {resource: "generate: [{key: k}], spec: {object: {apiVersion: v1, kind: Secret, metadata: {name: a}}}", want: v1.ReasonSecretLost},
		"a Job that ran without its TTL":   {resource: job},
		"a Job that ran with it":           {resource: job, edit: func(r *v1.ResourceStatus) { r.Job.TTLWithheld = false }, want: v1.ReasonRunUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t, compile(t, "{"+tc.settings+"resources: [{name: a, "+tc.resource+"}]}").Bundle, "")
			pass := func() int { s.bundle.Status = *s.status.DeepCopy(); return len(s.pass().writes) }
			s.bundle.Annotations = map[string]string{v1.AnnotationRetry: "earlier"}
			assert.Equal(t, 1, pass())
			if tc.edit != nil {
				tc.edit(&s.status.Resources[0])
			}
			clear(s.objects)
			if tc.want != "" {
				s.bundle.Annotations[v1.AnnotationRetry] = "before the loss is reported"
				assert.Zero(t, pass()+pass())
				assert.Equal(t, tc.want, s.status.Resources[0].Reason)
				s.bundle.Annotations[v1.AnnotationRetry] = "after it"
			}
			assert.Equal(t, 1, pass())
		})
	}
}
