package crowd

import (
	"cmp"
	"context"
	"slices"

	"github.com/holdfast-lock/holdfast/internal/queue"
)

// A watcher is a call of Watch. Places rise in arrival order.
type watcher struct {
	place int64
	first chan struct{} // closed once no watcher is ahead
	woken bool
}

// AwaitTurn puts off a watcher of a long queue while another is ahead of it, since it cannot
// hold before that one does. Unless it fails, done must be called as the watch ends.
func (n *Names[V]) AwaitTurn(ctx context.Context, name string, place int64) (done func(), _ error) {
	s, w := n.use(name), &watcher{place: place, first: make(chan struct{})}
	n.mu.Lock()
	s.watchers = slices.Insert(s.watchers, s.ahead(place), w)
	if s.view == nil || s.watchers[0] == w {
		w.wake()
	}
	n.mu.Unlock()

	done = func() {
		defer n.release(name, s)
		n.mu.Lock()
		defer n.mu.Unlock()
		i := s.ahead(place)
		i += slices.Index(s.watchers[i:], w)
		if s.watchers = slices.Delete(s.watchers, i, i+1); len(s.watchers) > 0 {
			s.watchers[0].wake()
		}
	}
	select {
	case <-w.first:
		return done, nil
	case <-ctx.Done():
		done()
		return nil, ctx.Err()
	}
}

// IsBehind reports whether the queue is long, and a watcher is ahead of a place in it.
func (n *Names[V]) IsBehind(name string, place int64) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	s := n.byName[name]
	return s != nil && s.view != nil && s.ahead(place) > 0
}

func (s *shared[V]) ahead(place int64) int {
	i, _ := slices.BinarySearchFunc(s.watchers, place, func(w *watcher, place int64) int { return cmp.Compare(w.place, place) })
	return i
}

func (w *watcher) wake() {
	if !w.woken {
		w.woken = true
		close(w.first)
	}
}

// ToCheck returns how many of the first entries ahead of a waiter can keep it from holding.
func ToCheck[E comparable](ahead []E, kind func(*E) queue.Kind, k queue.Kind) int {
	if blockers := queue.Blockers(ahead, kind, k); len(blockers) > 0 {
		return slices.Index(ahead, blockers[len(blockers)-1]) + 1
	}
	return 0
}
