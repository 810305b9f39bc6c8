package httplock

import (
	"context"
	"net/http"
	"slices"
)

// An Outcome is what became of a request's work.
type Outcome int32

// The outcomes.
const (
	Succeeded Outcome = iota + 1
	Failed
	Unknown
)

// ByStatus is the mode's own reading of a status. A gateway's 502 and 504 say nothing
// of the application behind it, which may still be working.
func (m Mode) ByStatus(status int) Outcome {
	switch {
	case status == http.StatusBadGateway || status == http.StatusGatewayTimeout:
		return Unknown
	case status < http.StatusBadRequest, m == Idempotent && !slices.Contains(refusedBeforeWork, status):
		return Succeeded // with idempotency, a failure is replayed too
	default:
		return Failed
	}
}

// refusedBeforeWork has the statuses with which a server turns a request away unrun.
var refusedBeforeWork = []int{
	http.StatusUnauthorized, http.StatusForbidden, http.StatusMethodNotAllowed, http.StatusProxyAuthRequired,
	http.StatusRequestTimeout, http.StatusLengthRequired, http.StatusRequestEntityTooLarge, http.StatusRequestURITooLong,
	http.StatusUnsupportedMediaType, http.StatusMisdirectedRequest, http.StatusTooEarly, http.StatusUpgradeRequired,
	http.StatusPreconditionRequired, http.StatusTooManyRequests, http.StatusRequestHeaderFieldsTooLarge, http.StatusServiceUnavailable,
	419, // Laravel's answer to a stale CSRF token
}

// judge is for a handler that has returned, silent if it wrote nothing.
func (p *Policy) judge(ctx context.Context, rec *recorder, silent bool) Outcome {
	if declared := Outcome(rec.declared.Load()); declared != 0 {
		return declared
	}
	outcome := p.Mode.ByStatus(rec.response.Status)
	if outcome != Unknown && p.Judge != nil {
		outcome = p.Judge(rec.response)
	}
	if ctx.Err() != nil && (silent || outcome == Failed) {
		return Unknown // it was interrupted, at who knows which step
	}
	return outcome
}

type recorderKey struct{}

// Declare overrides the reading of the response to the request that ctx belongs to.
func Declare(ctx context.Context, outcome Outcome) {
	if rec, ok := ctx.Value(recorderKey{}).(*recorder); ok {
		rec.declared.Store(int32(outcome))
	}
}
