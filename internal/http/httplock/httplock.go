// Package httplock runs an HTTP handler under locks. It is the one implementation
// behind the lockhttp middleware and the guard.
package httplock

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/internal/http/admission"
	"github.com/holdfast-lock/holdfast/internal/http/problem"
)

// A Claim is a name that a request must hold, and how.
type Claim struct {
	Name   string
	Policy *Policy
	// Caller, with idempotency, tells apart the callers that may share a name.
	Caller string
}

// Claim returns the claim of a request to a name, which with idempotency is that of its caller.
func (p *Policy) Claim(r *http.Request, name string) (_ Claim, err error) {
	if p.Mode == Idempotent {
		if name, err = nameForKey(r, name); err != nil {
			return Claim{}, err
		}
	}
	return Claim{Name: name, Policy: p}, holdfast.CheckName(name)
}

// A Refusal is why a request was not served. It is the caller's to write.
type Refusal struct {
	*problem.Problem
	Claim Claim
	Cause error // for the log alone, as it may name the holder or the store
}

// Serve calls next while it holds every claim, or replays a stored response, or refuses.
// The handler's context has the lease of the first claim.
func Serve(w http.ResponseWriter, body *admission.Body, claims []Claim, next http.Handler) *Refusal {
	// The body comes first, so that a slow upload holds no lock.
	_, err := body.Bytes()
	if err == nil {
		err = body.Admit()
	}
	if err != nil {
		return &Refusal{Problem: problem.Of(err), Claim: claims[0]}
	}

	holds := inOrder(claims)
	if i, err := acquireAll(body.Context(), holds); err != nil {
		return holds[i].refuse(w, body, err)
	}
	first := slices.IndexFunc(holds, func(h hold) bool { return h.Name == claims[0].Name })
	holds[0], holds[first] = holds[first], holds[0]
	work(w, body, holds, next)
	return nil
}

// A hold is a claim and, once it is granted, its lease.
type hold struct {
	Claim
	lease    *holdfast.Lease
	keptTill time.Time // zero without MaxWork
	request  identity  // with idempotency
}

// inOrder has each name once, in an order that every request shares, so that none deadlock.
// A key comes first, so that a repeat is replayed even while its other names are busy or done.
func inOrder(claims []Claim) []hold {
	holds := make([]hold, len(claims))
	for i, c := range claims {
		holds[i].Claim = c
	}
	rank := func(h hold) int {
		if h.Policy.Mode == Idempotent {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(holds, func(a, b hold) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Name, b.Name), cmp.Compare(b.Policy.Mode, a.Policy.Mode))
	})
	return slices.CompactFunc(holds, func(a, b hold) bool { return a.Name == b.Name })
}

// acquireAll takes every name or none, and then returns the index of the one that failed.
func acquireAll(ctx context.Context, holds []hold) (int, error) {
	var longestWork, longestWait, waited time.Duration
	for _, h := range holds {
		longestWork, longestWait = max(longestWork, h.Policy.MaxWork), max(longestWait, h.Policy.Wait)
	}
	start := time.Now()
	for i := range holds {
		keep := longestWork
		if i < len(holds)-1 { // the work begins only after the last wait
			keep += max(longestWait-waited, 0)
		}
		if err := holds[i].acquire(ctx, max(holds[i].Policy.Wait-waited, 0), keep); err != nil {
			for _, h := range holds[:i] {
				h.lease.Abandon(ctx)
			}
			return i, err
		}
		waited = time.Since(start)
	}
	return 0, nil
}

func (h *hold) acquire(ctx context.Context, wait, keep time.Duration) (err error) {
	p := h.Policy
	if err := p.Gate.Enter(h.Name); err != nil {
		return err
	}
	defer p.Gate.Leave(h.Name)
	if h.lease, err = p.Client.Acquire(ctx, h.Name, p.options(wait, keep)...); p.MaxWork > 0 {
		h.keptTill = time.Now().Add(keep)
	}
	return err
}

// refuse returns nil if it could replay a response instead.
func (h *hold) refuse(w http.ResponseWriter, body *admission.Body, err error) *Refusal {
	refusal := &Refusal{Problem: h.Policy.problemOf(err), Claim: h.Claim, Cause: err}
	if recorded, ok := errors.AsType[*holdfast.RecordedError](err); ok && h.Policy.Mode == Idempotent && errors.Is(err, holdfast.ErrDone) {
		if refusal.Problem = replay(w, recorded, identify(body, h.Caller)); refusal.Problem == nil {
			return nil
		}
	}
	return refusal
}

// problemOf is for the public, so it tells nothing of the holder or the store.
func (p *Policy) problemOf(err error) *problem.Problem {
	if own, ok := errors.AsType[*problem.Problem](err); ok {
		return own
	}
	busy, _ := errors.AsType[*holdfast.BusyError](err)
	switch {
	case errors.Is(err, holdfast.ErrDone):
		return problem.Done.New("this has been done before")
	case errors.Is(err, holdfast.ErrUnknownOutcome):
		return problem.Unknown.New("an earlier request may or may not have done this")
	case !errors.Is(err, holdfast.ErrBusy):
		return problem.Unavailable.New("the request was not carried out")
	case p.MaxWork > 0 && busy != nil && busy.Holder != nil && busy.Holder.Released:
		kind := problem.Blocked
		if p.Mode == Idempotent {
			kind = problem.InProgress
		}
		blocked := kind.New("an earlier request got no definite answer from the application, which may still be working on it, so this is blocked until %s",
			time.Now().Add(busy.Holder.Left+time.Second).UTC().Format(time.RFC3339))
		blocked.Lasts = busy.Holder.Left
		return blocked
	case p.Mode == Idempotent:
		return problem.InProgress.New("repeat the request when the first one has finished")
	default:
		return problem.TooFrequent.New("another request for the same thing is being served")
	}
}
