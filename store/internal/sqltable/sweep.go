package sqltable

import (
	"context"
	"time"

	"github.com/holdfast-lock/holdfast/internal/queue"
)

// FloorName is the one row that is no lock, as no lock's name is empty. Its token
// is the floor: at least every token of a row that was swept. It ends when the
// next sweep is due, and the client that moves it on does that sweep.
const FloorName = ""

const (
	// retention is how long a vacant row stays. See readWindow.
	retention   = 5 * time.Second
	sweepPeriod = 4 * time.Second
	sweepPage   = 500
	// floorStep is the least that a sweep raises the floor by. After the clock was
	// set back, tokens count up from the floor, and it must pass them for their
	// rows to go. It is a small part of sweepPeriod, so the clock catches up.
	floorStep = 100_000
)

// IdleWithin is how soon a row is deleted after its name fell idle, provided that
// some client is open.
const IdleWithin = 15 * time.Second

// A sweeper looks at the floor row on a timer, and as soon as any read shows that
// a sweep is due. The latter is how commands that live for a moment do their share.
type sweeper struct {
	due      chan struct{}
	closing  chan struct{}
	finished chan struct{}
}

func (w *sweeper) prompt() {
	select {
	case w.due <- struct{}{}:
	default:
	}
}

func (w *sweeper) finish(patience time.Duration) {
	close(w.closing)
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	select {
	case <-w.finished:
	case <-timeout.C:
	}
}

// sweepIsDue also holds if the clock was set back since the last sweep.
func sweepIsDue(floor Row, now queue.Time) bool {
	return floor.Ends <= now || floor.Ends > now.Add(2*sweepPeriod)
}

func (s *Store) startSweeper() {
	w := &s.sweeper
	*w = sweeper{due: make(chan struct{}, 1), closing: make(chan struct{}), finished: make(chan struct{})}
	s.workers.Go(func() {
		defer close(w.finished)
		ticker := time.NewTicker(sweepPeriod + sweepPeriod/10)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
			case <-w.due:
			case <-w.closing:
				if len(w.due) > 0 {
					_ = s.sweep()
				}
				return
			}
			// A sweep that fails is repeated, and Diagnose reports missing rights.
			if s.sweep() != nil {
				w.rest(ticker)
			}
			s.forgetStaleSlots()
		}
	})
}

// rest ignores prompts until the next tick, so that a sweep which cannot succeed
// is not repeated after every read.
func (w *sweeper) rest(ticker *time.Ticker) {
	select {
	case <-ticker.C:
	case <-w.closing:
		w.clear()
	}
}

func (w *sweeper) clear() {
	select {
	case <-w.due:
	default:
	}
}

// sweep raises the floor and then deletes what lies below it.
func (s *Store) sweep() error {
	cutoff, floor, won, err := s.raiseFloor()
	s.sweeper.clear() // the sweep's own read has prompted
	for deleted := sweepPage; won && err == nil && deleted == sweepPage; {
		ctx, cancel := context.WithTimeout(s.ctx, defaultTimeout)
		deleted, err = s.db.Sweep(ctx, cutoff, floor, sweepPage)
		cancel()
	}
	return err
}

func (s *Store) raiseFloor() (cutoff queue.Time, raised int64, won bool, err error) {
	ctx, cancel := context.WithTimeout(s.ctx, defaultTimeout)
	defer cancel()
	rows, err := s.readExisting(ctx, []string{FloorName})
	if err != nil || rows[0].row.Token >= maxToken || !sweepIsDue(rows[0].row, rows[0].at.now) {
		return 0, 0, false, err
	}
	floor, at := rows[0].row, rows[0].at
	cutoff = at.now - queue.Time(retention.Microseconds())
	w := replacement(floor, at)
	w.Token, w.Ends = max(floor.Token+floorStep, int64(cutoff)), at.now.Add(sweepPeriod)
	applied, err := s.writeRows(ctx, []Write{w})
	return cutoff, w.Token, err == nil && applied[0], err
}
