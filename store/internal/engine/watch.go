package engine

import (
	"context"
	"math/bits"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/queue"
	"github.com/holdfast-lock/holdfast/store/internal/hangup"
	"github.com/holdfast-lock/holdfast/store/internal/lifetime"
)

const (
	minPoll        = time.Millisecond
	defaultMaxPoll = 100 * time.Millisecond
	// pushedPoll is the pause while notices work, in case one goes missing.
	pushedPoll = time.Second
	// pollTimeout is short because the name's other calls wait behind a poll.
	pollTimeout = 2 * time.Second
)

// A watch is the local waiters of a name, who share one poll. Engine.mu guards it.
type watch struct {
	waiters map[string]*waiter // but for those in the backlog
	timer   *time.Timer
	pollDue bool
	// lastToken and movedAt tell when the name last changed hands.
	lastToken int64
	movedAt   time.Time
}

// A waiter lasts from its Join until it is seen not to wait, so that it is
// looked after between two calls of Watch.
type waiter struct {
	digest string
	// sinceAttempt is the first of the slot's attempts that can tell where the
	// waiter stands. One that was already under way may be older than its entry.
	sinceAttempt int

	done   chan struct{} // closed once answer or err is set
	answer driver.Answer
	err    error
}

// Watch implements [driver.Store]. It holds no connection while it waits.
func (e *Engine) Watch(ctx context.Context, ref driver.Ref) (driver.Answer, error) {
	e.mu.Lock()
	n := e.slot(ref.Name)
	w := n.waiter(ref.ID)
	if w == nil {
		w = e.addWaiter(n, ref.ID)
		w.sinceAttempt = n.attempts + 1
		e.pollNow(n)
	}
	e.mu.Unlock()

	if _, err := lifetime.Await(ctx, e.life, w.done); err != nil {
		return driver.Answer{}, err
	}
	return w.answer, w.err
}

// The methods below need e.mu.

func (n *slot) hasWaiters() bool { return len(n.waiters)+len(n.backlog.waiters) > 0 }

func (n *slot) waiter(id string) *waiter {
	if w := n.backlog.byID[id]; w != nil {
		return w.waiter
	}
	return n.waiters[id]
}

func (e *Engine) addWaiter(n *slot, id string) *waiter {
	if n.waiters == nil {
		n.waiters = map[string]*waiter{}
	}
	w := n.waiter(id)
	if w == nil {
		w = &waiter{digest: Digest(id), done: make(chan struct{})}
		n.waiters[id], e.byDigest[w.digest] = w, n
	}
	return w
}

func (e *Engine) endWait(n *slot, id string, answer driver.Answer, err error) {
	w := n.waiters[id]
	w.answer, w.err = answer, err
	close(w.done)
	delete(n.waiters, id)
	delete(e.byDigest, w.digest)
	if !n.hasWaiters() && n.timer != nil {
		n.timer.Stop()
	}
}

// dismissWaiters leaves it to the backlog's renewals to learn of the failure.
func (e *Engine) dismissWaiters(n *slot, err error) {
	for id := range n.waiters {
		e.endWait(n, id, driver.Answer{}, err)
	}
	if n.backlog.confirmed = (time.Time{}); n.hasWaiters() {
		e.pollAfter(n, pushedPoll)
	}
}

// informWaiters ends the waits that a confirmed round has decided, and plans the
// next poll for the rest.
func (e *Engine) informWaiters(r *Round) {
	n, state := r.slot, r.state
	stillWaiting, first := map[string]bool{}, len(state.Entries)-1
	for i := range state.Entries {
		if entry := &state.Entries[i]; entry.Token == 0 && n.waiters[entry.ID] != nil {
			stillWaiting[entry.ID], first = true, min(first, i)
		}
	}
	granted := false
	for id, w := range n.waiters {
		if !stillWaiting[id] && w.sinceAttempt <= n.attempts {
			e.endWait(n, id, state.Poll(id, r.now), nil)
			granted = granted || w.answer.Standing == driver.Holding
		}
	}
	waits := len(stillWaiting)+len(n.backlog.waiters) > 0
	if !waits || granted || r.Urgent() {
		e.hangUps.Need(r.began)
	}
	if waits {
		e.pollAfter(n, e.pause(r, max(queue.Turns(state.Entries[:first+1], (*queue.Entry).Kind), 1)))
	}
}

// pause is until the next poll for a waiter that is so many turns from holding.
func (e *Engine) pause(r *Round, turns int) time.Duration {
	n := r.slot
	if r.state.LastToken != n.lastToken {
		n.lastToken, n.movedAt = r.state.LastToken, time.Now()
	}
	// Nobody announces an expiry.
	pause := max(r.state.NextExpiry().Sub(r.now), minPoll, e.config.ClockPrecision/10)
	if e.hangUps.Wait(turns) {
		return min(pause, hangup.PollPause(time.Since(n.movedAt), turns))
	}
	e.startListener()
	switch {
	case e.listener != listening:
		return min(pause, untilMultiple(pollPause(time.Since(n.movedAt), e.config.MaxPoll, turns)))
	case e.config.Local:
		return pause
	default:
		return min(pause, untilMultiple(pushedPoll*time.Duration(1+turns/16)))
	}
}

func (e *Engine) pollAfter(n *slot, pause time.Duration) {
	if n.timer != nil {
		n.timer.Reset(pause)
		return
	}
	n.timer = time.AfterFunc(pause, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.pollNow(n)
	})
}

func (e *Engine) pollNow(n *slot) {
	if n.hasWaiters() {
		n.pollDue = true
		e.startServing(n)
	}
}

// pollPause grows with the time that the holder has had the name and with the
// turns ahead of the waiter. Both tell how far off its own is.
func pollPause(held, maxPoll time.Duration, turns int) time.Duration {
	perTurn := min(max(held/4, minPoll), maxPoll)
	return min(perTurn*time.Duration(turns), 2*maxPoll+5*time.Millisecond*time.Duration(turns))
}

// untilMultiple shortens a pause to end at a round time, at which the polls of
// other names fall due too and share its request.
func untilMultiple(pause time.Duration) time.Duration {
	step := time.Duration(1) << (bits.Len64(uint64(pause)) - 1)
	return step - time.Duration(time.Now().UnixNano())%step
}
