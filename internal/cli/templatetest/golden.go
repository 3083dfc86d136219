package templatetest

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"sigs.k8s.io/yaml"

	"sheaf.dev/sheaf/internal/cli/manifest"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// checkGolden compares objects, not text, so that the golden file may be saved in any way.
func (c *caseRun) checkGolden(objects []map[string]any) {
	file := c.doc.Beside(c.Golden)
	if !filepath.IsLocal(filepath.FromSlash(c.Golden)) || slices.Contains(c.goldens, file) {
		c.fail(".golden", "each case needs a golden file of its own, in the test's folder or below it")
		return
	}
	c.goldens = append(c.goldens, file)

	data, err := os.ReadFile(file)
	docs, errs := manifest.Parse(file, bytes.NewReader(data))
	var stored []map[string]any
	for _, doc := range docs {
		stored = append(stored, doc.Object)
	}
	missing, have, want := errors.Is(err, fs.ErrNotExist), asYAML(stored), asYAML(objects)
	switch {
	case err != nil && !missing, len(errs) > 0:
		c.fail(".golden", "%v", errors.Join(append(errs, err)...))
	case !missing && have == want:
	case slices.ContainsFunc(docs, func(doc manifest.Document) bool { return doc.GetLabels()[v1.LabelBundle] == "" }) && c.Update:
		c.fail(".golden", "%s holds an object that no test has written, so it is not replaced; choose another file, or delete it", file)
	case c.Update:
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o777), os.WriteFile(file, []byte(want), 0o666)); err != nil {
			c.fail(".golden", "%v", err)
		} else {
			c.Updated = file
		}
	case missing:
		c.fail(".golden", "%s does not exist; run sheaf test with --update to write it", file)
	default:
		c.fail(".golden", "the objects have changed; if that is intended, run sheaf test with --update\n%s", strings.TrimSpace(udiff.Unified(file, "rendered", have, want)))
	}
}

func asYAML(objects []map[string]any) string {
	documents := make([]string, len(objects))
	for i, object := range objects {
		data, _ := yaml.Marshal(object) // It holds only JSON values.
		documents[i] = string(data)
	}
	return strings.Join(documents, "---\n")
}
