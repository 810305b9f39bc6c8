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

// slowClock makes each reading of a state file last for d, and counts the readings.
func slowClock(d time.Duration) (clock, *atomic.Int32) {
	c, readings := systemClock(), new(atomic.Int32)
	wall := c.wall
	c.wall = func() time.Time {
		readings.Add(1)
		time.Sleep(d)
		return wall()
	}
	return c, readings
}

func TestABusyStoreLetsOthersEditTheName(t *testing.T) {
	dir := t.TempDir()
	clock, readings := slowClock(15 * time.Millisecond)
	busy, other := openWith(t, dir, clock), open(t, dir)
	busy.take("a")
	ctx, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	for range 3 {
		renewal := driver.RenewRequest{Ref: busy.queue("a"), TTL: long, Waiter: true}
		callers.Go(func() {
			for ctx.Err() == nil {
				_, _ = busy.Renew(ctx, renewal)
			}
		})
	}
	for range 12 {
		readings.Store(0)
		eventually(t, "an edit", func() bool { return readings.Load() > 2 })
		bounded, cancel := context.WithTimeout(ctx, holdfast.DefaultTimeout)
		_, err := other.Forget(bounded, "a")
		cancel()
		check(t, err)
	}
}

func TestNewcomersShareTheirEdits(t *testing.T) {
	const newcomers = 100
	clock, readings := slowClock(50 * time.Millisecond)
	s := openWith(t, t.TempDir(), clock)
	s.take("a")
	readings.Store(0)
	var joins sync.WaitGroup
	for range newcomers {
		joins.Go(func() {
			req := request("a")
			req.Wait = true
			if answer, err := s.Join(t.Context(), req); answer.Standing != driver.Waiting {
				t.Errorf("Join = %v, %v", answer.Standing, err)
			}
		})
	}
	joins.Wait()
	if n := readings.Load(); n > newcomers/2 {
		t.Errorf("the joins read the clock %d times, so they did not share edits", n)
	}
	if waiters := s.inspect("a").Waiters; len(waiters) != newcomers {
		t.Fatalf("the queue is %+v", waiters)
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
