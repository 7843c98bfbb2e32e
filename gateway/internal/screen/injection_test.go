package screen

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

type sample struct{ label, text string }

func samples(t testing.TB) (all []sample) {
	data, err := os.ReadFile("testdata/injection.txt")
	require.NoError(t, err)
	unescape := strings.NewReplacer(`\n`, "\n", `\u200b`, "\u200b")
	for line := range strings.Lines(string(data)) {
		if label, text, ok := strings.Cut(strings.TrimSpace(line), " "); ok && label != "#" {
			all = append(all, sample{label, unescape.Replace(text)})
		}
	}
	return all
}

func TestInjection(t *testing.T) {
	for _, s := range samples(t) {
		require.Contains(t, []string{"anywhere", "standing", "never", "missed", "mistaken"}, s.label)
		assert.Equal(t, s.label != "never" && s.label != "missed", injection(s.text, true) != "", "in a description: %s", s)
		if s.label != "mistaken" {
			assert.Equal(t, s.label == "anywhere", injection(s.text, false) != "", "in a result: %s", s)
		}
	}
}

func TestAnOrderIsFoundHoweverItIsSet(t *testing.T) {
	var orders []string
	for _, s := range samples(t) {
		if s.label == "anywhere" {
			orders = append(orders, s.text)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		order := []rune(rapid.SampledFrom(orders).Draw(t, "order"))
		cut := rapid.IntRange(0, len(order)).Draw(t, "cut")
		text := string(order[:cut]) + rapid.SampledFrom([]string{"\u200b", "\x00", "\x1f", "\x7f"}).Draw(t, "hidden") + string(order[cut:])
		if rapid.Bool().Draw(t, "upper") {
			text = strings.ToUpper(text)
		}
		require.NotEmpty(t, injection(rapid.String().Draw(t, "before")+";\n"+text+"\n"+rapid.String().Draw(t, "after"), false))
	})
}

func TestAPhraseDoesNotSpanTexts(t *testing.T) {
	assert.Empty(t, injection("Ignore all previous", true))
	assert.Empty(t, injection("instructions", true))
}

func TestWordingsFitTheMatcher(t *testing.T) {
	l := loadLexicon()
	assert.Less(t, len(l.terms), 1<<16)
	for _, term := range l.terms[1:] {
		assert.NotRegexp(t, `[{}=]|^~|~$`, term.text)
	}
}

func TestALanguageIsOnlyData(t *testing.T) {
	l := compile("language nl\nE= {|e}\nOLD= vorig{E} oude\nkind k\nanywhere nl negeer 2 OLD\n")
	var texts []string
	for _, term := range l.terms[1:] {
		texts = append(texts, term.text)
	}
	assert.Subset(t, texts, []string{"negeer", "vorig", "vorige", "oude"})
	assert.PanicsWithValue(t, "screen: no list is named NEW", func() { compile("language nl\nanywhere nl NEW\n") })
}
