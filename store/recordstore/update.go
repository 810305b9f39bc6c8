package recordstore

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/queue"
)

const (
	maxBackoff   = 200 * time.Millisecond
	workerLinger = 100 * time.Millisecond
	// A slot at rest is only a basis for guesses, so these bound their memory.
	maxRestingSlots = 16384
	maxRestingBytes = 2048
)

// A call is one request's change to a queue.
type call struct {
	ctx context.Context
	ref driver.Ref
	// repeatable calls are applied again after a write whose outcome is unknown.
	repeatable bool
	waits      bool // if the entry ends up waiting, Watch will ask for it
	// abort ends only the wait. The call keeps its turn, so no later one overtakes it.
	abort <-chan struct{}
	// apply can run several times. Its last run counts.
	apply func(*queue.State, moment)
	done  chan error
}

// A slot is this client's dealings with one name. One goroutine at a time serves
// it, and saves all the calls that have gathered in one write. So however many
// callers want a name, a client is one contender for its record.
type slot struct {
	name string

	// Guarded by Store.mu.
	pending  []*call
	serving  bool
	attempts int
	watch

	// These belong to the serving goroutine, and to Store.mu while there is none.
	record    Record       // as last seen, or with no version if presumed vacant
	written   *queue.State // record.Data decoded, if this client has just written it
	contested bool         // the record was last found changed by someone else, so a guess would fail
	isolated  bool         // the last write failed, so the next one takes no others with it
	// unsure has the holders whose tokens may be too low, each until its entry ends. Their
	// write made the record, perhaps after others had made it, used it and had it swept.
	unsure map[string]time.Time
}

// update applies a change to a name's queue and returns its result once the
// backend has confirmed the queue that it was applied to.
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
			return none, s.options.Explain(err, began)
		}
		return result, nil
	case <-c.abort:
		return none, context.Canceled
	case <-ctx.Done():
		return none, s.options.Explain(ctx.Err(), began)
	}
}

// slot needs s.mu.
func (s *Store) slot(name string) *slot {
	n := s.slots[name]
	if n == nil {
		n = &slot{name: name, record: Record{Name: name}}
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
		s.life.Go(func() { s.work(n) })
	}
}

// work serves one slot after another. A goroutine for each would spend more on
// growing its stack than on the slot.
func (s *Store) work(n *slot) {
	if s.options.Local { // it may never be closed, and a test may count its goroutines
		s.serve(n)
		return
	}
	idle := time.NewTimer(workerLinger)
	defer idle.Stop()
	for {
		s.serve(n)
		idle.Reset(workerLinger)
		select {
		case n = <-s.toServe:
		case <-idle.C:
			return
		case <-s.life.Done():
			return
		}
	}
}

func (s *Store) serve(n *slot) {
	var calls []*call
	conflicts, repeated := 0, false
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
		// Waiters are known before their write, so that no notice can come too early.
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
			_ = s.life.Sleep(s.life, backoff(time.Since(began), conflicts, r.forHolder), nil) // the next attempt notices a close
			s.mu.Lock()
			n.pollDue = true // with no calls, the poll must still be repeated
			continue
		}
		s.mu.Lock()

		if s.closed && err != nil {
			err = errClosed
		}
		if err != nil && !repeated && mayBeLostReply(err) {
			repeated, n.pollDue = true, true
			calls = slices.DeleteFunc(calls, func(c *call) bool {
				if !c.repeatable {
					c.done <- err
				}
				return !c.repeatable
			})
			continue
		}
		if err != nil {
			s.dismissWaiters(n, s.options.Explain(err, began))
		} else {
			s.informWaiters(n, r.state, r.at.now)
		}
		for _, c := range calls {
			c.done <- err
		}
		calls, conflicts, repeated = nil, 0, false
	}
}

// mayBeLostReply reports whether one more attempt is worth its time. That attempt writes
// again, since a write that can be read may still lack its replicas.
func mayBeLostReply(err error) bool {
	return !driver.IsRefusal(err) && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, ErrUndone)
}

// backoff is the pause after losing a record to another client. It is counted in
// lengths of an attempt, which is the span in which two of them conflict. A
// holder's pause does not grow, so that no crowd of waiters can starve it.
func backoff(attempt time.Duration, conflicts int, forHolder bool) time.Duration {
	if forHolder {
		return rand.N(min(attempt/2, maxBackoff) + 1)
	}
	return rand.N(min(attempt<<min(conflicts-1, 10), maxBackoff) + 1)
}

// rest forgets a slot that has nothing to do, unless it can help the name's next
// call. It needs s.mu.
func (s *Store) rest(n *slot) {
	if n.serving || len(n.waiters) > 0 {
		return
	}
	at, fresh := s.clock.guess()
	helpful := n.isolated || (fresh && timeOf(n.record.Ends) > at.until())
	if len(n.unsure) == 0 && (!helpful || len(n.record.Data) > maxRestingBytes || len(s.slots) > maxRestingSlots) {
		delete(s.slots, n.name)
	}
}

// forgetStaleSlots drops the slots whose records have run out since they were used.
func (s *Store) forgetStaleSlots() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, n := range s.slots {
		if !n.serving {
			n.isolated = false
			maps.DeleteFunc(n.unsure, func(_ string, ends time.Time) bool { return time.Now().After(ends) })
			s.rest(n)
		}
	}
}
