package rollout

import (
	"cmp"
	"fmt"
	"math"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"sheaf.dev/sheaf/internal/template/expand"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// concurrencyLimit bounds the instances that a template's status lists.
const concurrencyLimit = 500

// Settings are a template's rollout, parsed and with its defaults.
type Settings struct {
	Soak, Timeout   time.Duration
	Paused, Reverts bool
	// ByNamespace says that the selectors read the labels of an instance's namespace. The caller must then set LabelsOf.
	ByNamespace bool
	LabelsOf    func(namespace string) map[string]string

	waves         []labels.Selector
	skip          labels.Selector
	maxConcurrent intstr.IntOrString
}

// ParseSettings reads a rollout. With an error the settings are paused, since a wave or a skip might be missed.
func ParseSettings(r v1.Rollout) (Settings, []expand.Error) {
	var errs []expand.Error
	selector := func(at string, spec *metav1.LabelSelector) labels.Selector {
		parsed, err := metav1.LabelSelectorAsSelector(spec)
		if err != nil {
			errs, parsed = append(errs, expand.Error{Field: "spec.rollout." + at, Err: err}), labels.Nothing()
		}
		return parsed
	}
	duration := func(at, text string) time.Duration {
		parsed, err := time.ParseDuration(text)
		if err != nil {
			errs = append(errs, expand.Error{Field: "spec.rollout." + at, Err: err})
		}
		return parsed
	}
	s := Settings{
		Soak: duration("soak", cmp.Or(r.Soak, "30s")), Timeout: duration("timeout", cmp.Or(r.Timeout, "15m")), Reverts: r.OnFailure == v1.RolloutRevert,
		ByNamespace: r.SelectBy == v1.SelectByNamespace, skip: selector("skip", r.Skip), maxConcurrent: ptr.Deref(r.MaxConcurrent, intstr.FromString("10%")),
	}
	for i := range r.Waves {
		s.waves = append(s.waves, selector(fmt.Sprintf("waves[%d]", i), &r.Waves[i]))
	}
	s.Paused = r.Paused || len(errs) > 0
	return s, errs
}

// Waves counts the waves, including a last one for the instances that match no selector.
func (s Settings) Waves() int32 { return int32(min(len(s.waves), math.MaxInt16)) + 1 }

// Wave returns the number of an instance's wave, from 0.
func (s Settings) Wave(in Instance) (wave int32) {
	for _, selector := range s.waves {
		if selector.Matches(s.labels(in)) {
			break
		}
		wave++
	}
	return wave
}

func (s Settings) labels(in Instance) labels.Set {
	if s.ByNamespace {
		return s.LabelsOf(in.Namespace)
	}
	return in.Labels
}

// Skips reports whether an instance stays on its revision.
func (s Settings) Skips(in Instance) bool {
	return in.Pin != "" || in.Status.Held || s.skip.Matches(s.labels(in))
}

// MaxConcurrent returns how many instances may change at once, out of total.
func (s Settings) MaxConcurrent(total int) int {
	count, _ := intstr.GetScaledValueFromIntOrPercent(&s.maxConcurrent, total, false) // The schema has checked it.
	return min(max(count, 1), concurrencyLimit)
}
