// Package filestore keeps locks in a directory, for the processes of one host.
// It needs no server. Importing it registers URLs like file:///var/lib/holdfast.
//
// Each name has a state file, which a process locks only for the instant that
// it edits it. Tokens and run-once records survive a power cut; leases may not.
package filestore

import (
	"context"
	"path/filepath"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/internal/lifetime"
	"github.com/holdfast-lock/holdfast/store/internal/sweep"
)

// A Store is a [driver.Store] in a directory.
type Store struct {
	dir         directory
	clock       clock
	tokens      tokenMarks
	batchers    batchers
	notifier    notifier
	sweeps      sweep.Schedule
	sweepPeriod time.Duration

	life *lifetime.Lifetime
}

// New returns the store in dir. A directory that is missing is made, for this
// user alone. Files take their permissions from the directory, so one that a
// group can write, with the setgid bit, serves the whole group.
func New(dir string) (*Store, error) {
	return newStore(dir, systemClock(), sweepPeriod)
}

func newStore(path string, clock clock, sweepEvery time.Duration) (*Store, error) {
	if path == "" {
		return nil, driver.Invalidf("the file store needs a directory, such as /var/lib/holdfast")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	dir, err := openDirectory(path)
	if err != nil {
		return nil, explainOpening(path, err)
	}
	s := &Store{dir: dir, clock: clock, sweepPeriod: sweepEvery}
	s.life = lifetime.New(errClosed)
	s.batchers.byName = map[string]*nameBatcher{}
	s.tokens.dir, s.tokens.boot = dir, clock.boot
	s.notifier.init(dir)
	s.startSweeps()
	return s, nil
}

// Join implements [driver.Store].
func (s *Store) Join(ctx context.Context, req driver.JoinRequest) (driver.Answer, error) {
	return submit(ctx, s, req.Name, joining, func(st *state) driver.Answer {
		answer := st.queue.Join(req, st.now())
		if answer.Standing == driver.Waiting {
			st.pipes[req.ID] = s.notifier.name
		}
		return answer
	})
}

// Renew implements [driver.Store].
func (s *Store) Renew(ctx context.Context, req driver.RenewRequest) (driver.Answer, error) {
	why := editing
	if req.Waiter {
		why = waiting
	}
	return submit(ctx, s, req.Name, why, func(st *state) driver.Answer { return st.queue.Renew(req, st.now()) })
}

// Leave implements [driver.Store].
func (s *Store) Leave(ctx context.Context, req driver.LeaveRequest) (driver.Standing, error) {
	return submit(ctx, s, req.Name, editing, func(st *state) driver.Standing { return st.queue.Leave(req, st.now()) })
}

// Break implements [driver.Store].
func (s *Store) Break(ctx context.Context, req driver.BreakRequest) (driver.Broken, error) {
	return submit(ctx, s, req.Name, editing, func(st *state) driver.Broken { return st.queue.Break(req, st.now()) })
}

// Forget implements [driver.Store].
func (s *Store) Forget(ctx context.Context, name string) (*driver.Record, error) {
	return submit(ctx, s, name, editing, func(st *state) *driver.Record { return st.queue.Forget(st.now()) })
}

// Inspect implements [driver.Store].
func (s *Store) Inspect(ctx context.Context, name string) (driver.Snapshot, error) {
	st, err := s.peek(ctx, s.dir.statePath(name))
	if err != nil {
		return driver.Snapshot{}, explain(err)
	}
	return st.queue.Snapshot(name, st.now()), nil
}

// Abilities implements [driver.Store].
func (s *Store) Abilities() driver.Abilities {
	return driver.Abilities{Ordered: true, Shared: true, Counted: true, Once: true}
}

// Close implements [driver.Store]. If a sweep of idle names is due it does a
// short stretch of it, so that short-lived processes keep the directory small.
func (s *Store) Close() error {
	s.life.End()
	s.notifier.close()
	s.sweeps.Prompt()
	s.sweeps.Close()
	return nil
}
