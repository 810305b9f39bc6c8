package filestore

import (
	"cmp"
	"context"
	"math"
	"sync"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/internal/batch"
)

// batchers has a batcher for each name that newcomers or waiters are calling about. So
// a holder's call queues behind one edit of each at most, and they share their edits,
// which cost as much as the queue is long.
type batchers struct {
	mu    sync.Mutex
	byKey map[batchKey]*nameBatcher
}

type batchKey struct {
	name string
	why  purpose
}

type nameBatcher struct {
	batch.Batcher[*pendingEdit]
	callers int
}

type pendingEdit struct {
	ctx    context.Context
	change func(*state) driver.Answer
	answer driver.Answer
	err    error
}

// updateBatched is update for newcomers and waiters.
func (s *Store) updateBatched(ctx context.Context, name string, why purpose, change func(*state) driver.Answer) (driver.Answer, error) {
	key, e := batchKey{name, why}, &pendingEdit{ctx: ctx, change: change}
	defer s.batchers.leave(key)
	switch err := s.enterBatcher(key).Do(ctx, e); {
	case err == nil:
		return e.answer, e.err
	case s.isClosed():
		return driver.Answer{}, errClosed
	default:
		return driver.Answer{}, stillLocked(ctx, s.dir.statePath(name))
	}
}

func (s *Store) enterBatcher(key batchKey) *nameBatcher {
	s.batchers.mu.Lock()
	defer s.batchers.mu.Unlock()
	b := s.batchers.byKey[key]
	if b == nil {
		b = new(nameBatcher)
		b.Life, b.MaxSize, b.Send = s.life, math.MaxInt16, func(ctx context.Context, edits []*pendingEdit) { s.editAll(ctx, key, edits) }
		s.batchers.byKey[key] = b
	}
	b.callers++
	return b
}

func (bs *batchers) leave(key batchKey) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	if bs.byKey[key].callers--; bs.byKey[key].callers == 0 {
		delete(bs.byKey, key)
	}
}

// editAll looks at each context under the file's lock, so that a caller who has given
// up and cleaned up gets no entry afterwards.
func (s *Store) editAll(ctx context.Context, key batchKey, edits []*pendingEdit) {
	err := s.update(ctx, key.name, key.why, func(st *state) {
		for _, e := range edits {
			if e.err = e.ctx.Err(); e.err == nil {
				e.answer = e.change(st)
			}
		}
	})
	for _, e := range edits {
		e.err = cmp.Or(err, e.err)
	}
}
