package holdfast

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/holdfast-lock/holdfast/driver"
)

// MaxNameLength is the greatest length of a name, in bytes.
const MaxNameLength = driver.MaxNameLength

// CheckName returns nil if name is 1 to [MaxNameLength] bytes of UTF-8 without
// control characters, and otherwise an [ErrInvalid] that gives the reason.
func CheckName(name string) error {
	if name == "" {
		return driver.Invalidf("the name is empty: use 1 to %d bytes of UTF-8 text", MaxNameLength)
	}
	return checkText("name", name, MaxNameLength)
}

func checkText(what, text string, maxLength int) error {
	switch {
	case len(text) > maxLength:
		return driver.Invalidf("the %s %.40q... has %d bytes: use at most %d", what, text, len(text), maxLength)
	case !utf8.ValidString(text):
		return driver.Invalidf("the %s %q is not valid UTF-8", what, text)
	case strings.ContainsFunc(text, unicode.IsControl):
		return driver.Invalidf("the %s %q has a control character: use printable text", what, text)
	}
	return nil
}
