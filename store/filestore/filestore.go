// Package filestore keeps locks in a directory, for the processes of one host.
// It needs no server. Importing it registers URLs like file:///var/lib/holdfast.
//
// Each name has a state file, which a process locks only for the instant that
// it edits it. Tokens and run-once records survive a power cut; leases may not.
package filestore

import (
	"context"
	"path/filepath"
	"sync"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/internal/sweep"
)

// A Store is a [driver.Store] in a directory.
type Store struct {
	dir         directory
	clock       clock
	tokens      tokenMarks
	turns       turns
	batchers    batchers
	notifier    notifier
	sweeps      sweep.Schedule
	sweepPeriod time.Duration

	life      context.Context // ends at Close
	end       context.CancelFunc
	closeOnce sync.Once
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
	s.life, s.end = context.WithCancel(context.Background())
	s.batchers.byKey = map[batchKey]*nameBatcher{}
	s.tokens.dir, s.tokens.boot = dir, clock.boot
	s.notifier.init(dir)
	s.startSweeps()
	return s, nil
}

// Join implements [driver.Store].
func (s *Store) Join(ctx context.Context, req driver.JoinRequest) (driver.Answer, error) {
	return s.updateBatched(ctx, req.Name, joining, func(st *state) driver.Answer {
		answer := st.queue.Join(req, st.now())
		if answer.Standing == driver.Waiting {
			st.pipes[req.ID] = s.notifier.name
		}
		return answer
	})
}

// Renew implements [driver.Store].
func (s *Store) Renew(ctx context.Context, req driver.RenewRequest) (answer driver.Answer, _ error) {
	renew := func(st *state) driver.Answer { return st.queue.Renew(req, st.now()) }
	if req.Waiter {
		return s.updateBatched(ctx, req.Name, editing, renew)
	}
	err := s.update(ctx, req.Name, editing, func(st *state) { answer = renew(st) })
	return answer, err
}

// Leave implements [driver.Store].
func (s *Store) Leave(ctx context.Context, req driver.LeaveRequest) (standing driver.Standing, _ error) {
	err := s.update(ctx, req.Name, editing, func(st *state) { standing = st.queue.Leave(req, st.now()) })
	return standing, err
}

// Break implements [driver.Store].
func (s *Store) Break(ctx context.Context, req driver.BreakRequest) (broken driver.Broken, _ error) {
	err := s.update(ctx, req.Name, editing, func(st *state) { broken = st.queue.Break(req, st.now()) })
	return broken, err
}

// Forget implements [driver.Store].
func (s *Store) Forget(ctx context.Context, name string) (record *driver.Record, _ error) {
	err := s.update(ctx, name, editing, func(st *state) { record = st.queue.Forget(st.now()) })
	return record, err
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
	s.closeOnce.Do(func() {
		s.end()
		s.notifier.close()
		s.sweeps.Prompt()
		s.sweeps.Close()
	})
	return nil
}

// usable returns why a call must not start.
func (s *Store) usable(ctx context.Context) error {
	if s.isClosed() {
		return errClosed
	}
	return ctx.Err()
}

func (s *Store) isClosed() bool { return s.life.Err() != nil }
