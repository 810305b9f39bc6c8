package zkstore

import (
	"context"
	"errors"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/queue"
	"github.com/holdfast-lock/holdfast/store/internal/hangup"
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
	known, _ := s.known.Get(ref)
	if known.node != nil {
		bound, cancel := s.life.Bind(ctx)
		defer cancel()
		done, err := s.crowds.AwaitTurn(bound, ref.Name, int64(known.sequence))
		if err != nil {
			return driver.Answer{}, s.life.Check(ctx)
		}
		defer done()
	}
	var moved lastMove
	for key := keyOf(ref.ID); ; {
		part, err := s.lineAhead(ctx, ref.Name, known.node)
		if err != nil {
			return driver.Answer{}, err
		}
		answer, err := withPart(ctx, s, ref.Name, part, func(l *line) (driver.Answer, error) {
			own, err := l.own(ctx, key)
			if own == nil || err != nil {
				return driver.Answer{}, err
			}
			blocking := l.blockers(own)
			if len(blocking) == 0 {
				return holding(own), nil
			}
			if turns := queue.Turns(l.entries[:len(l.ahead(own))+1], kindOf); s.hangUps.Wait(turns) {
				return driver.Answer{Standing: driver.Waiting}, l.awaitPoll(ctx, own, turns, &moved)
			}
			return driver.Answer{Standing: driver.Waiting}, l.awaitChange(ctx, own, blocking)
		})
		if answer.Standing == driver.Holding {
			s.answered(ref, known, answer)
		}
		if answer.Standing != driver.Waiting || err != nil {
			return answer, err
		}
	}
}

// A lastMove tells for how long a queue has had the same first entry.
type lastMove struct {
	head string
	at   time.Time
}

// awaitPoll is awaitChange for a store that hangs up meanwhile.
func (l *line) awaitPoll(ctx context.Context, own *node, turns int, moved *lastMove) error {
	listed := len(l.entries)
	answer, err := l.standing(ctx, own, own.Kind)
	if err != nil || len(l.entries) < listed {
		return err
	}
	if head := l.entries[0].path; head != moved.head {
		*moved = lastMove{head, time.Now()}
	}
	pause := hangup.PollPause(time.Since(moved.at), turns)
	if answer.Holder != nil {
		pause = min(pause, answer.Holder.Left+time.Millisecond)
	}
	l.hangUps.Pause()
	return l.life.Sleep(ctx, pause, nil)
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
		done := s.servers.use()
		data, stat, events, err := s.conn.GetW(path)
		done()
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
