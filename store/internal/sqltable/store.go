package sqltable

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/queue"
)

var errClosed = driver.Refuse(errors.New("the store is closed"))

// A Store is a [driver.Store] on a [Database].
type Store struct {
	db     Database
	clock  clock
	reads  batcher[string, found]
	writes batcher[Write, bool]

	// ctx ends when the store has closed, and with it every statement.
	ctx      context.Context
	cancel   context.CancelFunc
	workers  sync.WaitGroup
	toServe  chan *slot // to a worker that is idle
	sweeper  sweeper
	creating chan struct{} // holds a value while this store creates the table
	close    func() error

	mu       sync.Mutex
	closed   bool
	slots    map[string]*slot
	byHint   map[string]*slot // the slot of each local waiter
	listener listenerState
}

// New returns a store that owns db. It sends no statement yet.
func New(db Database) *Store {
	s := &Store{db: db, creating: make(chan struct{}, 1), toServe: make(chan *slot), slots: map[string]*slot{}, byHint: map[string]*slot{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.reads = batcher[string, found]{ctx: s.ctx, send: s.readRows, size: func(name string) int { return len(name) }}
	s.writes = batcher[Write, bool]{ctx: s.ctx, send: s.writeRows, size: func(w Write) int { return len(w.State) }}
	s.close = sync.OnceValue(s.shutDown)
	s.startSweeper()
	return s
}

// Join implements [driver.Store].
func (s *Store) Join(ctx context.Context, req driver.JoinRequest) (driver.Answer, error) {
	return update(ctx, s, call{ref: req.Ref, waits: req.Wait, abort: req.Abort}, func(state *queue.State, at moment) driver.Answer {
		req := req
		req.TTL = at.pad(req.TTL)
		return state.Join(req, at.now)
	})
}

// Renew implements [driver.Store].
func (s *Store) Renew(ctx context.Context, req driver.RenewRequest) (driver.Answer, error) {
	return update(ctx, s, call{ref: req.Ref}, func(state *queue.State, at moment) driver.Answer {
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
	return driver.Abilities{Slack: guessWindow, AbortsJoin: true}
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
	s.sweeper.finish(time.Second)
	s.cancel()
	s.workers.Wait()
	return s.db.Close()
}

// bind returns a context that also ends when the store closes.
func (s *Store) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(s.ctx, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
