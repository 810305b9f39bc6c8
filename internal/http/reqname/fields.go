package reqname

import (
	"encoding/hex"
	"errors"
	"net/http"
	"slices"
	"strings"
)

// A reading is a value that some application could take for the wanted one.
type reading struct {
	value string
	// doubtful is set if most applications would not see it. It must then agree
	// with the other readings, but is not enough alone.
	doubtful bool
	// notText is set for an array, an object or a file.
	notText bool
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
func match(path, wanted []string) (found reading, ok bool) {
	shared := min(len(path), len(wanted))
	// An empty key appends to an array, and so can land on any number.
	same := func(key, want string) bool {
		return strings.EqualFold(key, want) || (key == "" && strings.Trim(want, "0123456789") == "")
	}
	if !slices.EqualFunc(path[:shared], wanted[:shared], same) {
		return found, false
	}
	return reading{doubtful: !slices.Equal(path, wanted), notText: len(path) != len(wanted)}, true
}

// unescape is lenient, as PHP is: a stray % stays. Go's parser would drop the pair.
func unescape(text string) string {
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
	found, ok := match(fieldPath(unescape(key)), wanted)
	if !ok || key == "" {
		return nil
	}
	found.value, found.doubtful = unescape(value), found.doubtful || doubtful
	return []reading{found}
}

func formReadings(form string, wanted []string, doubtful bool) (found []reading) {
	for pair := range strings.SplitSeq(form, "&") {
		found = add(found, pairReading(pair, wanted, doubtful)...)
		// Some servers split at semicolons too.
		if _, rest, has := strings.Cut(pair, ";"); has {
			for piece := range strings.SplitSeq(rest, ";") {
				found = add(found, pairReading(piece, wanted, true)...)
			}
		}
	}
	return found
}

// add keeps a body of endless repeats from taking more memory than it has bytes.
func add(found []reading, more ...reading) []reading {
	const most = 32
	for _, r := range more {
		switch {
		case len(found) < most:
			found = append(found, r)
		case len(found) == most:
			found = append(found, reading{notText: true})
		}
	}
	return found
}

func cookieReadings(r *http.Request, wanted []string) (found []reading) {
	for _, line := range r.Header.Values("Cookie") {
		for pair := range strings.SplitSeq(line, ";") {
			for _, cookie := range pairReading(strings.TrimSpace(pair), wanted, false) {
				cookie.value = strings.Trim(cookie.value, `"`)
				found = add(found, cookie)
			}
		}
	}
	return found
}

// HeaderKey returns a header's name as CGI makes it, in which X-User and x_user
// are the same.
func HeaderKey(name string) string {
	return strings.Map(func(r rune) rune {
		if !isAlphanumeric(r) {
			return '_'
		}
		return r
	}, strings.ToUpper(name))
}

func headerReadings(r *http.Request, wanted string) (found []reading) {
	key := HeaderKey(wanted)
	if key == "HOST" {
		return []reading{{value: r.Host}}
	}
	for name, values := range r.Header {
		if HeaderKey(name) == key {
			for _, value := range values {
				found = add(found, reading{value: value, doubtful: !strings.EqualFold(name, wanted)})
			}
		}
	}
	return found
}

func paramReadings(r Request, key string) ([]reading, error) {
	wanted := fieldPath(key)
	found := formReadings(r.URL.RawQuery, wanted, false)
	// Without a php.ini, a cookie of the same name wins in $_REQUEST.
	for _, cookie := range cookieReadings(r.Request, wanted) {
		cookie.doubtful = true
		found = append(found, cookie)
	}
	inBody, err := bodyReadings(r, key)
	return append(found, inBody...), err
}

const (
	formType      = "application/x-www-form-urlencoded"
	multipartType = "multipart/form-data"
)

// mediaType ends at the first space, comma or semicolon, as in PHP.
func mediaType(contentType string) string {
	if end := strings.IndexAny(contentType, " ,;"); end >= 0 {
		contentType = contentType[:end]
	}
	return strings.ToLower(contentType)
}

// bodyReadings does not trust the declared type, since applications decode the raw
// body as they see fit.
func bodyReadings(r Request, key string) ([]reading, error) {
	body, err := r.Bytes()
	if err != nil || len(body) == 0 {
		return nil, err
	}
	if len(headerReadings(r.Request, "Content-Type")) > 1 {
		return nil, errors.New("the request has more than one Content-Type")
	}
	contentType := r.Header.Get("Content-Type")
	declared := mediaType(contentType)
	if strings.HasPrefix(declared, "multipart/") {
		return multipartReadings(contentType, body, fieldPath(key))
	}

	found, err := jsonReadings(body, key)
	if strings.HasSuffix(declared, "json") {
		return found, err
	}
	if errors.Is(err, errTooDeep) {
		return nil, err
	}
	return append(found, formReadings(string(body), fieldPath(key), declared != formType)...), nil
}

// FormValues returns every value that a form field may have, for routing. It reads
// the body only if that is a form.
func FormValues(r Request, key string) ([]string, error) {
	found := formReadings(r.URL.RawQuery, fieldPath(key), false)
	if slices.ContainsFunc(headerReadings(r.Request, "Content-Type"), func(contentType reading) bool {
		return mediaType(contentType.value) == formType || mediaType(contentType.value) == multipartType
	}) {
		inBody, err := bodyReadings(r, key)
		if err != nil {
			return nil, err
		}
		found = append(found, inBody...)
	}
	values := make([]string, len(found))
	for i, f := range found {
		if f.notText {
			return nil, errors.New("the parameter " + key + " must be one plain value")
		}
		values[i] = f.value
	}
	return values, nil
}
