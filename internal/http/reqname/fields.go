package reqname

import (
	"encoding/hex"
	"slices"
	"strings"
)

// A reading is a value that some application could take for the wanted one.
type reading struct {
	value string
	// doubtful is set if most applications would not see it.
	doubtful bool
	// notText is set for an array, an object or a file.
	notText bool
	// above is set for a field that would hold the wanted one, if it were not text.
	above bool
}

// fieldPath splits a field's name as PHP does: "a.b[c]" is the key c of a_b.
func fieldPath(name string) []string {
	name, _, _ = strings.Cut(strings.TrimLeft(name, " "), "\x00")
	base, keys, nested := strings.Cut(name, "[")
	if !nested || !strings.Contains(keys, "]") {
		base, nested = name, false
	}
	path := []string{strings.Map(func(r rune) rune {
		if r == ' ' || r == '.' || r == '[' {
			return '_'
		}
		return r
	}, base)}
	for nested {
		key, rest, closed := strings.Cut(keys, "]")
		if !closed {
			break
		}
		path = append(path, key)
		keys, nested = strings.CutPrefix(rest, "[")
	}
	return path
}

// match reports whether a field bears on the wanted path: it is that field, or a
// parent or child that would replace it.
func match(name string, wanted []string) (found reading, ok bool) {
	if rest, marked := strings.CutPrefix(name, "\ufeff"); marked { // Express drops that from a body
		found, ok = match(strings.TrimLeft(rest, "\ufeff"), wanted)
		found.doubtful = true
		return found, ok
	}
	path := fieldPath(name)
	shared := min(len(path), len(wanted))
	// An empty key appends to an array, and so can land on any number.
	same := func(key, want string) bool {
		return strings.EqualFold(key, want) || (key == "" && strings.Trim(want, "0123456789") == "")
	}
	if slices.EqualFunc(path[:shared], wanted[:shared], same) && (len(path) == len(wanted) || isOrdinary(name)) {
		return reading{doubtful: !slices.Equal(path, wanted), notText: len(path) != len(wanted), above: len(path) < len(wanted)}, true
	}
	if len(wanted) > 1 && strings.EqualFold(path[0], strings.Join(wanted, "_")) { // a.b, which some read as a[b]
		return reading{doubtful: true}, strings.Contains(name, ".")
	}
	if isOrdinary(name) {
		return found, false
	}

	// Every parser makes something else of stray brackets, so any name with the wanted keys counts.
	keys, missing := 0, wanted
	for key := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '[' || r == ']' || r < ' ' }) {
		if key = strings.TrimSpace(key); key != "" {
			keys++
		}
		if len(missing) > 0 && (strings.EqualFold(key, missing[0]) || strings.EqualFold(fieldPath(key)[0], missing[0])) {
			missing = missing[1:]
		}
	}
	return reading{doubtful: true, notText: keys > len(wanted)}, len(missing) == 0
}

// isOrdinary reports whether a field's name is like a, a[b] or a[][b].
func isOrdinary(name string) bool {
	inside, closed := false, false
	for i, c := range []byte(name) {
		switch {
		case c < ' ', c == '[' && (inside || i == 0), c == ']' && !inside, c != '[' && closed:
			return false
		case c == '[' || c == ']':
			inside, closed = c == '[', c == ']'
		}
	}
	return !inside
}

// Unescape is lenient, as PHP is: a stray % stays. Go's parser would drop the pair.
func Unescape(text string) string {
	if !strings.ContainsAny(text, "%+") {
		return text
	}
	decoded := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '+' {
			c = ' '
		} else if c == '%' && i+2 < len(text) {
			if octet, err := hex.DecodeString(text[i+1 : i+3]); err == nil {
				c, i = octet[0], i+2
			}
		}
		decoded = append(decoded, c)
	}
	return string(decoded)
}

func pairReading(pair string, wanted []string, doubtful bool) []reading {
	key, value, _ := strings.Cut(pair, "=")
	if end := strings.Index(pair, "]="); end > len(key) { // Express ends the name there
		return append(namedReading(key, value, wanted, doubtful), namedReading(pair[:end+1], pair[end+2:], wanted, true)...)
	}
	return namedReading(key, value, wanted, doubtful)
}

func namedReading(key, value string, wanted []string, doubtful bool) []reading {
	found, ok := match(Unescape(key), wanted)
	if !ok || key == "" {
		return nil
	}
	found.value, found.doubtful = Unescape(value), found.doubtful || doubtful
	return []reading{found}
}

func formReadings(form string, wanted []string, doubtful bool) (found []reading) {
	for pair := range strings.SplitSeq(form, "&") {
		found = add(found, pairReading(pair, wanted, doubtful)...)
		// Some servers end a field at these too.
		if strings.ContainsAny(pair, ";#\x00") {
			for piece := range strings.FieldsFuncSeq(pair, func(r rune) bool { return r == ';' || r == '#' || r == 0 }) {
				found = add(found, pairReading(piece, wanted, true)...)
			}
		}
	}
	return found
}

const mostReadings = 32

// add keeps a body of endless repeats from taking more memory than it has bytes.
func add(found []reading, more ...reading) []reading {
	for _, r := range more {
		switch {
		case len(found) < mostReadings:
			found = append(found, r)
		case len(found) == mostReadings:
			found = append(found, reading{notText: true})
		}
	}
	return found
}

func doubted(found []reading) []reading {
	for i := range found {
		found[i].doubtful = true
	}
	return found
}
