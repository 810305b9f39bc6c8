package filestore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"time"
)

var errLocked = errors.New("the state file is locked")

const mostOpenFiles = 32

// takeTurn bounds the state files that are open at once, so that a crowd on many names
// cannot use up the descriptors that renewals need. A turn waits for the disk alone.
func (s *Store) takeTurn() { s.turns <- struct{}{} }

func (s *Store) endTurn() { <-s.turns }

// lock opens and locks a state file, or returns [fs.ErrNotExist]. It polls,
// because a call that blocks on the lock could not be cancelled. The caller has a turn.
func (s *Store) lock(ctx context.Context, path string) (*stateFile, error) {
	for began := time.Now(); ; {
		f, err := tryOpenLocked(path)
		if !errors.Is(err, errLocked) {
			return f, err
		}
		// Edits are brief, so only a long wait is worth a long pause.
		pause := min(50*time.Microsecond+time.Since(began)/8, 20*time.Millisecond)
		s.endTurn()
		err = s.life.Sleep(ctx, pause/2+rand.N(pause), nil)
		s.takeTurn()
		if err != nil {
			return nil, err
		}
	}
}

// blameEditor explains a timeout, as a file's lock is all that a call waits for.
func blameEditor(err error, path string) error {
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return fmt.Errorf("another process is editing %s; if it is frozen, this name alone is unavailable until it wakes or dies: %w", path, err)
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
