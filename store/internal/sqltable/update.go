package sqltable

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/queue"
)

const (
	// defaultTimeout bounds a statement that no caller's deadline does.
	defaultTimeout = 5 * time.Second
	// minTimeout spares the connection of a statement whose callers are about
	// to give up, since interrupting a statement closes its connection.
	minTimeout   = 250 * time.Millisecond
	maxBackoff   = 200 * time.Millisecond
	workerLinger = 100 * time.Millisecond
	// A slot at rest is only a basis for guesses, so these bound their memory.
	maxRestingSlots = 16384
	maxRestingBytes = 2048
)

// A call is one request's change to a queue.
type call struct {
	ctx   context.Context
	ref   driver.Ref
	waits bool // if the entry ends up waiting, Watch will ask for it
	// abort ends only the wait. The call keeps its turn, so no later one overtakes it.
	abort <-chan struct{}
	// apply can run several times. Its last run counts.
	apply func(*queue.State, moment)
	done  chan error
}

// A slot is this client's dealings with one name. One goroutine at a time serves
// it, and saves all the calls that have gathered in one write. So however many
// callers want a name, a client is one contender for its row.
type slot struct {
	name string

	// Guarded by Store.mu.
	pending  []*call
	serving  bool
	attempts int
	watch

	// These belong to the serving goroutine, and to Store.mu while there is none.
	row       Row          // as last seen, or with version 0 if presumed vacant
	written   *queue.State // row.State decoded, if this client has just written it
	contested bool         // the row was last found changed by someone else, so a guess would fail
	isolated  bool         // the last write failed, so the next one takes no others with it
}

// update applies a change to a name's queue and returns its result once the
// database has confirmed the queue that it was applied to.
func update[T any](ctx context.Context, s *Store, c call, change func(*queue.State, moment) T) (none T, _ error) {
	var result T
	began := time.Now()
	c.ctx, c.done = ctx, make(chan error, 1)
	c.apply = func(state *queue.State, at moment) { result = change(state, at) }

	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return none, errClosed
	}
	n := s.slot(c.ref.Name)
	n.pending = append(n.pending, &c)
	s.startServing(n)
	s.mu.Unlock()

	select {
	case err := <-c.done:
		if err != nil {
			return none, s.db.Waits().explain(err, began)
		}
		return result, nil
	case <-c.abort:
		return none, context.Canceled
	case <-ctx.Done():
		return none, s.db.Waits().explain(ctx.Err(), began)
	}
}

// slot needs s.mu.
func (s *Store) slot(name string) *slot {
	n := s.slots[name]
	if n == nil {
		n = &slot{name: name, row: Row{Name: name}}
		s.slots[name] = n
	}
	return n
}

// startServing needs s.mu.
func (s *Store) startServing(n *slot) {
	if n.serving || s.closed {
		return
	}
	n.serving = true
	select {
	case s.toServe <- n:
	default:
		s.workers.Go(func() { s.work(n) })
	}
}

// work serves one slot after another. A goroutine for each would spend more on
// growing its stack than on the slot.
func (s *Store) work(n *slot) {
	idle := time.NewTimer(workerLinger)
	defer idle.Stop()
	for {
		s.serve(n)
		idle.Reset(workerLinger)
		select {
		case n = <-s.toServe:
		case <-idle.C:
			return
		case <-s.ctx.Done():
			return
		}
	}
}

func (s *Store) serve(n *slot) {
	var calls []*call
	conflicts := 0
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		calls = slices.DeleteFunc(append(calls, n.pending...), func(c *call) bool { return c.ctx.Err() != nil })
		n.pending = nil
		if len(calls) == 0 && (!n.pollDue || len(n.waiters) == 0) {
			n.serving = false
			s.rest(n)
			return
		}
		n.pollDue = false
		n.attempts++
		// Waiters are known before their write, so that no hint can come too early.
		for _, c := range calls {
			if c.waits && !s.closed {
				s.addWaiter(n, c.ref.ID)
			}
		}

		s.mu.Unlock()
		began := time.Now()
		r, err := s.attempt(n, calls)
		if err == nil && !r.confirmed {
			conflicts++
			sleep(s.ctx, backoff(time.Since(began), conflicts, r.forHolder))
			s.mu.Lock()
			n.pollDue = true // with no calls, the poll must still be repeated
			continue
		}
		s.mu.Lock()

		if s.closed && err != nil {
			err = errClosed
		}
		if err != nil {
			s.dismissWaiters(n, s.db.Waits().explain(err, began))
		} else {
			s.informWaiters(n, r.state, r.at.now)
		}
		for _, c := range calls {
			c.done <- err
		}
		calls, conflicts = nil, 0
	}
}

// backoff is the pause after losing a row to another client. It is counted in
// lengths of an attempt, which is the span in which two of them conflict. A
// holder's pause does not grow, so that no crowd of waiters can starve it.
func backoff(attempt time.Duration, conflicts int, forHolder bool) time.Duration {
	if forHolder {
		return rand.N(min(attempt/2, maxBackoff) + 1)
	}
	return rand.N(min(attempt<<min(conflicts-1, 10), maxBackoff) + 1)
}

// A round is some calls applied to one value of a row.
type round struct {
	state     *queue.State
	at        moment
	forHolder bool
	confirmed bool // the calls' results stand
}

// attempt tries a guess, if one is promising, and then a read.
func (s *Store) attempt(n *slot, calls []*call) (round, error) {
	deadline := deadlineOf(calls)
	if at, ok := s.clock.guess(); ok && len(calls) > 0 && !n.contested {
		// Only a write can confirm a guess, so one that changes nothing is useless.
		if r, err := s.play(n, calls, at, deadline); r.confirmed || err != nil {
			return r, err
		}
	}
	latest, err := s.reads.do(deadline, n.name)
	if err != nil {
		return round{}, err
	}
	n.contested, n.row, n.written = latest.row.Version != n.row.Version, latest.row, nil
	return s.play(n, calls, latest.at, deadline)
}

// play applies the calls to n.row and saves what they changed.
func (s *Store) play(n *slot, calls []*call, at moment, deadline time.Time) (round, error) {
	state, err := decode(n.row, n.written, at)
	n.written = nil
	if err != nil {
		n.row = Row{Name: n.name}
		return round{}, err
	}
	r := round{state: state, at: at}
	lastToken := state.LastToken
	r.forHolder = slices.ContainsFunc(state.Entries, func(e queue.Entry) bool { return e.Token != 0 && concerns(calls, e.ID) })
	state.Settle(at.now)
	if at.guessed && state.AnyEndsBy(at.until()) {
		return r, nil // it may have ended already, and been seen to
	}
	until := lastChance(state, calls, at)
	for _, c := range calls {
		c.apply(state, at)
	}
	if !state.Changed() {
		r.confirmed = !at.guessed
		return r, nil
	}

	w := encode(n.row, state, at)
	w.Until, w.Wake = until, s.hintFor(n, calls, state, lastToken)
	if r.confirmed, err = s.write(n, w, deadline); r.confirmed {
		n.row, n.written = w.Row, state.Clone()
	}
	return r, err
}

// lastChance is the latest that the calls may take effect. After it one of their
// entries has ended, and the write would bring it back.
func lastChance(state *queue.State, calls []*call, at moment) queue.Time {
	until := at.until()
	for i := range state.Entries {
		if e := &state.Entries[i]; e.End() <= until && concerns(calls, e.ID) {
			until = e.End() - 1
		}
	}
	return until
}

func (s *Store) write(n *slot, w Write, deadline time.Time) (applied bool, err error) {
	if !n.isolated {
		applied, err = s.writes.do(deadline, w)
	}
	// The fault may lie with another row of the statement.
	if n.isolated || errors.Is(err, ErrUndone) {
		applied, err = s.writes.alone(deadline, w)
	}
	n.isolated = err != nil
	return applied, err
}

func concerns(calls []*call, id string) bool {
	return slices.ContainsFunc(calls, func(c *call) bool { return c.ref.ID == id })
}

// deadlineOf is when the last of the callers will have given up.
func deadlineOf(calls []*call) time.Time {
	now := time.Now()
	if len(calls) == 0 {
		return now.Add(pollTimeout)
	}
	latest := now.Add(minTimeout)
	for _, c := range calls {
		deadline, ok := c.ctx.Deadline()
		if !ok {
			deadline = now.Add(defaultTimeout)
		}
		latest = later(latest, deadline)
	}
	return latest
}

// rest forgets a slot that has nothing to do, unless it can help the name's next
// call. It needs s.mu.
func (s *Store) rest(n *slot) {
	if n.serving || len(n.waiters) > 0 {
		return
	}
	at, fresh := s.clock.guess()
	helpful := n.isolated || (fresh && n.row.Ends > at.until())
	if !helpful || len(n.row.State) > maxRestingBytes || len(s.slots) > maxRestingSlots {
		delete(s.slots, n.name)
	}
}

// forgetStaleSlots drops the slots whose rows have run out since they were used.
func (s *Store) forgetStaleSlots() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, n := range s.slots {
		if !n.serving {
			n.isolated = false
			s.rest(n)
		}
	}
}
