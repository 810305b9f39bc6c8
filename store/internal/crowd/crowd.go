// Package crowd lets a client's calls on one name share their work, in a store that keeps
// each entry apart. Were every caller to read a long queue, the work would grow with the
// square of its length.
//
// It rests on one fact: the entries ahead of an entry can only go away. So an old reading of
// a queue, here called a view, shows at least all that are ahead of each entry in it.
package crowd

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-lock/holdfast/driver"
)

const (
	// Long is the length from which a queue is worth a view.
	Long = 32
	// MaxWaiters keeps a reading of a whole queue within a few megabytes.
	MaxWaiters = 10_000

	viewLife    = 30 * time.Second
	joinsAtOnce = 32
	// readTimeout bounds a read that other calls wait for.
	readTimeout = 2500 * time.Millisecond
)

// Names has what is shared on each name. V is a reading of a queue, which is never changed
// once it is shared. The zero value is ready for use.
type Names[V any] struct {
	mu     sync.Mutex
	byName map[string]*shared[V]
}

type shared[V any] struct {
	joining chan struct{}
	joined  atomic.Int64

	reading    chan struct{} // its holder has result and resultOf
	readsBegun atomic.Int64
	result     *V
	resultOf   int64

	// Guarded by Names.mu.
	users    int
	view     *V
	viewEnds *time.Timer
	watchers []*watcher // in arrival order
}

func (n *Names[V]) use(name string) *shared[V] {
	n.mu.Lock()
	defer n.mu.Unlock()
	s := n.byName[name]
	if s == nil {
		if n.byName == nil {
			n.byName = map[string]*shared[V]{}
		}
		s = &shared[V]{joining: make(chan struct{}, joinsAtOnce), reading: make(chan struct{}, 1)}
		n.byName[name] = s
	}
	s.users++
	return s
}

func (n *Names[V]) release(name string, s *shared[V]) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if s.users--; s.users == 0 && s.view == nil {
		delete(n.byName, name)
	}
}

// View returns nil unless the queue was lately seen to be long.
func (n *Names[V]) View(name string) *V {
	n.mu.Lock()
	defer n.mu.Unlock()
	if s := n.byName[name]; s != nil {
		return s.view
	}
	return nil
}

// Saw takes note of a reading of a whole queue, with so many entries.
func (n *Names[V]) Saw(name string, reading *V, entries int) {
	if entries < Long && n.View(name) == nil {
		return
	}
	s := n.use(name)
	defer n.release(name, s)
	n.mu.Lock()
	defer n.mu.Unlock()
	if s.view != nil {
		s.view = nil
		s.viewEnds.Stop()
	}
	if entries >= Long {
		s.view, s.viewEnds = reading, time.AfterFunc(viewLife, func() { n.Saw(name, nil, 0) })
	}
}

// Narrow replaces a view with one that lacks entries which have gone, unless there is a newer.
func (n *Names[V]) Narrow(name string, view, narrower *V) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if s := n.byName[name]; s != nil && s.view == view {
		s.view = narrower
	}
}

// Read returns the result of a read that began after the call did, perhaps another caller's.
func (n *Names[V]) Read(ctx context.Context, name string, read func(context.Context) (*V, error)) (*V, error) {
	s := n.use(name)
	defer n.release(name, s)
	tooEarly := s.readsBegun.Load()
	select {
	case s.reading <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	defer func() { <-s.reading }()
	if s.resultOf > tooEarly {
		return s.result, nil
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	number := s.readsBegun.Add(1)
	result, err := read(ctx)
	if err == nil {
		s.result, s.resultOf = result, number
	}
	return result, err
}

// Join lets only a few joins run at once, so that renewals and other names never wait behind many.
func (n *Names[V]) Join(ctx context.Context, name string, join func() error) (err error) {
	s := n.use(name)
	defer n.release(name, s)
	before := s.joined.Load()
	select {
	case s.joining <- struct{}{}:
		err = join()
		<-s.joining
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err == nil {
		s.joined.Add(1)
	} else if ctx.Err() != nil && s.joined.Load()-before >= joinsAtOnce {
		err = driver.Overloaded(fmt.Errorf("more callers want %q than the store can queue at once: %w", name, err))
	}
	return err
}
