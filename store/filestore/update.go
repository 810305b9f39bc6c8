package filestore

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/queue"
)

// A purpose says on whose behalf an update is.
type purpose int

const (
	editing purpose = iota // a holder's or an operator's
	waiting
	joining // which alone can add an entry
)

// update applies change to a name's state under the file's lock, saves the
// result and wakes the waiters whom it concerns.
func (s *Store) update(ctx context.Context, name string, why purpose, change func(*state)) error {
	if err := s.life.Check(ctx); err != nil {
		return err
	}
	path := s.dir.statePath(name)
	f, err := s.lock(ctx, path)
	for why == joining && errors.Is(err, fs.ErrNotExist) {
		if err := s.dir.makeFile(path, blankFile(s.clock.fresh())); err != nil {
			return explain(err)
		}
		f, err = s.lock(ctx, path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		change(s.blankState())
		return nil
	}
	if err != nil {
		return explain(err)
	}
	wake, err := s.edit(f, name, why, change)
	f.unlockAndClose()
	s.notifier.notify(wake)
	return explain(err)
}

// edit returns the pipes of the waiters to wake, by their ids.
func (s *Store) edit(f *stateFile, name string, why purpose, change func(*state)) (wake map[string]string, _ error) {
	st, err := s.load(f)
	if err != nil {
		return nil, err
	}
	// A blank file may replace one that was swept, and a file from an earlier
	// boot may have lost its last edits.
	if st.saved.Length == 0 || st.saved.Written.Boot != s.clock.boot {
		floor, err := s.tokens.floor()
		if err != nil {
			return nil, err
		}
		st.queue.LastToken = max(st.queue.LastToken, floor)
	}
	if st.queue.Idle() {
		st.read.Now = queue.Time(st.read.Wall)
	}
	st.name = name
	lastToken, nextExpiry := st.queue.LastToken, st.queue.NextExpiry()

	change(st)
	if !st.queue.Changed() && !st.needsStamp() {
		return nil, nil
	}
	if st.queue.LastToken > lastToken {
		if err := s.tokens.reserve(st.queue.LastToken, st.now()); err != nil {
			return nil, err
		}
	}
	room := int64(1)
	if why == joining {
		room = 2 // for tokens, keep times and a record, so that a full disk stops only newcomers
	}
	wake = st.takePipes(why != joining && st.queue.NextExpiry() < nextExpiry)
	return wake, f.save(st, room)
}

// needsStamp reports whether the state should be saved even if it has not changed.
func (st *state) needsStamp() bool { return st.misdated && !st.queue.Idle() }

// peek reads a state file, and takes its lock only if it meets an edit.
func (s *Store) peek(ctx context.Context, path string) (*state, error) {
	if err := s.life.Check(ctx); err != nil {
		return nil, err
	}
	st, err := s.loadUnlocked(path)
	if driver.IsRefusal(err) {
		var f *stateFile
		if f, err = s.lock(ctx, path); err == nil {
			defer f.unlockAndClose()
			return s.load(f)
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return s.blankState(), nil
	}
	return st, err
}

func (s *Store) loadUnlocked(path string) (*state, error) {
	file, err := openFile(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return s.load(&stateFile{file, path, info})
}
