package recordstore

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/queue"
	"github.com/holdfast-lock/holdfast/store/internal/batch"
	"github.com/holdfast-lock/holdfast/store/internal/lifetime"
	"github.com/holdfast-lock/holdfast/store/internal/sweep"
)

var errClosed = driver.Refuse(errors.New("the store is closed"))

// A Store is a [driver.Store] on a [Backend].
type Store struct {
	backend Backend
	bulk    Bulk // nil if the backend is none
	options Options
	clock   clock
	reads   batch.Batcher[*read]
	swaps   batch.Batcher[*swap]
	sweeps  sweep.Schedule

	life    *lifetime.Lifetime
	toServe chan *slot // to a worker that is idle
	close   func() error

	mu       sync.Mutex
	closed   bool
	slots    map[string]*slot
	byDigest map[string]*slot // the slot of each local waiter
	listener listenerState
}

// New returns a store that owns the backend. It sends no request yet.
func New(backend Backend, options Options) *Store {
	options.SweepEvery = cmp.Or(options.SweepEvery, time.Minute)
	if options.Explain == nil {
		options.Explain = func(err error, _ time.Time) error { return err }
	}
	s := &Store{backend: backend, options: options, toServe: make(chan *slot), slots: map[string]*slot{}, byDigest: map[string]*slot{}}
	s.bulk, _ = backend.(Bulk)
	s.life = lifetime.New(errClosed)
	s.close = sync.OnceValue(s.shutDown)
	configure(&s.reads, s.life, s.readAll)
	configure(&s.swaps, s.life, s.swapAll)
	s.swaps.Bytes, s.swaps.MaxBytes = func(w *swap) int { return len(w.Data) }, maxBatchBytes
	if options.Local {
		s.listener = listening // every change is this store's own
	} else {
		s.sweeps = sweep.Schedule{Every: options.SweepEvery * 11 / 10, AfterClose: time.Second, Sweep: s.sweep}
		s.sweeps.Start()
	}
	return s
}

// Join implements [driver.Store].
func (s *Store) Join(ctx context.Context, req driver.JoinRequest) (driver.Answer, error) {
	return update(ctx, s, call{ref: req.Ref, repeatable: true, waits: req.Wait, abort: req.Abort}, func(state *queue.State, at moment) driver.Answer {
		req := req
		req.TTL = at.pad(req.TTL)
		return state.Join(req, at.now)
	})
}

// Renew implements [driver.Store].
func (s *Store) Renew(ctx context.Context, req driver.RenewRequest) (driver.Answer, error) {
	return update(ctx, s, call{ref: req.Ref, repeatable: true}, func(state *queue.State, at moment) driver.Answer {
		req := req
		req.TTL, req.Keep = at.pad(req.TTL), at.pad(req.Keep)
		return state.Renew(req, at.now)
	})
}

// Leave implements [driver.Store].
func (s *Store) Leave(ctx context.Context, req driver.LeaveRequest) (driver.Standing, error) {
	return update(ctx, s, call{ref: req.Ref}, func(state *queue.State, at moment) driver.Standing {
		req := req
		req.Remember = at.pad(req.Remember)
		return state.Leave(req, at.now)
	})
}

// Break implements [driver.Store].
func (s *Store) Break(ctx context.Context, req driver.BreakRequest) (driver.Broken, error) {
	return update(ctx, s, call{ref: driver.Ref{Name: req.Name}}, func(state *queue.State, at moment) driver.Broken {
		return state.Break(req, at.now)
	})
}

// Forget implements [driver.Store].
func (s *Store) Forget(ctx context.Context, name string) (*driver.Record, error) {
	return update(ctx, s, call{ref: driver.Ref{Name: name}}, func(state *queue.State, at moment) *driver.Record {
		return state.Forget(at.now)
	})
}

// Abilities implements [driver.Store].
func (s *Store) Abilities() driver.Abilities {
	slack := 2 * s.options.ClockPrecision // once as an entry is written, and once as it is read
	if s.options.ChecksTime {
		slack += guessWindow
	}
	// A local store is often wrapped by a test, which may delay a Join and not heed its Abort.
	return driver.Abilities{Ordered: true, Shared: true, Counted: true, Once: true, Slack: slack, AbortsJoin: !s.options.Local}
}

// Close implements [driver.Store]. It gives a sweep that is under way up to a
// second to finish.
func (s *Store) Close() error { return s.close() }

func (s *Store) shutDown() error {
	s.mu.Lock()
	s.closed = true
	for _, n := range s.slots {
		s.dismissWaiters(n, errClosed)
	}
	s.mu.Unlock()
	s.sweeps.Close()
	s.life.End()
	s.life.Wait()
	if closer, ok := s.backend.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
