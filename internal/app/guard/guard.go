// Package guard is the reverse proxy that locks requests in front of an unchanged
// application.
//
// A [Guard] is a checked configuration. For each request its routes are matched, those
// that apply give their claims, and a [Server] acts on that decision or only observes it.
package guard

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/holdfast-lock/holdfast/internal/http/admission"
	"github.com/holdfast-lock/holdfast/internal/http/problem"
	"github.com/holdfast-lock/holdfast/internal/http/reqname"
)

// The modes.
const (
	Enforce = "enforce"
	Observe = "observe" // report what enforcing would do, and do none of it
)

// A Guard is a checked configuration.
type Guard struct {
	// Warnings has what is allowed but seldom meant.
	Warnings []string

	upstream           upstream
	enforced, observed routeTable
	limits             admission.Limits
	refusals           refusalTable
	cors               CORSConfig
	tokens             *verifier // or nil
}

// New checks a configuration. It touches neither the store nor the upstream.
func New(c Config) (g *Guard, err error) {
	g = &Guard{cors: c.CORS, limits: admission.Limits{MaxBody: int64(c.MaxBody), MaxWaiters: c.MaxWaiters, MaxWaitersPerName: c.MaxWaitersPerName}}
	if g.upstream, err = parseUpstream(c.Upstream); err != nil {
		return nil, err
	}
	if c.Preset != "" {
		c.Routes = append(slices.Clone(c.Routes), RouteConfig{Preset: c.Preset})
	}
	switch {
	case c.MaxWaiters < 0 || c.MaxWaitersPerName < 0:
		return nil, errors.New("the limits on waiters cannot be negative")
	case len(c.Routes) == 0:
		return nil, errors.New("there is no route to guard: give --route and --name, or routes in the --config file")
	}
	if err := cmp.Or(checkMode(c.Mode), g.cors.check()); err != nil {
		return nil, err
	}
	if g.refusals, err = newRefusalTable(c.Refusals); err != nil {
		return nil, err
	}
	if c.JWT != nil {
		if g.tokens, err = newVerifier(*c.JWT, c.Path); err != nil {
			return nil, err
		}
	}
	for _, route := range c.Routes {
		if err := g.add(route, cmp.Or(word(route.Mode), word(c.Mode))); err != nil {
			return nil, atLine(route.line, err)
		}
	}
	return g, nil
}

func checkMode(mode string) error {
	if !slices.Contains([]string{"", Enforce, Observe}, word(mode)) {
		return fmt.Errorf("the mode cannot be %q: write enforce or observe", mode)
	}
	return nil
}

func (g *Guard) add(c RouteConfig, mode string) (err error) {
	routes := make([]*route, 1)
	if c.Preset != "" {
		routes, err = presetRoutes(c)
	} else {
		routes[0], err = newRoute(c)
	}
	if err = cmp.Or(err, checkMode(mode)); err != nil {
		return err
	}
	if g.tokens == nil && slices.ContainsFunc(routes[0].names, func(name *reqname.Template) bool { return len(name.Keys("jwt")) > 0 }) {
		return errors.New("{jwt:CLAIM} needs the key that verifies tokens: add jwt, with jwks_url, public_key_file or secret_file, to a --config file")
	}
	if warning := routes[0].warning(); warning != "" {
		g.Warnings = append(g.Warnings, atLine(c.line, errors.New(warning)).Error())
	}
	if mode == Observe {
		g.observed = append(g.observed, routes...)
	} else {
		g.enforced = append(g.enforced, routes...)
	}
	return nil
}

// Routes returns how many routes are enforced and how many observed.
func (g *Guard) Routes() (enforced, observed int) { return len(g.enforced), len(g.observed) }

// longestRequest is how long a guarded request can wait and then work.
func (g *Guard) longestRequest() time.Duration {
	var wait, work time.Duration
	for _, r := range g.enforced {
		wait, work = max(wait, r.policy.Wait), max(work, r.policy.MaxWork)
	}
	return wait + work
}

// decide returns what a table of routes makes of a request. For one that passes with a
// body too large to buffer, it returns the stream to pass on.
func (g *Guard) decide(routes routeTable, r *http.Request, body *admission.Body) (decision, io.Reader) {
	request := reqname.Request{Request: r, Bytes: body.Bytes}
	if g.tokens != nil {
		request.Claim = g.tokens.claims(request)
	}
	d := routes.decide(request)
	if body.Err() == nil {
		return d, nil
	}
	d.claims, d.err = nil, body.Err()
	if kind := problem.Of(d.err).Kind; kind != problem.TooLarge && kind != problem.Overloaded {
		return d, nil
	}
	stream, err := routes.screen(request, body.Stream())
	if err != nil {
		return d.refusedBy(err), nil
	}
	return decision{}, stream
}
