package lockhttp

import (
	"context"
	"net/http"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/internal/http/httplock"
)

// An Option configures a middleware.
type Option func(*config)

type config struct {
	policy httplock.Policy
	limits Limits
}

// WithWait lets a request wait this long for its turn before it is refused.
func WithWait(d time.Duration) Option { return func(c *config) { c.policy.Wait = d } }

// WithLockOptions passes options, such as [holdfast.WithLimit], to each acquisition.
func WithLockOptions(opts ...holdfast.Option) Option {
	return func(c *config) { c.policy.Options = append(c.policy.Options, opts...) }
}

// WithMaxWork is for a handler that starts work elsewhere which it cannot stop. Its
// context then ends after d, and not when the client leaves. If the outcome is
// unknown, or this process dies, the name stays held until d after the grant.
func WithMaxWork(d time.Duration) Option { return func(c *config) { c.policy.MaxWork = d } }

// WithOptionalKey makes [Idempotency] pass on a request that has no key, where it
// would answer 400.
func WithOptionalKey() Option { return func(c *config) { c.policy.KeyOptional = true } }

// Limits bound the memory of one middleware. A zero field takes its default.
type Limits struct {
	MaxBody           int64 // bytes in one body: 1 MiB
	MaxBuffered       int64 // bytes in all bodies, and in headers beyond 4 KiB: 128 MiB
	MaxWaiters        int   // requests waiting for a lock: 10,000
	MaxWaitersPerName int   // and for any one name: 5,000
}

// WithLimits replaces the default limits.
func WithLimits(limits Limits) Option { return func(c *config) { c.limits = limits } }

// An Outcome is what became of a request's work. By default a status below 400 has
// [Succeeded] and any other has [Failed], except that the outcome is [Unknown] after
// 502, 504, a panic, or a failure of a handler whose context had ended.
type Outcome int

// The outcomes.
const (
	Succeeded = Outcome(httplock.Succeeded) // [Once] refuses repeats
	Failed    = Outcome(httplock.Failed)    // the next request runs
	Unknown   = Outcome(httplock.Unknown)   // [Once] refuses repeats until an operator forgets the name
)

// A Response is what a handler wrote.
type Response struct {
	Status    int
	Header    http.Header
	Body      []byte // up to 1 MiB
	Truncated bool   // Body is only the start
}

// WithJudge decides the outcome from the response, for an application whose status
// does not tell. It is not asked about 502 and 504.
func WithJudge(judge func(Response) Outcome) Option {
	return func(c *config) {
		c.policy.JudgeBody = true
		c.policy.Judge = func(r httplock.Response) httplock.Outcome { return httplock.Outcome(judge(Response(r))) }
	}
}

// SetOutcome lets a handler state the outcome, whatever it then writes. The context
// is that of its request.
func SetOutcome(ctx context.Context, outcome Outcome) {
	httplock.Declare(ctx, httplock.Outcome(outcome))
}
