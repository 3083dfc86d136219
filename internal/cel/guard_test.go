package cel

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"sheaf.dev/sheaf/internal/bundle/limit"
)

func TestACallThatWouldRunAwayIsRefusedBeforeItRuns(t *testing.T) {
	shared := "[[1]]" + strings.Repeat(".map(a, [a, a, a, a, a, a, a, a, a, a])", 12)
	for _, source := range []string{
		`self.text.replace("", self.text)`,
		`self.list.map(i, self.text.substring(0, 1000).replace("a", self.text.substring(0, 1000))).size()`,
		`self.list.map(i, "").join(self.text)`,
		`self.text.split("").size()`,
		`self.text.indexOf(self.text.substring(500000) + "b")`,
		`self.text.matches("(a{1,30}){1,30}b")`,
		`self.text.findAll("a*b|a").size()`,
		`"%.999999999f".format([1.0])`,
		`lists.range(2000000000).size()`,
		`lists.range(50000).distinct().size()`,
		`sets.contains(lists.range(50000), lists.range(50000))`,
		shared, shared + " == " + shared, `dyn(` + shared + `).flatten(20).size()`, `"%s".format([` + shared + `])`,
		`self.text.replace("", self.text) == "" || true`,
		"cel.bind(a, self.text, " + strings.Repeat("cel.bind(a, a + a, ", 20) + "a.size()" + strings.Repeat(")", 21),
		`json.marshal(` + shared + `)`, `{"a": ` + shared + `}.deepMerge({}).size()`,
		`self.list.map(i, hash.sha256(self.text)).size()`, `self.list.map(i, base64.encode(bytes(self.text))).size()`,
	} {
		_, err := valueOf(t, source)
		assert.ErrorIs(t, err, limit.ErrExceeded, source)
	}
}

func TestGuardedFunctionsGiveTheirUsualResults(t *testing.T) {
	for _, source := range []string{
		`"a.b".replace(".", "-") == "a-b"`, `"aaa".replace("a", "b", 2) != "bbb"`, `["a", "b"].join("-") == "a-b"`, `["a"].join() == "a"`,
		`"a,b".split(",") == ["a", "b"]`, `"abc".indexOf("c") == 2`, `[1, 2].lastIndexOf(2) == 1`, `2 in [1, 2]`, `"a" in {"a": 1}`, `!(3 in [1, 2])`,
		`"web-1".matches("^[a-z]{1,63}-[0-9]+$")`, `matches("a", "a")`, `"a1b2".find("[0-9]") == "1"`, `"a1b2".findAll("[0-9]") == ["1", "2"]`,
		`"%s:%d".format(["a", 1]) == "a:1"`, `lists.range(3) == [0, 1, 2]`, `[1, 1].distinct() == [1]`, `sets.intersects([1], [1, 2])`,
		`[[1], [2]].flatten() == [1, 2]`, `[2, 1].sort() == [1, 2]`, `[1, 2].reverse().slice(0, 1) == [2]`, `[2, 1].sortBy(i, i) == [1, 2]`,
		`[1, 2].sum() == 3`, `dyn([1, 2]).max() == 2`, `[1, 2].isSorted()`, `dyn("abc").indexOf("c") == 2`, `self.text.matches("^a+$")`,
		`self.text.replace("a", "b").size() == self.text.size()`, `self.absent == 1 || true`, `dyn(1) == 1.0`,
		`base64.encode(b"hi") == "aGk="`, `string(base64.decode("aGk=")) == "hi"`, `cel.bind(a, 2, a + a) == 4`, `[1] + [2] == [1, 2]`,
		`json.marshal({"b": [1, "<"], "a": null}) == '{"a":null,"b":[1,"<"]}'`, `json.unmarshal('{"a": 1}').a + 1 == 2`,
		`"%x".format([hash.sha256("")]).startsWith("e3b0c442")`, `"%x".format([hash.md5("")]).startsWith("d41d8cd9")`, `"%x".format([hash.fnv64a("")]) == "cbf29ce484222325"`,
		`{"a": {"x": 1}, "b": 1}.merge({"a": {"y": 2}}) == {"a": {"y": 2}, "b": 1}`, `{"a": {"x": 1}}.deepMerge({"a": {"y": 2}}) == {"a": {"x": 1, "y": 2}}`,
		`{"c": 1, "a": 1, "d": 1, "b": 1}.map(k, k) == ["a", "b", "c", "d"]`,
	} {
		got, err := valueOf(t, source)
		assert.NoError(t, err, source)
		assert.Equal(t, true, got, source)
	}
}

func TestAnExpressionWhoseTypeWouldExplodeIsNotCompiled(t *testing.T) {
	_, err := Compile("[1]" + strings.Repeat(".map(a, {a: a})", 40))
	assert.ErrorIs(t, err, limit.ErrExceeded)
}
