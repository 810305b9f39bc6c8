package filestore

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-lock/holdfast/store/internal/batch"
)

// batchers has a batcher for each name that calls are under way on. So one goroutine at
// a time polls for a file's lock, and a holder's call queues behind one batch at most.
// Calls share their edits, which cost as much as the queue is long.
type batchers struct {
	mu     sync.Mutex
	byName map[string]*nameBatcher
}

type nameBatcher struct {
	batch.Batcher[*pendingEdit]
	callers  int
	resumeAt time.Time // when the next batch may begin
}

type pendingEdit struct {
	ctx    context.Context
	why    purpose
	change func(*state)
	err    error
}

// submit is update for a change that may share its edit.
func submit[T any](ctx context.Context, s *Store, name string, why purpose, change func(*state) T) (none T, _ error) {
	var result T
	e := &pendingEdit{ctx: ctx, why: why, change: func(st *state) { result = change(st) }}
	defer s.batchers.leave(name)
	if s.enterBatcher(name).Do(ctx, e) != nil {
		return none, s.stillLocked(ctx, s.dir.statePath(name))
	}
	return result, e.err
}

func (s *Store) enterBatcher(name string) *nameBatcher {
	s.batchers.mu.Lock()
	defer s.batchers.mu.Unlock()
	b := s.batchers.byName[name]
	if b == nil {
		b = new(nameBatcher)
		b.Life, b.MaxSize, b.Send = s.life, math.MaxInt16, func(ctx context.Context, edits []*pendingEdit) {
			// One slow edit straight after another would starve the processes that poll for the
			// lock. But a holder who let them in first might not get it back in time.
			forHolder := slices.ContainsFunc(edits, func(e *pendingEdit) bool { return e.why == editing })
			if pause := time.Until(b.resumeAt); pause > 250*time.Microsecond && !forHolder {
				time.Sleep(pause)
			}
			began := time.Now()
			s.editAll(ctx, name, edits)
			b.resumeAt = time.Now().Add(min(time.Since(began)/4, 20*time.Millisecond))
		}
		s.batchers.byName[name] = b
	}
	b.callers++
	return b
}

func (bs *batchers) leave(name string) {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	if bs.byName[name].callers--; bs.byName[name].callers == 0 {
		delete(bs.byName, name)
	}
}

// editAll gives newcomers an edit of their own, so that a full disk fails only them.
// It looks at each context under the file's lock, so that a caller who has given up
// and cleaned up gets no entry afterwards.
func (s *Store) editAll(ctx context.Context, name string, all []*pendingEdit) {
	for _, why := range []purpose{editing, joining} {
		edits := slices.DeleteFunc(slices.Clone(all), func(e *pendingEdit) bool { return (e.why == joining) != (why == joining) })
		if len(edits) == 0 {
			continue
		}
		err := s.update(ctx, name, why, func(st *state) {
			for _, e := range edits {
				if e.err = e.ctx.Err(); e.err == nil {
					e.change(st)
				}
			}
		})
		for _, e := range edits {
			e.err = cmp.Or(err, e.err)
		}
	}
}
