package guard

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/internal/http/httplock"
	"github.com/holdfast-lock/holdfast/internal/http/reqname"
)

// DefaultMaxWork is how long the application may work on a request.
const DefaultMaxWork = 60 * time.Second

// What a route does with a request for its path that has another method. Many
// scripts do their work whatever the method is.
const (
	guardOthers  = "guard"
	refuseOthers = "refuse"
	passOthers   = "pass"
)

type route struct {
	pattern
	name         *reqname.Template
	otherMethods string
	policy       httplock.Policy
}

func newRoute(c RouteConfig) (*route, error) {
	if strings.TrimSpace(c.Route) == "" || strings.TrimSpace(c.Name) == "" {
		return nil, errors.New("a route needs both a route, such as 'POST /redeem.php', and a name, such as 'coupon:{param:code}'")
	}
	pattern, err := parsePattern(c.Route)
	if err != nil {
		return nil, err
	}
	name, err := reqname.Parse(strings.TrimSpace(c.Name), reqname.Rules{Exact: c.Exact, Allow: c.Allow})
	if err != nil {
		return nil, err
	}
	for _, key := range name.Keys("path") {
		if !slices.Contains(pattern.captures(), key) {
			return nil, fmt.Errorf("the name uses {path:%s}, but the route %q has no segment {%[1]s}", key, c.Route)
		}
	}
	policy, err := c.policy()
	if err != nil {
		return nil, err
	}
	if policy.Mode == httplock.Idempotent && len(name.Keys("")) == 0 {
		return nil, errors.New("with idempotency the name must identify the caller, as 'orders:{header:Authorization}' does, or one caller could get another's response")
	}

	r := &route{pattern: pattern, name: name, policy: policy, otherMethods: strings.ToLower(strings.TrimSpace(c.OtherMethods))}
	switch r.otherMethods {
	case guardOthers, refuseOthers, passOthers:
	case "":
		// Guarding a mere page view costs a lock some waiting, but would use up run-once work.
		r.otherMethods = map[httplock.Mode]string{httplock.Lock: guardOthers, httplock.Once: refuseOthers, httplock.Idempotent: passOthers}[policy.Mode]
	default:
		return nil, fmt.Errorf("other methods cannot be %q: write guard, refuse or pass", c.OtherMethods)
	}
	return r, nil
}

func (c RouteConfig) policy() (httplock.Policy, error) {
	p := httplock.Policy{Wait: time.Duration(c.Wait), MaxWork: DefaultMaxWork, KeyOptional: c.KeyOptional}
	p.Options = []holdfast.Option{holdfast.WithOwner(fmt.Sprintf("guard %.60s", strings.Join(strings.Fields(c.Route), " ")))}
	if c.MaxWork != nil {
		p.MaxWork = time.Duration(*c.MaxWork)
	}
	if c.Once != nil {
		p.Mode, p.Keep = httplock.Once, time.Duration(*c.Once)
	}
	if c.Idempotency != nil {
		p.Mode, p.Keep = httplock.Idempotent, time.Duration(*c.Idempotency)
	}
	if c.Rerun {
		p.Options = append(p.Options, holdfast.WithRerun())
	}
	if p.JudgeBody = c.SuccessBody+c.FailureBody != ""; p.JudgeBody || len(c.SuccessStatus) > 0 {
		p.Judge = c.judge
	}

	switch {
	case p.MaxWork <= 0:
		return p, errors.New("the longest work must be more than 0, such as 60s")
	case c.Once != nil && c.Idempotency != nil:
		return p, errors.New("a route has either once or idempotency, not both")
	case c.KeyOptional && c.Idempotency == nil:
		return p, errors.New("an optional key applies only with idempotency")
	case p.Judge != nil && p.Mode == httplock.Lock:
		return p, errors.New("what counts as success matters only with once or idempotency")
	case slices.ContainsFunc(c.SuccessStatus, func(status int) bool { return status < 200 || status > 599 }):
		return p, fmt.Errorf("the success statuses %v are not all from 200 to 599", c.SuccessStatus)
	}
	return p, p.Check()
}

func (c RouteConfig) judge(r httplock.Response) httplock.Outcome {
	succeeded := httplock.ByStatus(r.Status) == httplock.Succeeded
	if len(c.SuccessStatus) > 0 {
		succeeded = slices.Contains(c.SuccessStatus, r.Status)
	}
	has := func(text string) bool { return bytes.Contains(r.Body, []byte(text)) }
	unread := r.Truncated || r.Header.Get("Content-Encoding") != ""
	switch {
	case !succeeded, c.FailureBody != "" && has(c.FailureBody):
		return httplock.Failed
	case c.SuccessBody == "" || has(c.SuccessBody):
		return httplock.Succeeded
	case unread:
		return httplock.Unknown
	default:
		return httplock.Failed
	}
}
