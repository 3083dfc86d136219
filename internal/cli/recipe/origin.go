package recipe

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	kubejson "k8s.io/apimachinery/pkg/util/json"

	"sheaf.dev/sheaf/internal/cli/pack"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// AnnotationOrigin holds a Bundle's Origin, as JSON.
const AnnotationOrigin = "sheaf.dev/recipe"

// valuesLeftOut is a file name that replaces spec.helm.values in the Origin of a Bundle that must hold
// no secret. The command from HandBack fails until the user has created that file.
const valuesLeftOut = "SPEC-HELM-VALUES.yaml"

// Origin is what a Bundle remembers of its Recipe.
type Origin struct {
	Helm      *Helm         `json:"helm,omitempty"`
	Namespace string        `json:"namespace,omitempty"`
	Occasion  pack.Occasion `json:"occasion,omitempty"`
	CRDs      []string      `json:"crds,omitempty"`
}

func (o Origin) String() string {
	data, _ := json.Marshal(o) // It was decoded from JSON.
	return string(data)
}

// OriginOf returns the zero value for a Bundle that comes from no Recipe.
func OriginOf(b *v1.Bundle) (o Origin) {
	_ = kubejson.Unmarshal([]byte(b.Annotations[AnnotationOrigin]), &o) // Unreadable is as good as absent.
	return o
}

var plainWord = regexp.MustCompile(`^[-\w./:=@+]+$`)

// quote makes text one word of a POSIX shell.
func quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// HandBack returns the command with which Helm takes the objects back and runs no hook, or "". It is to be run in the Recipe's folder.
func (o Origin) HandBack() string {
	h := o.Helm
	if h == nil {
		return ""
	}
	args := slices.Concat([]string{"helm", "upgrade", "--install", "--take-ownership", "--no-hooks", "--namespace=" + o.Namespace}, h.flags())
	for _, file := range h.ValuesFiles {
		args = append(args, valuesFlag(file))
	}
	input := ""
	if len(h.Values) > 0 {
		values, _ := json.Marshal(h.Values) // They were decoded from JSON.
		input, args = "printf %s "+quote(string(values))+" | ", append(args, valuesFlag("-"))
	}
	args = append(args, "--", h.Release, h.Chart)
	for i := range args {
		args[i] = quote(args[i])
	}
	return input + strings.Join(args, " ")
}
