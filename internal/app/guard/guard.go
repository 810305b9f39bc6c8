// Package guard is the reverse proxy that locks requests in front of an unchanged
// application.
package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/internal/http/admission"
	"github.com/holdfast-lock/holdfast/internal/http/problem"
	"github.com/holdfast-lock/holdfast/internal/http/reqname"
)

// A Guard is a checked configuration.
type Guard struct {
	upstream *url.URL
	routes   []*route
	gate     *admission.Gate
}

// New checks a configuration. It touches neither the store nor the upstream.
func New(c Config) (*Guard, error) {
	upstream, err := url.Parse(strings.TrimSpace(c.Upstream))
	if err != nil || (upstream.Scheme != "http" && upstream.Scheme != "https") || upstream.Hostname() == "" ||
		upstream.User != nil || strings.Trim(upstream.Path, "/") != "" || upstream.RawQuery != "" {
		return nil, fmt.Errorf("the upstream %q is not a scheme and host alone: write it like http://127.0.0.1:9000", c.Upstream)
	}
	if c.MaxWaiters < 0 || c.MaxWaitersPerName < 0 {
		return nil, errors.New("the limits on waiters cannot be negative")
	}
	if len(c.Routes) == 0 {
		return nil, errors.New("there is no route to guard: give --route and --name, or routes in the --config file")
	}
	g := &Guard{upstream: upstream, gate: admission.NewGate(admission.Limits{
		MaxBody: int64(c.MaxBody), MaxWaiters: c.MaxWaiters, MaxWaitersPerName: c.MaxWaitersPerName,
	})}
	for _, routeConfig := range c.Routes {
		r, err := newRoute(routeConfig)
		if err != nil {
			return nil, atLine(routeConfig.line, err)
		}
		r.policy.Gate = g.gate
		g.routes = append(g.routes, r)
	}
	return g, nil
}

// LongestRequest is how long a guarded request can wait and then work.
func (g *Guard) LongestRequest() time.Duration {
	var longest time.Duration
	for _, r := range g.routes {
		longest = max(longest, r.policy.Wait+r.policy.MaxWork)
	}
	return longest
}

// Handler returns the proxy, which turns waiters away when running ends. Call it once.
func (g *Guard) Handler(running context.Context, client *holdfast.Client, logger *slog.Logger) (http.Handler, error) {
	for _, r := range g.routes {
		r.policy.Client, r.policy.Running = client, running
		if err := r.policy.Check(); err != nil {
			return nil, err
		}
	}
	open, guarded := newProxies(g.upstream, logger)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := g.gate.Body(w, r)
		defer body.Free()
		route, name, err := g.choose(reqname.Request{Request: r, Bytes: body.Bytes})
		switch err = cmp.Or(body.Err(), err); {
		case err != nil:
			p := problem.Of(err)
			if p.Kind == problem.Method {
				w.Header().Set("Allow", route.method)
			}
			p.Write(w)
		case route == nil:
			open.ServeHTTP(w, body.Request())
		default:
			route.policy.Serve(w, body, name, guarded)
		}
	}), nil
}

// choose returns a request's route and lock name, or no route if it is not guarded.
func (g *Guard) choose(r reqname.Request) (*route, string, error) {
	paths := [][]segment{splitEscaped(r.URL.EscapedPath()), split(r.URL.Path)}
	var candidates []*route
	captured := map[*route]map[string]string{}
	for _, route := range g.routes {
		values, err := route.match(r, paths)
		if err != nil {
			return nil, "", err
		}
		if values != nil {
			candidates, captured[route] = append(candidates, route), values
		}
	}
	if len(candidates) == 0 {
		return nil, "", nil
	}

	methods, err := methodsOf(r)
	if err != nil {
		return nil, "", err
	}
	var chosen *route
	for _, method := range methods {
		i := slices.IndexFunc(candidates, func(c *route) bool { return c.method == "" || c.method == method })
		if i < 0 {
			continue
		}
		if chosen != nil && chosen != candidates[i] {
			return nil, "", errors.New("the request's method and its override lead to different locks")
		}
		chosen = candidates[i]
	}
	otherMethod := chosen == nil
	if otherMethod {
		i := slices.IndexFunc(candidates, func(c *route) bool { return c.otherMethods != passOthers })
		if i < 0 {
			return nil, "", nil
		}
		chosen = candidates[i]
	}

	r.Segment = func(key string) []string { return []string{captured[chosen][key]} }
	names, err := chosen.name.Names(r, reqname.Strict)
	name := strings.Join(names, "")
	switch {
	case otherMethod && errors.Is(err, reqname.ErrMissing) && isReading(r.Method):
		return nil, "", nil // the page with the empty form
	case otherMethod && err == nil && chosen.otherMethods == refuseOthers:
		return chosen, "", problem.Method.New("this is allowed only with %s", chosen.method)
	}
	return chosen, name, err
}

func isReading(method string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions
}

// methodsOf returns every method that a framework might take the request to have.
func methodsOf(r reqname.Request) ([]string, error) {
	methods, err := r.FormValues("_method")
	for name, values := range r.Header {
		switch reqname.HeaderKey(name) {
		case "X_HTTP_METHOD_OVERRIDE", "X_HTTP_METHOD", "X_METHOD_OVERRIDE":
			methods = append(methods, values...)
		}
	}
	methods = append(methods, r.Method)
	for i, method := range methods {
		methods[i] = strings.ToUpper(strings.TrimSpace(method))
	}
	return methods, err
}
