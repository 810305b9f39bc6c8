//go:build unix

package filestore

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-lock/holdfast"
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

func TestABusyStoreLetsOthersEditTheName(t *testing.T) {
	dir := t.TempDir()
	busy, other := open(t, dir), open(t, dir)
	busy.take("a")
	ctx, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	var edited atomic.Bool
	for range 3 {
		callers.Go(func() {
			for ctx.Err() == nil {
				_, _ = submit(ctx, busy.Store, "a", waiting, func(*state) bool {
					time.Sleep(30 * time.Millisecond)
					return edited.Swap(true)
				})
			}
		})
	}
	for range 12 {
		edited.Store(false)
		eventually(t, "an edit", edited.Load)
		time.Sleep(10 * time.Millisecond) // into the next
		bounded, cancel := context.WithTimeout(ctx, holdfast.DefaultTimeout)
		_, err := other.Forget(bounded, "a")
		cancel()
		check(t, err)
	}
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
