package sqltable

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast-lock/holdfast/store/recordstore"
)

const (
	// RowLockWait is how long a [Database] lets a statement wait for a row. It is
	// short so that a locked row does not hold up the others of its statement.
	RowLockWait = time.Second
	// lockedPause is the pause before a locked table is tried again. It is no
	// shorter than shortWait, so that it counts as a cause.
	lockedPause = shortWait
)

// Retry runs a statement until it gives an answer that a repeat would not change.
// It repeats only what the server has refused, so nothing takes effect twice.
//
// After [ErrReadOnly] the statement must have closed its connection. It is then
// tried on each other connection of the pool, of which open tells the number, and
// on a new one, which after a failover reaches the new primary.
//
// A locked table is waited for here and not on the server, where nothing would
// tell a caller who runs out of time what the statement was waiting for.
func (w *Waits) Retry(ctx context.Context, open func() int, statement func() error) error {
	triesLeft := -1
	for {
		began := time.Now()
		err := statement()
		switch {
		case errors.Is(err, ErrReadOnly):
			if triesLeft < 0 {
				triesLeft = open() + 1
			}
			if triesLeft--; triesLeft < 0 {
				return err
			}
		case !errors.Is(err, ErrLocked):
			return err
		case time.Since(began) >= RowLockWait:
			w.forLock.begin(err, began)()
			return Mark(err, recordstore.ErrUndone)
		default:
			end := w.forLock.begin(err, began)
			select {
			case <-time.After(lockedPause):
			case <-ctx.Done():
			}
			if end(); ctx.Err() != nil {
				return ctx.Err()
			}
		}
	}
}
