// Package reqname makes a lock's name from an HTTP request.
//
// A guard is useless if two spellings of a request reach the same coupon under two
// names. So this package reads a request in every way that an application might, and
// folds the differences that applications ignore. What is in no ordinary shape is
// doubtful: it adds a name where that is safe, and is otherwise refused.
package reqname

import (
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast-lock/holdfast"
)

// A Template is text with placeholders, such as "coupon:{param:code}".
type Template struct {
	rules        Rules
	literals     []string // before each placeholder, and after the last
	placeholders []placeholder
}

type placeholder struct {
	source, key             string
	hash, integer, optional bool
}

// sources has what the client is told each kind of placeholder is.
var sources = map[string]string{
	"param": "parameter", "path": "path segment", "header": "header", "cookie": "cookie", "graphql": "argument", "jwt": "token's claim",
}

const templateForm = "write {param:KEY}, {path:KEY}, {header:KEY}, {cookie:KEY}, {graphql:MUTATION.ARGUMENT} or {jwt:CLAIM}, " +
	"with |int, |hash or |optional after the key if needed"

// Parse reads a template.
func Parse(text string, rules Rules) (*Template, error) {
	t := &Template{rules: rules}
	for rest := text; ; {
		literal, after, opened := strings.Cut(rest, "{")
		inside, after, closed := strings.Cut(after, "}")
		if strings.Contains(literal, "}") || strings.Contains(inside, "{") || opened != closed {
			return nil, fmt.Errorf("the name %q has an unmatched brace: %s", text, templateForm)
		}
		if t.literals, rest = append(t.literals, literal), after; !opened {
			return t, holdfast.CheckName(strings.Join(t.literals, "x"))
		}
		p, ok := parsePlaceholder(inside)
		if !ok {
			return nil, fmt.Errorf("the name %q has the placeholder %q: %s", text, inside, templateForm)
		}
		t.placeholders = append(t.placeholders, p)
	}
}

func parsePlaceholder(text string) (p placeholder, ok bool) {
	words := strings.Split(text, "|")
	source, key, _ := strings.Cut(words[0], ":")
	p = placeholder{key: strings.TrimSpace(key), source: strings.ToLower(strings.TrimSpace(source))}
	for _, modifier := range words[1:] {
		switch strings.ToLower(strings.TrimSpace(modifier)) {
		case "int":
			p.integer = true
		case "hash":
			p.hash = true
		case "optional":
			p.optional = true
		default:
			return p, false
		}
	}
	if path := strings.Split(p.key, "."); p.source == "graphql" && (len(path) < 2 || slices.Contains(path, "")) {
		return p, false
	}
	return p, p.key != "" && sources[p.source] != ""
}

// Keys returns the keys of the placeholders with a source, or of all if that is "".
func (t *Template) Keys(source string) []string {
	var keys []string
	for _, p := range t.placeholders {
		if source == "" || p.source == source {
			keys = append(keys, p.key)
		}
	}
	return keys
}

// IsInteger reports whether a placeholder accepts only a whole number.
func (t *Template) IsInteger(source, key string) bool {
	return slices.ContainsFunc(t.placeholders, func(p placeholder) bool { return p.source == source && p.key == key && p.integer })
}

// WithoutValues returns a query without the fields that a name could be made from.
func (t *Template) WithoutValues(query string) string {
	keys := t.Keys("param")
	if len(t.Keys("graphql")) > 0 {
		keys = append(keys, "query")
	}
	return strings.Join(slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return len(formReadings(pair, fieldPath(key), false)) > 0 })
	}), "&")
}

func (p placeholder) secret() bool {
	key := strings.ToLower(p.key)
	return p.source == "cookie" || (p.source == "header" && slices.ContainsFunc(
		[]string{"auth", "cookie", "key", "password", "secret", "session", "token"},
		func(word string) bool { return strings.Contains(key, word) }))
}
