package redact

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEveryFormOfASecretIsMasked(t *testing.T) {
	var s Secrets
	s.Add(map[string]any{"encoded": "aHVudGVyMgo=", "more": []any{"line\n<\"two\">", "ab", int64(31337), "hunter2-long"}})
	for text, want := range map[string]string{
		`value "aHVudGVyMgo="`:              `value "[redacted]"`,
		`value hunter2.`:                    `value [redacted].`,
		`value hunter2-long.`:               `value [redacted].`,
		`value "line\n<\"two\">"`:           `value "[redacted]"`,
		`{"v":"line\n\u003c\"two\"\u003e"}`: `{"v":"[redacted]"}`,
		`value aHVudGVyMi1sb25n`:            `value [redacted]`,
		`port 31337`:                        `port [redacted]`,
		`label "ab" is absent`:              `label [redacted] is absent`,
	} {
		assert.Equal(t, want, s.Scrub(text))
	}
}
