package guard

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/holdfast-lock/holdfast/internal/http/reqname"
)

// A pattern is "[METHOD] /path[?key=value]". One script answers to many spellings
// of its path, so a pattern matches them all.
type pattern struct {
	method string // "" for any
	path   []segment
	// conditions are for applications that route by a parameter. Their values are
	// compared as paths are.
	conditions map[string][]segment
}

// A segment is one part of a path.
type segment struct {
	text   string // as sent, decoded
	folded string
	script bool // it ended in .php, so more of the path may follow it
}

func (s segment) capture() (key string, ok bool) {
	key, opens := strings.CutPrefix(s.text, "{")
	key, closes := strings.CutSuffix(key, "}")
	return key, opens && closes && key != ""
}

// isParent reports whether some server takes the segment for a step up.
func isParent(s segment) bool { return s.folded == ".." }

func parsePattern(text string) (pattern, error) {
	var p pattern
	malformed := fmt.Errorf("the route %q is malformed: write it like 'POST /redeem.php', '/coupons/{code}' or 'POST /?wc-ajax=checkout'", text)
	words := strings.Fields(text)
	if len(words) == 2 {
		p.method, words = strings.ToUpper(words[0]), words[1:]
	}
	if len(words) != 1 || strings.Trim(p.method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") != "" || !strings.HasPrefix(words[0], "/") || strings.ContainsAny(words[0], "*#") {
		return p, malformed
	}
	if p.method != "" && !slices.Contains([]string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}, p.method) {
		return p, fmt.Errorf("the route %q has an unknown method: write GET, POST, PUT, PATCH or DELETE, or none for any", text)
	}
	path, query, _ := strings.Cut(words[0], "?")
	parameters, err := url.ParseQuery(query)
	if _, pathErr := url.PathUnescape(path); err != nil || pathErr != nil {
		return p, malformed
	}
	p.path, p.conditions = splitEscaped(path), map[string][]segment{}
	for key, values := range parameters {
		if len(values) != 1 {
			return p, malformed
		}
		p.conditions[key] = split(values[0])
	}
	for _, s := range p.segments() {
		if _, ok := s.capture(); isParent(s) || (!ok && strings.ContainsAny(s.text, "{}")) {
			return p, malformed
		}
	}
	return p, nil
}

func (p pattern) segments() []segment {
	return slices.Concat(append(slices.Collect(maps.Values(p.conditions)), p.path)...)
}

func (p pattern) captures() []string {
	var keys []string
	for _, s := range p.segments() {
		if key, ok := s.capture(); ok {
			keys = append(keys, key)
		}
	}
	return keys
}

// split reads a decoded path as a web server does.
func split(path string) []segment {
	path, _, _ = strings.Cut(path, "\x00")
	return clean(strings.FieldsFunc(path, func(r rune) bool { return r == '/' || r == '\\' }))
}

// splitEscaped reads a path as a framework's router does, to which %2F is no slash.
func splitEscaped(path string) []segment {
	parts := strings.Split(path, "/")
	for i, part := range parts {
		parts[i], _ = url.PathUnescape(part) // the caller has a valid path
	}
	return clean(parts)
}

func clean(parts []string) []segment {
	var segments []segment
	for _, text := range parts {
		bare, _, _ := strings.Cut(strings.ToLower(text), ";")
		folded, script := strings.CutSuffix(strings.TrimRight(bare, ". "), ".php")
		switch {
		case strings.TrimRight(bare, " ") == "..":
			segments = append(segments, segment{text: text, folded: ".."})
		case folded != "":
			segments = append(segments, segment{text: text, folded: strings.TrimSuffix(folded, ".json"), script: script})
		}
	}
	return segments
}

func isFrontController(s segment) bool { return s.script && s.folded == "index" }

// matchPath adds the captured segments to values.
func matchPath(want, got []segment, values map[string]string) bool {
	// Everything below the site's own index.php is some other page of the site.
	trailing := len(want) > 1 && isFrontController(want[len(want)-1])
	want = slices.DeleteFunc(slices.Clone(want), isFrontController)
	for _, w := range want {
		for len(got) > 0 && isFrontController(got[0]) {
			got = got[1:]
		}
		if len(got) == 0 {
			return false
		}
		if key, ok := w.capture(); ok {
			values[key] = got[0].text
		} else if w.folded != got[0].folded {
			return false
		}
		trailing, got = trailing || w.script || got[0].script, got[1:]
	}
	return trailing || len(got) == 0 || (isFrontController(got[0]) && (len(want) > 0 || len(got) == 1))
}

// mayClimbTo reports whether a path has a step up, and all the fixed segments of
// want in their order. Servers differ on what such a step undoes, so nobody can say
// where the path leads.
func mayClimbTo(want, got []segment) bool {
	if !slices.ContainsFunc(got, isParent) {
		return false
	}
	for _, w := range want {
		if _, captures := w.capture(); captures || isFrontController(w) {
			continue
		}
		i := slices.IndexFunc(got, func(s segment) bool { return s.folded == w.folded })
		if i < 0 {
			return false
		}
		got = got[i+1:]
	}
	return true
}

// match returns the captured values of a request for the pattern's path, whatever
// its method, or nil. It reads the body only if a condition may be in a form.
func (p pattern) match(r reqname.Request, paths [][]segment) (map[string]string, error) {
	values := map[string]string{}
	// An application that routes by a parameter does so on any of its pages.
	anywhere := len(p.conditions) > 0 && !slices.ContainsFunc(p.path, func(s segment) bool { return !isFrontController(s) })
	if !anywhere && slices.ContainsFunc(paths, func(path []segment) bool { return mayClimbTo(p.path, path) }) {
		return nil, errors.New("the path may lead to a guarded route: send it without .. segments")
	}
	if anywhere || slices.ContainsFunc(paths, func(path []segment) bool { return matchPath(p.path, path, values) }) {
		for key, want := range p.conditions {
			if ok, err := matchParameter(r, key, want, values); !ok {
				return nil, err
			}
		}
		return values, nil
	}
	// WordPress serves /wp-json/x as ?rest_route=/x too.
	if len(p.path) > 0 && p.path[0].folded == "wp-json" {
		if ok, err := matchParameter(r, "rest_route", p.path[1:], values); ok || err != nil {
			return values, err
		}
	}
	return nil, nil
}

func matchParameter(r reqname.Request, key string, want []segment, values map[string]string) (bool, error) {
	given, err := r.FormValues(key)
	if err != nil {
		return false, err
	}
	matched := slices.ContainsFunc(given, func(value string) bool { return matchPath(want, split(strings.TrimSpace(value)), values) })
	if matched && len(slices.Compact(given)) > 1 {
		return false, fmt.Errorf("the parameter %q is given more than once, with different values", key)
	}
	return matched, nil
}
