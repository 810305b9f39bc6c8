package filestore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"sync"
	"time"
)

var errLocked = errors.New("the state file is locked")

// lock opens and locks a state file, or returns [fs.ErrNotExist]. It polls,
// because a call that blocks on the lock could not be cancelled.
func (s *Store) lock(ctx context.Context, path string) (*stateFile, error) {
	if !s.turns.take(ctx, path) {
		return nil, stillLocked(ctx, path)
	}
	began := time.Now()
	for {
		f, err := tryOpenLocked(path)
		if err == nil {
			return f, nil
		}
		if errors.Is(err, errLocked) {
			// Edits are brief, so only a long wait is worth a long pause.
			pause := min(50*time.Microsecond+time.Since(began)/8, 20*time.Millisecond)
			select {
			case <-time.After(pause/2 + rand.N(pause)):
				continue
			case <-ctx.Done():
				err = stillLocked(ctx, path)
			case <-s.life.Done():
				err = errClosed
			}
		}
		s.turns.give(path)
		return nil, err
	}
}

func (s *Store) unlock(f *stateFile) {
	f.unlockAndClose()
	s.turns.give(f.path)
}

func stillLocked(ctx context.Context, path string) error {
	return fmt.Errorf("another process is editing %s; if it is frozen, this name alone is unavailable until it wakes or dies: %w", path, ctx.Err())
}

// tryOpenLocked is one attempt of lock.
func tryOpenLocked(path string) (*stateFile, error) {
	file, err := openFile(path, os.O_RDWR)
	if err != nil {
		return nil, err
	}
	return tryLockOpened(file, path)
}

// tryLockOpened closes the file if it fails.
func tryLockOpened(file *os.File, path string) (*stateFile, error) {
	if err := tryLock(file); err != nil {
		_ = file.Close() // nothing was written
		return nil, err
	}
	// A sweep may have removed the file since it was opened, and a newcomer
	// may have made another. The lock counts only on the file that is in place.
	f := &stateFile{File: file, path: path}
	inPlace, err := os.Lstat(path)
	if err == nil {
		f.info, err = file.Stat()
	}
	if err == nil && !os.SameFile(inPlace, f.info) {
		err = errLocked
	}
	if err == nil && !f.info.Mode().IsRegular() {
		err = &fs.PathError{Op: "open", Path: path, Err: errNotRegular}
	}
	if err != nil {
		f.unlockAndClose()
		return nil, err
	}
	return f, nil
}

// unlockAndClose does not leave the unlocking to Close, because a child process
// shares the open file between its fork and its exec.
func (f *stateFile) unlockAndClose() {
	unlock(f.File)
	_ = f.Close() // a local file reports its errors at the write
}

// turns queues this store's goroutines for each state file, so that one of them
// at a time polls for its lock.
type turns struct {
	mu     sync.Mutex
	byPath map[string]*turn
}

type turn struct {
	taken chan struct{}
	users int
}

// take returns false if ctx ends first.
func (t *turns) take(ctx context.Context, path string) bool {
	t.mu.Lock()
	u := t.byPath[path]
	if u == nil {
		if t.byPath == nil {
			t.byPath = map[string]*turn{}
		}
		u = &turn{taken: make(chan struct{}, 1)}
		t.byPath[path] = u
	}
	u.users++
	t.mu.Unlock()

	select {
	case u.taken <- struct{}{}:
		return true
	case <-ctx.Done():
		t.leave(path)
		return false
	}
}

func (t *turns) give(path string) { <-t.leave(path).taken }

func (t *turns) leave(path string) *turn {
	t.mu.Lock()
	defer t.mu.Unlock()
	u := t.byPath[path]
	if u.users--; u.users == 0 {
		delete(t.byPath, path)
	}
	return u
}
