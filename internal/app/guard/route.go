package guard

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/internal/http/httplock"
	"github.com/holdfast-lock/holdfast/internal/http/problem"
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
	label        string // in logs and metrics
	names        []*reqname.Template
	allow        string
	otherMethods string
	policy       httplock.Policy
	plain        httplock.Policy // the policy without its record

	refusals refusalTable
	// answer, if set, words a refusal for the client that a preset knows.
	answer func(http.ResponseWriter, *problem.Problem)
}

func newRoute(c RouteConfig) (r *route, err error) {
	texts := c.Names
	switch hasName := strings.TrimSpace(c.Name) != ""; {
	case hasName && len(texts) > 0:
		return nil, errors.New("a route has either name or names, not both")
	case strings.TrimSpace(c.Route) == "" || (!hasName && len(texts) == 0):
		return nil, errors.New("a route needs both a route, such as 'POST /redeem.php', and a name, such as 'coupon:{param:code}'")
	case hasName:
		texts = List{c.Name}
	}

	r = &route{allow: c.Allow, otherMethods: word(c.OtherMethods)}
	if r.pattern, err = parsePattern(c.Route); err != nil {
		return nil, err
	}
	if r.hosts, err = parseHosts(c.Host); err != nil {
		return nil, err
	}
	if r.label = cmp.Or(c.Preset, strings.Join(strings.Fields(c.Route), " ")); r.hosts != nil {
		r.label += " on " + strings.Join(r.hosts, " ")
	}
	if r.refusals, err = newRefusalTable(c.Refusals); err != nil {
		return nil, err
	}
	if err := r.setPolicies(c); err != nil {
		return nil, err
	}
	for _, text := range texts {
		if err := r.addName(c, text); err != nil {
			return nil, err
		}
	}

	switch r.otherMethods {
	case guardOthers, refuseOthers, passOthers:
	case "":
		// Guarding a mere page view costs a lock some waiting, but would use up run-once work.
		r.otherMethods = map[httplock.Mode]string{httplock.Lock: guardOthers, httplock.Once: refuseOthers, httplock.Idempotent: passOthers}[r.policy.Mode]
	default:
		return nil, fmt.Errorf("other methods cannot be %q: write guard, refuse or pass", c.OtherMethods)
	}
	return r, nil
}

func (r *route) addName(c RouteConfig, text string) error {
	name, err := reqname.Parse(strings.TrimSpace(text), reqname.Rules{Exact: c.Exact, Allow: c.Allow})
	if err != nil {
		return err
	}
	for _, key := range name.Keys("path") {
		if !slices.Contains(r.captures(), key) {
			return fmt.Errorf("the name uses {path:%s}, but the route %q has no segment {%[1]s}", key, c.Route)
		}
	}
	switch idempotent := r.policy.Mode == httplock.Idempotent; {
	case idempotent && len(name.Keys("")) == 0:
		return errors.New("with idempotency the name must identify the caller, as 'orders:{jwt:sub}' does, or one caller could get another's response")
	case idempotent && len(r.names) > 0:
		return errors.New("with idempotency a route has one name, its caller's: add a second route on the same path for any other lock")
	case len(r.names) == reqname.MostNames:
		return fmt.Errorf("a route may have %d names at most", reqname.MostNames)
	}
	r.names = append(r.names, name)
	return nil
}

func (r *route) setPolicies(c RouteConfig) (err error) {
	r.plain = httplock.Policy{MaxWork: DefaultMaxWork, Options: []holdfast.Option{holdfast.WithOwner(fmt.Sprintf("guard %.60s", r.label))}}
	if c.Wait != nil {
		r.plain.Wait = time.Duration(*c.Wait)
	}
	if c.MaxWork != nil {
		r.plain.MaxWork = time.Duration(*c.MaxWork)
	}
	r.policy = r.plain
	p := &r.policy
	if c.Once != nil {
		p.Mode, p.Keep = httplock.Once, time.Duration(*c.Once)
	}
	if c.Idempotency != nil {
		p.Mode, p.Keep = httplock.Idempotent, time.Duration(*c.Idempotency)
	}
	if c.Rerun {
		p.Options = append(slices.Clone(p.Options), holdfast.WithRerun())
	}
	p.KeyOptional, p.JudgeBody = c.KeyOptional, c.SuccessBody+c.FailureBody != ""
	if p.Judge, err = newJudge(c, p.Mode); err != nil {
		return err
	}

	switch {
	case p.MaxWork <= 0:
		return errors.New("the longest work must be more than 0, such as 60s")
	case c.Once != nil && c.Idempotency != nil:
		return errors.New("a route has either once or idempotency, not both")
	case c.KeyOptional && c.Idempotency == nil:
		return errors.New("an optional key applies only with idempotency")
	case p.Judge != nil && p.Mode == httplock.Lock:
		return errors.New("what counts as success matters only with once or idempotency")
	}
	return p.Check()
}

// warning returns what is allowed in the route but is seldom meant, or "".
func (r *route) warning() string {
	switch {
	case r.policy.Mode == httplock.Once && r.policy.Judge == nil:
		return fmt.Sprintf("the route %q has once but no rule for success, so any status below 400 uses up its name, even a redirect to a login page: "+
			"set success_status, success_body, failure_body or failure_location", r.label)
	case r.policy.Mode == httplock.Idempotent && slices.ContainsFunc(r.names[0].Keys("header"), func(key string) bool { return word(key) == "authorization" }):
		return fmt.Sprintf("the route %q scopes keys by Authorization, so a retry with a refreshed token runs again: "+
			"unless that header never changes, use {jwt:sub} or the caller's id", r.label)
	}
	return ""
}
