package guard

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"

	"github.com/holdfast-lock/holdfast/internal/http/httplock"
	"github.com/holdfast-lock/holdfast/internal/http/reqname"
)

// A routeTable is the routes of one mode, in the order of the file.
type routeTable []*route

// A decision is what becomes of a request. With neither claims nor an error, it passes.
type decision struct {
	routes []*route // that the request may lead to; after an error, the one that refuses it
	claims []httplock.Claim
	err    error
	// preflight is set if the request passes only because it is one.
	preflight bool
}

// routeOf returns the route that made a claim, or else the first, or nil.
func (d decision) routeOf(claim httplock.Claim) *route {
	if len(d.routes) == 0 {
		return nil
	}
	return d.routes[max(0, slices.IndexFunc(d.routes, func(r *route) bool { return claim.Policy == &r.policy || claim.Policy == &r.plain }))]
}

func (d decision) mayWait() bool {
	return slices.ContainsFunc(d.claims, func(c httplock.Claim) bool { return c.Policy.Wait > 0 })
}

func (t routeTable) decide(raw reqname.Request) (d decision) {
	if len(t) == 0 {
		return d
	}
	if raw.URL.Opaque != "" {
		return decision{err: errors.New("the request's target must be a path")}
	}
	r := newRequest(raw)
	matches := t.match(r)
	if len(matches) > 0 && r.isPreflight() && !slices.ContainsFunc(matches, func(m match) bool { return m.method == http.MethodOptions }) {
		for _, m := range matches {
			d.routes, d.preflight = append(d.routes, m.route), true
		}
		return d
	}
	for _, m := range applying(r, matches) {
		claims, err := m.claims(r)
		if err != nil {
			return decision{routes: []*route{m.route}, err: err}
		}
		if len(claims) > 0 {
			d.routes, d.claims = append(d.routes, m.route), append(d.claims, claims...)
		}
	}
	return d
}

func (t routeTable) match(r *request) (matches []match) {
	for _, route := range t {
		if m, ok := route.match(r); ok {
			matches = append(matches, m)
		}
	}
	return matches
}

var errTwoMethods = errors.New("the request's method and its override lead to different locks")

// applying returns the matches that are left once the request's method is considered.
func applying(r *request, matches []match) (applied []match) {
	if len(matches) == 0 {
		return nil
	}
	methods, unreadable := r.methods()
	for i := range matches {
		m := &matches[i]
		if m.otherMethod = m.method != "" && !slices.Contains(methods, m.method); m.otherMethod && unreadable != nil {
			m.otherMethod, m.doubt = false, cmp.Or(m.doubt, unreadable)
		}
	}
	for i, m := range matches {
		// Frameworks answer HEAD with the action for GET.
		isHead := m.method == http.MethodGet && slices.Contains(methods, http.MethodHead)
		passes := m.otherMethod && !isHead && (m.otherMethods == passOthers || (m.bySuffix && r.isReading()))
		for j, other := range matches {
			if other.otherMethod || i == j {
				continue
			}
			same, particular := other.covers(m.pattern)
			passes = passes || (other.doubt == nil && ((same && m.otherMethod) || (particular && (j < i || m.otherMethod))))
			if same && !m.otherMethod && m.method != "" && other.method != "" && m.method != other.method {
				m.doubt = cmp.Or(m.doubt, errTwoMethods)
			}
		}
		if !passes {
			applied = append(applied, m)
		}
	}
	return applied
}

// A routeError is the refusal of a screened request by one route.
type routeError struct {
	error
	route *route
}

func (e *routeError) Unwrap() error { return e.error }

// refusedBy returns the decision on a request whose screening failed.
func (d decision) refusedBy(err error) decision {
	if by, ok := errors.AsType[*routeError](err); ok {
		d.routes = []*route{by.route}
	}
	d.err = err
	return d
}

// screen is for a request whose body there is no room to buffer. It returns the body as a
// stream, which fails before it lets through anything that would lead to a route.
func (t routeTable) screen(r reqname.Request, body io.Reader) (io.Reader, error) {
	keys := []string{"_method", "rest_route"}
	for _, route := range t {
		for _, c := range route.conditions {
			if !slices.Contains(keys, c.key) {
				keys = append(keys, c.key)
			}
		}
	}
	return reqname.Screen(r, body, keys, func(soFar reqname.Request) error {
		q := newRequest(soFar)
		for _, m := range applying(q, t.match(q)) {
			if _, unbuffered := r.Bytes(); !m.policy.Skips(r.Request) {
				return &routeError{unbuffered, m.route}
			}
		}
		return nil
	})
}

// withoutNames returns a preflight that has nothing to make a name from, since a script
// that ignores the method would do its work on one that was forged.
func (d decision) withoutNames(r *http.Request) *http.Request {
	r = r.Clone(r.Context())
	for _, route := range d.routes {
		for _, name := range route.names {
			r.URL.RawQuery = name.WithoutValues(r.URL.RawQuery)
			for _, key := range name.Keys("header") {
				maps.DeleteFunc(r.Header, func(header string, _ []string) bool {
					return header != "Origin" && reqname.HeaderKey(header) == reqname.HeaderKey(key)
				})
			}
		}
	}
	return r
}
