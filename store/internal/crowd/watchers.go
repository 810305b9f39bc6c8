package crowd

import (
	"cmp"
	"context"
	"slices"
)

// A watcher is a call of Watch. Places rise in arrival order.
type watcher struct {
	place int64
	wake  context.CancelFunc
}

// AwaitTurn puts off a watcher of a long queue while another is ahead of it, since it cannot
// hold before that one does. It also returns when ctx ends. Either way, done must be called
// as the watch ends.
func (n *Names[V]) AwaitTurn(ctx context.Context, name string, place int64) (done func()) {
	waiting, wake := context.WithCancel(ctx)
	s, w := n.use(name), &watcher{place, wake}
	n.mu.Lock()
	s.watchers = slices.Insert(s.watchers, s.ahead(place), w)
	if s.view == nil || s.watchers[0] == w {
		wake()
	}
	n.mu.Unlock()

	<-waiting.Done()
	return func() {
		defer n.release(name, s)
		n.mu.Lock()
		defer n.mu.Unlock()
		i := s.ahead(place)
		i += slices.Index(s.watchers[i:], w)
		if s.watchers = slices.Delete(s.watchers, i, i+1); len(s.watchers) > 0 {
			s.watchers[0].wake()
		}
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
