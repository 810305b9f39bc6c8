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

// batched counts the calls that are sent or wait to be, while the file is locked.
func (s *Store) batched(name string) int {
	s.batchers.mu.Lock()
	defer s.batchers.mu.Unlock()
	if b := s.batchers.byName[name]; b != nil {
		sent, unsent := b.Load()
		return sent + unsent
	}
	return 0
}

func TestAHolderQueuesBehindOneEditOfItsWaitersAtMost(t *testing.T) {
	const waiters = 20
	s := open(t, t.TempDir())
	s.take("a")
	f, err := s.lock(t.Context(), s.dir.statePath("a"))
	check(t, err)
	var calls sync.WaitGroup
	edits := map[*state]bool{}
	for i := range waiters + 1 {
		calls.Go(func() {
			before, err := submit(t.Context(), s.Store, "a", editing, func(st *state) int {
				edits[st] = true
				return len(edits) - 1
			})
			if err != nil || before > 1 {
				t.Errorf("call %d came after %d edits: %v", i, before, err)
			}
		})
	}
	eventually(t, "the calls", func() bool { return s.batched("a") == waiters+1 })
	f.unlockAndClose()
	calls.Wait()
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
		eventually(t, "the newcomer", func() bool { return s.batched("a") == i+1 })
	}
	readings.Store(0)
	f.unlockAndClose()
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
