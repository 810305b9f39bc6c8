// Package reqname makes a lock's name from an HTTP request.
//
// A guard is useless if two spellings of a request reach the same coupon under two
// names. So this package reads a request in every way that an application might,
// folds the differences that are safe to fold, and refuses a request whose readings
// disagree.
package reqname

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/holdfast-lock/holdfast"
)

// ErrMissing marks a request that does not have a value which the name needs.
var ErrMissing = errors.New("is missing")

// A Request is an HTTP request whose body is fetched only if it is needed.
type Request struct {
	*http.Request
	Bytes func() ([]byte, error)
}

// Rules say how values are folded.
type Rules struct {
	// Exact takes values as they are: no trimming, case folding or alphabet.
	Exact bool
	// Allow has characters that are accepted beside ASCII letters, digits and -_.@+
	Allow string
}

// A Template is text with placeholders, such as "coupon:{param:code}".
type Template struct {
	rules Rules
	parts []part
}

// A part is a literal, or a placeholder if it has a source.
type part struct {
	text          string // the literal, or the key
	source        string
	hash, integer bool
}

const templateForm = "write {param:KEY}, {path:KEY}, {header:KEY} or {cookie:KEY}, with |int or |hash after the key if needed"

// Parse reads a template.
func Parse(text string, rules Rules) (*Template, error) {
	t := &Template{rules: rules}
	shortest := ""
	for rest := text; rest != ""; {
		literal, after, opened := strings.Cut(rest, "{")
		inside, after, closed := strings.Cut(after, "}")
		if strings.Contains(literal, "}") || strings.Contains(inside, "{") || opened != closed {
			return nil, fmt.Errorf("the name %q has an unmatched brace: %s", text, templateForm)
		}
		t.parts, shortest, rest = append(t.parts, part{text: literal}), shortest+literal, after
		if opened {
			p, ok := parsePlaceholder(inside)
			if !ok {
				return nil, fmt.Errorf("the name %q has the placeholder %q: %s", text, inside, templateForm)
			}
			t.parts, shortest = append(t.parts, p), shortest+"x"
		}
	}
	return t, holdfast.CheckName(shortest)
}

func parsePlaceholder(text string) (p part, ok bool) {
	words := strings.Split(text, "|")
	source, key, _ := strings.Cut(words[0], ":")
	p = part{text: strings.TrimSpace(key), source: strings.ToLower(strings.TrimSpace(source))}
	for _, modifier := range words[1:] {
		switch strings.ToLower(strings.TrimSpace(modifier)) {
		case "int":
			p.integer = true
		case "hash":
			p.hash = true
		default:
			return p, false
		}
	}
	return p, p.text != "" && slices.Contains([]string{"param", "path", "header", "cookie"}, p.source)
}

// Keys returns the keys of the placeholders with a source, or of all if that is "".
func (t *Template) Keys(source string) []string {
	var keys []string
	for _, p := range t.parts {
		if p.source != "" && (source == "" || p.source == source) {
			keys = append(keys, p.text)
		}
	}
	return keys
}

// Name fills in the template. Its errors are for the client, and quote no value.
func (t *Template) Name(r Request) (string, error) {
	var name strings.Builder
	for _, p := range t.parts {
		value := p.text
		if p.source != "" {
			var err error
			if value, err = t.value(p, r); err != nil {
				return "", fmt.Errorf("the %s %q %w", sourceNames[p.source], p.text, err)
			}
		}
		name.WriteString(value)
	}
	if holdfast.CheckName(name.String()) != nil {
		return "", fmt.Errorf("the request's values are too long for a lock's name of %d bytes, or are not plain text", holdfast.MaxNameLength)
	}
	return name.String(), nil
}

var sourceNames = map[string]string{"param": "parameter", "path": "path segment", "header": "header", "cookie": "cookie"}

func (t *Template) value(p part, r Request) (string, error) {
	var found []reading
	switch p.source {
	case "param":
		var err error
		if found, err = paramReadings(r, p.text); err != nil {
			return "", fmt.Errorf("cannot be read: %w", err)
		}
	case "header":
		found = headerReadings(r.Request, p.text)
	case "cookie":
		found = cookieReadings(r.Request, fieldPath(p.text))
	default:
		found = []reading{{value: r.PathValue(p.text)}}
	}

	value, present := "", false
	for i, candidate := range found {
		if candidate.notText {
			return "", errors.New("must be one plain value")
		}
		folded, err := t.fold(p, candidate.value)
		if err != nil {
			return "", err
		}
		if i > 0 && folded != value {
			return "", errors.New("is given more than once, with different values")
		}
		value, present = folded, present || !candidate.doubtful
	}
	switch {
	case value == "":
		return "", ErrMissing
	case !present:
		return "", errors.New("is given only in a spelling or place that the application may not read")
	case p.hash || p.secret():
		return Digest(value), nil
	}
	return value, nil
}

func (p part) secret() bool {
	key := strings.ToLower(p.text)
	return p.source == "cookie" || (p.source == "header" && slices.ContainsFunc(
		[]string{"auth", "cookie", "key", "password", "secret", "session", "token"},
		func(word string) bool { return strings.Contains(key, word) }))
}

func (t *Template) fold(p part, value string) (string, error) {
	const phpSpace = " \t\n\r\v\x00"
	switch {
	case p.integer:
		// PHP casts 007 and 7abc to 7, and every number that is too large to the same one.
		const mostDigits = 18
		digits := strings.Trim(value, phpSpace)
		significant := strings.TrimLeft(digits, "0")
		if strings.Trim(digits, "0123456789") != "" || len(significant) > mostDigits {
			return "", errors.New("must be a whole number")
		}
		if significant == "" && digits != "" {
			return "0", nil
		}
		return significant, nil
	case t.rules.Exact:
		return value, nil
	case p.secret():
		return strings.ToLower(strings.Join(strings.Fields(value), " ")), nil
	}
	value = strings.Trim(value, phpSpace)
	for _, r := range value {
		if !isAlphanumeric(r) && !strings.ContainsRune("-_.@+"+t.rules.Allow, r) {
			return "", fmt.Errorf("may have only ASCII letters, digits and the characters %q", "-_.@+"+t.rules.Allow)
		}
	}
	return strings.ToLower(value), nil
}

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

// Digest stands in for a secret in a name.
func Digest(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:16])
}
