// Package httplock runs an HTTP handler under a lock. It is the one implementation
// behind the lockhttp middleware and the guard.
package httplock

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/internal/http/admission"
	"github.com/holdfast-lock/holdfast/internal/http/problem"
)

// A Mode says what becomes of a repeated request.
type Mode int

// The modes.
const (
	Lock       Mode = iota // it runs, but not at the same time
	Once                   // it gets 409
	Idempotent             // it gets the first response
)

// An Outcome is what became of a request's work.
type Outcome int32

// The outcomes.
const (
	Succeeded Outcome = iota + 1
	Failed
	Unknown
)

// A Policy is how one route is guarded.
type Policy struct {
	Client  *holdfast.Client
	Gate    *admission.Gate
	Mode    Mode
	Keep    time.Duration // of a run-once record or a stored response
	Wait    time.Duration
	Options []holdfast.Option
	// Running, if set, turns waiters away when it ends.
	Running context.Context
	// MaxWork, if positive, is for work that goes on without its caller. The
	// handler is then not cancelled when the client leaves, and unless the outcome
	// is known the name stays held this long from the grant.
	MaxWork time.Duration
	// Judge replaces the mode's own reading of a response.
	Judge func(Response) Outcome
	// JudgeBody makes the start of the body available to Judge.
	JudgeBody   bool
	KeyOptional bool
}

func (p *Policy) options() []holdfast.Option {
	var opts []holdfast.Option
	if p.MaxWork > 0 {
		// A TTL above the keep time would block the name for longer than was asked.
		const shortest = 3 * time.Second
		opts = append(opts, holdfast.WithKeep(p.MaxWork), holdfast.WithTTL(min(holdfast.DefaultTTL, max(p.MaxWork/2, shortest))))
	}
	if p.Mode != Lock {
		opts = append(opts, holdfast.WithOnce(p.Keep))
	}
	return slices.Concat(opts, p.Options, []holdfast.Option{holdfast.WithMaxWait(p.Wait)})
}

// Check reports a policy that could never grant a lock: on any store or, once it
// has a client, on that one.
func (p *Policy) Check() error {
	if p.Client == nil {
		return holdfast.Check("any", p.options()...)
	}
	return p.Client.Check("any", p.options()...)
}

// Serve calls next under the lock with the given name, or answers with a problem.
func (p *Policy) Serve(w http.ResponseWriter, body *admission.Body, name string, next http.Handler) {
	// The body comes first, so that a slow upload holds no lock.
	data, err := body.Bytes()
	if err != nil {
		problem.Of(err).Write(w)
		return
	}
	r := body.Request()
	p.askForWholeResponse(r)
	var fingerprint string
	if p.Mode == Idempotent {
		if p.KeyOptional && len(r.Header.Values(keyHeader)) == 0 {
			next.ServeHTTP(w, r)
			return
		}
		name, err = nameForKey(r, name)
		fingerprint = fingerprintOf(r, data)
	}
	if err == nil {
		err = holdfast.CheckName(name)
	}
	if err == nil {
		err = body.Admit()
	}
	if err == nil {
		err = p.Gate.Enter(name)
	}
	if err != nil {
		problem.Of(err).Write(w)
		return
	}

	lease, err := p.acquire(r.Context(), name)
	p.Gate.Leave(name)
	if recorded, ok := errors.AsType[*holdfast.RecordedError](err); ok && p.Mode == Idempotent && errors.Is(err, holdfast.ErrDone) {
		replay(w, recorded, fingerprint)
		return
	}
	if err != nil {
		p.refusal(err).Write(w)
		return
	}
	p.work(w, r, lease, fingerprint, next)
}

// askForWholeResponse drops the headers with which a client could hide how the work ended.
func (p *Policy) askForWholeResponse(r *http.Request) {
	if p.Mode == Lock {
		return
	}
	r.Header = r.Header.Clone()
	if p.JudgeBody || p.Mode == Idempotent {
		// A compressed response could be neither searched nor replayed to every client.
		r.Header.Del("Accept-Encoding")
	}
	r.Header.Del("Range")
	if r.Method == http.MethodGet || r.Method == http.MethodHead { // with other methods these guard a write
		r.Header.Del("If-None-Match")
		r.Header.Del("If-Modified-Since")
	}
}

func (p *Policy) acquire(ctx context.Context, name string) (*holdfast.Lease, error) {
	if p.Running != nil && p.Wait > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(p.Running, cancel)()
	}
	return p.Client.Acquire(ctx, name, p.options()...)
}

// refusal is for the public, so it tells nothing of the holder or the store.
func (p *Policy) refusal(err error) *problem.Problem {
	switch {
	case errors.Is(err, holdfast.ErrDone):
		return problem.Done.New("this has been done before")
	case errors.Is(err, holdfast.ErrUnknownOutcome):
		return problem.Unknown.New("an earlier request may or may not have done this")
	case errors.Is(err, holdfast.ErrBusy) && p.Mode == Idempotent:
		return problem.InProgress.New("repeat the request when the first one has finished")
	case errors.Is(err, holdfast.ErrBusy):
		return problem.TooFrequent.New("another request for the same thing is being served")
	default:
		return problem.Unavailable.New("the request was not carried out")
	}
}

func (p *Policy) work(w http.ResponseWriter, r *http.Request, lease *holdfast.Lease, fingerprint string, next http.Handler) {
	rec := &recorder{ResponseWriter: w}
	if p.JudgeBody {
		rec.capture, rec.response.Truncated = MaxJudgedBody, r.Method == http.MethodHead
	} else if p.Mode == Idempotent {
		rec.capture = holdfast.MaxResultSize
	}
	ctx := context.WithValue(r.Context(), recorderKey{}, rec)
	if p.MaxWork > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), p.MaxWork)
		defer cancel()
		rec.drain = true
	}
	ctx, unbind := lease.Bind(ctx)
	defer unbind()

	outcome := Unknown // stands if the handler panics
	defer func() {
		p.conclude(ctx, lease, outcome, fingerprint, rec.response)
		rec.finish()
	}()
	next.ServeHTTP(rec, r.WithContext(ctx))
	outcome = p.judge(ctx, rec)
}

func (p *Policy) judge(ctx context.Context, rec *recorder) Outcome {
	if declared := Outcome(rec.declared.Load()); declared != 0 {
		return declared
	}
	silent := rec.response.Status == 0
	rec.noteHeader(http.StatusOK)
	outcome := ByStatus(rec.response.Status)
	switch {
	case outcome == Unknown:
	case p.Judge != nil:
		outcome = p.Judge(rec.response)
	case p.Mode == Idempotent && !slices.Contains(askingForARetry, rec.response.Status):
		outcome = Succeeded // a failure is replayed too
	}
	if ctx.Err() != nil && (silent || outcome == Failed) {
		return Unknown // it was interrupted, at who knows which step
	}
	return outcome
}

var askingForARetry = []int{http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusServiceUnavailable}

// ByStatus is the usual reading of a status. A gateway's 502 and 504 say nothing of
// the application behind it, which may still be working.
func ByStatus(status int) Outcome {
	switch {
	case status == http.StatusBadGateway || status == http.StatusGatewayTimeout:
		return Unknown
	case status >= http.StatusBadRequest:
		return Failed
	default:
		return Succeeded
	}
}

// conclude has nobody to return an error to; the client's logger and observers see it.
func (p *Policy) conclude(ctx context.Context, lease *holdfast.Lease, outcome Outcome, fingerprint string, response Response) {
	known := outcome == Succeeded || outcome == Failed
	if known && p.MaxWork > 0 {
		lease.CancelKeep()
	}
	switch {
	case p.Mode == Lock || !known:
		_ = lease.Release(ctx)
	case outcome == Failed:
		_ = lease.Fail(ctx)
	case p.Mode == Idempotent:
		_ = lease.Complete(ctx, encodeResponse(fingerprint, response))
	default:
		_ = lease.Complete(ctx, nil)
	}
}

type recorderKey struct{}

// Declare overrides the reading of the response to the request that ctx belongs to.
func Declare(ctx context.Context, outcome Outcome) {
	if rec, ok := ctx.Value(recorderKey{}).(*recorder); ok {
		rec.declared.Store(int32(outcome))
	}
}
