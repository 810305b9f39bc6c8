//go:build unix

package filestore

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
)

func TestAHolderQueuesBehindOneWaiterAtMost(t *testing.T) {
	const waiters = 20
	s := open(t, t.TempDir())
	s.take("a")
	var refs []driver.Ref
	for range waiters {
		refs = append(refs, s.queue("a"))
	}
	path := s.dir.statePath("a")
	f, err := s.lock(t.Context(), path)
	check(t, err)
	var renewals sync.WaitGroup
	defer renewals.Wait()
	defer s.unlock(f)
	for _, ref := range refs {
		renewals.Go(func() { _, _ = s.Renew(t.Context(), driver.RenewRequest{Ref: ref, TTL: long, Waiter: true}) })
	}
	eventually(t, "the waiters' renewals", func() bool { return s.batched("a", editing) == waiters })
	s.turns.mu.Lock()
	defer s.turns.mu.Unlock()
	if ahead := s.turns.byPath[path].users - 1; ahead > 1 {
		t.Errorf("a holder's renewal would queue behind %d waiters", ahead)
	}
}

// batched counts the calls that are sent or wait to be, while the file is locked.
func (s *Store) batched(name string, why purpose) int {
	s.batchers.mu.Lock()
	defer s.batchers.mu.Unlock()
	if b := s.batchers.byKey[batchKey{name, why}]; b != nil {
		sent, unsent := b.Load()
		return sent + unsent
	}
	return 0
}

func TestNewcomersShareTheirEditsAndKeepTheirOrder(t *testing.T) {
	const newcomers = 50
	clock := systemClock()
	var readings atomic.Int32
	wall := clock.wall
	clock.wall = func() time.Time {
		readings.Add(1)
		return wall()
	}
	s := openWith(t, t.TempDir(), clock)
	s.take("a")
	f, err := s.lock(t.Context(), s.dir.statePath("a"))
	check(t, err)
	var joins sync.WaitGroup
	for i := range newcomers {
		joins.Go(func() {
			req := request("a")
			req.Owner.PID, req.Wait = i, true
			if answer, err := s.Join(t.Context(), req); answer.Standing != driver.Waiting {
				t.Errorf("Join = %v, %v", answer.Standing, err)
			}
		})
		eventually(t, "the newcomer", func() bool { return s.batched("a", joining) == i+1 })
	}
	readings.Store(0)
	s.unlock(f)
	joins.Wait()
	if n := readings.Load(); n > newcomers/5 {
		t.Errorf("the joins read the clock %d times, so they did not share edits", n)
	}
	waiters := s.inspect("a").Waiters
	for i := range newcomers {
		if i >= len(waiters) || waiters[i].Owner.PID != i {
			t.Fatalf("the queue is %+v", waiters)
		}
	}
}

func TestRivalsForTheFirstTokenLeaveOneCeiling(t *testing.T) {
	for range 10 {
		s := open(t, t.TempDir())
		var joins sync.WaitGroup
		for i := range 30 {
			joins.Go(func() {
				if _, err := s.Join(t.Context(), request(strconv.Itoa(i))); err != nil {
					t.Error(err)
				}
			})
		}
		joins.Wait()
		if marks, _, _, err := s.tokens.read(); len(marks) != 2 {
			t.Fatalf("the marks are %v (%v), want a floor and a ceiling", marks, err)
		}
	}
}
