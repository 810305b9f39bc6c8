package httplock

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/internal/http/admission"
)

// work runs the handler, and ends every lease by what became of that.
func work(w http.ResponseWriter, body *admission.Body, holds []hold, next http.Handler) {
	r, rec := body.Request(), &recorder{ResponseWriter: w}
	ctx := context.WithValue(r.Context(), recorderKey{}, rec)
	var deadline time.Time
	for i, h := range holds {
		if h.Policy.Mode == Idempotent { // before the handler can change the request
			holds[i].request = identify(body, h.Caller)
		}
		h.Policy.prepare(r, rec)
		if deadline.IsZero() || h.keptTill.Before(deadline) {
			deadline = h.keptTill
		}
	}
	if rec.drain = !deadline.IsZero(); rec.drain {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(context.WithoutCancel(ctx), deadline)
		defer cancel()
	}
	for _, h := range slices.Backward(holds) {
		var unbind context.CancelFunc
		ctx, unbind = h.lease.Bind(ctx)
		defer unbind()
	}

	outcomes := make([]Outcome, len(holds)) // none is known if the handler panics
	defer func() {
		for i, h := range holds {
			h.conclude(ctx, outcomes[i], rec.response)
		}
		rec.finish()
	}()
	next.ServeHTTP(rec, r.WithContext(ctx))
	silent := rec.response.Status == 0
	rec.noteHeader(http.StatusOK)
	for i, h := range holds { // before any release ends ctx
		outcomes[i] = h.Policy.judge(ctx, rec, silent)
	}
}

// prepare has the response recorded as the policy needs it, and drops the headers with
// which a client could hide how the work ended.
func (p *Policy) prepare(r *http.Request, rec *recorder) {
	if p.Mode == Lock {
		return
	}
	r.Header = r.Header.Clone()
	if p.JudgeBody {
		rec.capture, rec.response.Truncated = MaxJudgedBody, r.Method == http.MethodHead
	} else if p.Mode == Idempotent {
		rec.capture = max(rec.capture, holdfast.MaxResultSize)
	}
	if rec.capture > 0 {
		// A compressed response could be neither searched nor replayed to every client.
		r.Header.Del("Accept-Encoding")
	}
	r.Header.Del("Range")
	if r.Method == http.MethodGet || r.Method == http.MethodHead { // with other methods these guard a write
		r.Header.Del("If-None-Match")
		r.Header.Del("If-Modified-Since")
	}
}

// conclude has nobody to return an error to; the client's logger and observers see it.
func (h *hold) conclude(ctx context.Context, outcome Outcome, response Response) {
	known := outcome == Succeeded || outcome == Failed
	if known && h.Policy.MaxWork > 0 {
		h.lease.CancelKeep()
	}
	switch {
	case h.Policy.Mode == Lock || !known:
		_ = h.lease.Release(ctx)
	case outcome == Failed:
		_ = h.lease.Fail(ctx)
	case h.Policy.Mode == Idempotent:
		_ = h.lease.Complete(ctx, encodeResponse(h.request, response))
	default:
		_ = h.lease.Complete(ctx, nil)
	}
}
