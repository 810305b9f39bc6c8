package reqname

import (
	"strings"
	"sync"
	"unicode"

	"golang.org/x/text/collate"
	"golang.org/x/text/language"
	"golang.org/x/text/unicode/norm"
)

// baseLetters maps each character that a database's collation takes for other letters,
// or for none, to those: ø to o, æ to ae, an Arabic digit to its ASCII one, an accent to "".
var baseLetters = sync.OnceValue(func() map[rune]string {
	collator, buffer := collate.New(language.Und, collate.Loose), new(collate.Buffer)
	weigh := func(text string) string {
		defer buffer.Reset()
		return string(collator.KeyFromString(buffer, text))
	}
	const ascii = "0123456789abcdefghijklmnopqrstuvwxyz"
	first := map[string]string{"": ""}
	for _, a := range ascii {
		first[weigh(string(a))] = string(a)
		for _, b := range ascii {
			first[weigh(string(a)+string(b))] = string(a) + string(b)
		}
	}
	bases := map[rune]string{}
	for r := rune(unicode.MaxASCII + 1); r <= 0xFFFF; r++ {
		text := string(r)
		if !unicode.In(r, unicode.L, unicode.M, unicode.N, unicode.S) || unicode.Is(unicode.Han, r) || r != lower(r) || !norm.NFKD.IsNormalString(text) {
			continue
		}
		if base, known := first[weigh(text)]; known {
			bases[r] = base
		} else {
			first[weigh(text)] = text
		}
	}
	return bases
})

// lower goes by way of the capital, so that ı and ς join i and σ.
func lower(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }

// foldLetters drops letter case, accents, width and what cannot be seen. It leaves alone
// the characters in keep.
func foldLetters(value, keep string) string {
	if isASCII(value) {
		return strings.ToLower(value)
	}
	var folded strings.Builder
	for _, typed := range norm.NFC.String(value) {
		if strings.ContainsRune(keep, typed) || strings.ContainsRune(keep, unicode.ToLower(typed)) {
			folded.WriteRune(unicode.ToLower(typed))
			continue
		}
		for _, r := range norm.NFKD.String(string(typed)) {
			if base, known := baseLetters()[lower(r)]; known {
				folded.WriteString(base)
			} else if !unicode.Is(unicode.Cf, r) {
				folded.WriteRune(lower(r))
			}
		}
	}
	return norm.NFC.String(folded.String())
}
