package zkstore

import (
	"context"
	"errors"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/internal/lifetime"
)

// rereadInterval bounds the harm of an event that is lost in a reconnection. It is
// also how a waiter finds that its own entry was deleted.
const rereadInterval = 5 * time.Second

// A watch is one reading of a node, which stands until the node changes. The
// client library cannot cancel a watch, so the store keeps one for each path, for
// all its waiters and all their calls.
type watch struct {
	ready    chan struct{} // closed when contents and err are set
	contents *contents     // nil for a foreign node
	err      error
	current  context.Context // ends when the node changes
}

// Watch implements [driver.Store].
func (s *Store) Watch(ctx context.Context, ref driver.Ref) (driver.Answer, error) {
	key := keyOf(ref.ID)
	for {
		answer, err := withLine(ctx, s, ref.Name, false, func(l *line) (driver.Answer, error) {
			own, err := l.own(ctx, key)
			if own == nil || err != nil {
				return driver.Answer{}, err
			}
			blocking := l.blockers(own)
			if len(blocking) == 0 {
				return holding(own), nil
			}
			return driver.Answer{Standing: driver.Waiting}, l.awaitChange(ctx, own, blocking)
		})
		if answer.Standing != driver.Waiting || err != nil {
			return answer, err
		}
	}
}

// awaitChange returns nil when the line is worth reading again.
func (l *line) awaitChange(ctx context.Context, own *node, blocking []*node) error {
	watches := make([]*watch, len(blocking))
	for i, n := range blocking {
		watches[i] = l.watch(n)
	}
	changed, wake := context.WithCancel(ctx)
	defer wake()
	end := own.end()
	for i, w := range watches {
		if _, err := lifetime.Await(ctx, l.life, w.ready); err != nil {
			return l.explain(err)
		}
		if errors.Is(w.err, zk.ErrNoNode) {
			return nil
		}
		if w.err != nil {
			return l.explain(w.err)
		}
		if w.contents != nil {
			expired, err := l.passed(ctx, w.contents, w.contents.end())
			if err != nil {
				return err
			}
			if expired {
				// If it was renewed and the event was lost, this reading must not be used again.
				l.watches.CompareAndDelete(blocking[i].path, w)
				return l.purge(ctx)
			}
			end = min(end, w.contents.end())
		}
		defer context.AfterFunc(w.current, wake)()
	}

	return l.life.Sleep(ctx, min(milliseconds(max(end-l.stamp.Load().earliest(), 1)), rereadInterval), changed.Done())
}

// watch returns the watch on a node, and sets one if there is none.
func (s *Store) watch(n *node) *watch {
	current, end := context.WithCancel(context.Background())
	w := &watch{ready: make(chan struct{}), current: current}
	if existing, found := s.watches.LoadOrStore(n.path, w); found {
		end()
		return existing.(*watch)
	}
	path, foreign := n.path, n.foreign()
	go func() {
		defer end()
		defer s.watches.CompareAndDelete(path, w)
		data, stat, events, err := s.conn.GetW(path)
		var poll <-chan time.Time
		switch {
		case foreign && errors.Is(err, zk.ErrNoAuth):
			poll = time.After(time.Second) // it blocks all the same, but cannot be watched
		case err != nil:
			w.err = err
			s.watches.CompareAndDelete(path, w)
			close(w.ready)
			return
		case !foreign:
			w.contents, w.err = decodeContents(path, data, stat)
		}
		close(w.ready)
		select {
		case <-events:
		case <-poll:
		case <-s.life.Done():
		}
	}()
	return w
}
