package recordstore

import (
	"cmp"
	"context"
	"time"

	"github.com/holdfast-lock/holdfast/internal/queue"
	"github.com/holdfast-lock/holdfast/store/internal/engine"
)

const (
	// retention is how long a vacant record stays. See readWindow.
	retention = 5 * time.Second
	// floorStep is the least that a sweep raises the floor by. After the clock was set
	// back, tokens count up from the floor, and it must pass them for their records to
	// go. It is a small part of the time between sweeps, so the clock catches up.
	floorStep = 100_000
	// sweepTimeout bounds each request of a sweep.
	sweepTimeout = 5 * time.Second
)

// sweepIsDue also holds if the clock was set back since the last sweep.
func (s *Store) sweepIsDue(floor Record, now queue.Time) bool {
	due := timeOf(floor.Ends)
	return due <= now || due > now.Add(2*s.options.SweepEvery+s.options.ClockPrecision)
}

// sweep raises the floor and then deletes what lies below it.
func (s *Store) sweep(ctx context.Context) error {
	if engine.ForgetIdleNames(s.calls); engine.HangsUp(s.calls) {
		return nil
	}
	cutoff, floor, err := s.raiseFloor(ctx)
	if floor == 0 {
		return err
	}
	if s.bulk != nil {
		for more := true; more && err == nil; {
			bounded, cancel := context.WithTimeout(ctx, sweepTimeout)
			more, err = s.bulk.DeleteIdle(bounded, clockTime(cutoff), floor)
			cancel()
		}
		return err
	}
	listErr := s.walk(ctx, "", func(record Record, _ queue.Time) bool {
		if record.Damage == nil && timeOf(record.Ends) <= cutoff && record.Token <= floor {
			bounded, cancel := context.WithTimeout(ctx, sweepTimeout)
			defer cancel()
			err = s.backend.Delete(bounded, record.Name, record.Version)
		}
		return err == nil
	})
	return cmp.Or(err, listErr)
}

// raiseFloor returns a floor of 0 unless it falls to this client to sweep.
func (s *Store) raiseFloor(ctx context.Context) (cutoff queue.Time, floor int64, _ error) {
	ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	r := s.readAlone(ctx, FloorName)
	if r.err != nil || r.record.Token >= maxToken || !s.sweepIsDue(r.record, r.at.now) {
		return 0, 0, r.err
	}
	cutoff = r.at.now.Add(-retention - r.at.behind)
	floor = max(r.record.Token+floorStep, int64(cutoff))
	w := &swap{Write: replacement(r.record, floor, r.at.now.Add(s.options.SweepEvery), nil, r.at)}
	if s.swapAll(ctx, []*swap{w}); w.err != nil || w.version == "" {
		return 0, 0, w.err
	}
	return cutoff, floor, nil
}
