package zkstore

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/holdfast-lock/holdfast/store/internal/sweep"
)

const (
	// sweepInterval is the pause between sweeps of a root, by all its clients together.
	sweepInterval = 30 * time.Second
	// sweepAfterClose is when, after Close was called, a sweep begins no new page.
	sweepAfterClose = 200 * time.Millisecond
	// maxKept is how many names in use a turn passes before it leaves the rest to the next
	// sweep, so that a great many run-once records cost no more than a few.
	maxKept = 1024
)

// startSweeps removes what nobody comes back for: expired entries and records, and the
// nodes of idle names. The schedule and the progress are kept in ZooKeeper, so one
// client sweeps at a time, and commands that live for an instant take turns.
func (s *Store) startSweeps() {
	s.sweeps = sweep.Schedule{Every: s.sweepEvery / 3, AfterClose: sweepAfterClose, Sweep: func(turn context.Context) error {
		if s.hangUps.Active() {
			return nil
		}
		unfinished, err := s.sweepIfDue(turn)
		if unfinished && turn.Err() == nil {
			s.sweeps.Prompt()
		}
		return err
	}}
	s.sweeps.Start()
	s.sweeps.Prompt()
}

// sweepIfDue takes a turn that is short enough to end before its claim does.
func (s *Store) sweepIfDue(turn context.Context) (unfinished bool, err error) {
	ctx := context.WithoutCancel(turn)
	schedule := &node{path: s.sweepPath()}
	if schedule.contents, err = s.read(ctx, schedule.path); err != nil {
		if errors.Is(err, zk.ErrNoNode) {
			s.prepared.Store(false)
		}
		return false, err
	}
	if due, err := s.passed(ctx, schedule.contents, schedule.end()); !due {
		return false, err
	}
	if _, err := s.commit(ctx, schedule.rewrite(body{Expires: after(s.sweepEvery), Resume: schedule.Resume})); err != nil {
		return false, err
	}
	schedule.stat.Version++

	next := body{Expires: after(s.sweepEvery)}
	if next.Resume, unfinished, err = s.sweep(turn, schedule.Resume); err != nil {
		return false, err
	}
	if unfinished {
		next.Expires = deadline{At: 1}
	}
	_, err = s.commit(ctx, schedule.rewrite(next))
	return unfinished, err
}

// sweep stops between two pages when its turn is over. It returns the path after which
// to resume, or "" if it reached the end, and whether only time has stopped it.
func (s *Store) sweep(turn context.Context, from string) (resume string, unfinished bool, _ error) {
	var kept atomic.Int64
	ctx := context.WithoutCancel(turn)
	turn, endTurn := context.WithTimeout(turn, s.sweepEvery/3)
	defer endTurn()

	err := s.walk(ctx, "", from, func(names []string) (more bool, _ error) {
		err := inPage(ctx, len(names), func(ctx context.Context, i int) error {
			removed, err := s.tidy(ctx, names[i])
			if !removed {
				kept.Add(1)
			}
			if isUnreadable(err) {
				return nil
			}
			return err
		})
		if turn.Err() != nil || kept.Load() >= maxKept {
			resume = s.namePath(names[len(names)-1])
		}
		return err == nil && resume == "", err
	})
	return resume, resume != "" && kept.Load() < maxKept, err
}

func (s *Store) tidy(ctx context.Context, name string) (removed bool, _ error) {
	return retry(s.listLine(ctx, name, true), func(l *line) bool {
		l.purge()
		ops := l.removeNameIfEmpty(0)
		return len(ops) > 0 && l.submit(&change{ops: ops})
	})
}
