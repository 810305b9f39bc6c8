package reqname

import (
	"net/http"
	"slices"
	"strings"
)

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
	if sameHeader(wanted, "Host") {
		return []reading{{value: r.Host}}
	}
	for name, values := range r.Header {
		if sameHeader(name, wanted) {
			for _, value := range values {
				found = add(found, reading{value: value, doubtful: !strings.EqualFold(name, wanted)})
			}
		}
	}
	return found
}

// HeaderValues returns the values of a header under every spelling of its name.
func HeaderValues(r *http.Request, names ...string) (values []string) {
	for name, given := range r.Header {
		if slices.ContainsFunc(names, func(wanted string) bool { return sameHeader(name, wanted) }) {
			values = append(values, given...)
		}
	}
	return values
}

func sameHeader(a, b string) bool { return len(a) == len(b) && HeaderKey(a) == HeaderKey(b) }
