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
		defer s.crowds.AwaitTurn(bound, ref.Name, int64(known.sequence))()
		if bound.Err() != nil {
			return driver.Answer{}, s.life.Check(ctx)
		}
	}
	var moved lastMove
	for key := keyOf(ref.ID); ; {
		answer, err := retry(s.lineAhead(ctx, ref.Name, known.node), func(l *line) driver.Answer {
			own := l.own(key)
			if own == nil {
				return driver.Answer{}
			}
			blocking := l.blockers(own)
			if len(blocking) == 0 {
				return holding(own)
			}
			if turns := queue.Turns(l.entries[:len(l.ahead(own))+1], kindOf); s.hangUps.Wait(turns) {
				l.awaitPoll(own, turns, &moved)
			} else {
				l.awaitChange(own, blocking)
			}
			return driver.Answer{Standing: driver.Waiting}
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
func (l *line) awaitPoll(own *node, turns int, moved *lastMove) {
	listed := len(l.entries)
	answer := l.standing(own, own.Kind)
	if l.err != nil || len(l.entries) < listed {
		return
	}
	if head := l.entries[0].path; head != moved.head {
		*moved = lastMove{head, time.Now()}
	}
	pause := hangup.PollPause(time.Since(moved.at), turns)
	if answer.Holder != nil {
		pause = min(pause, answer.Holder.Left+time.Millisecond)
	}
	l.hangUps.Pause()
	l.fail(l.life.Sleep(l.ctx, pause, nil))
}

// awaitChange returns when the line is worth reading again.
func (l *line) awaitChange(own *node, blocking []*node) {
	watches := make([]*watch, len(blocking))
	for i, n := range blocking {
		watches[i] = l.watch(n)
	}
	changed, wake := context.WithCancel(l.ctx)
	defer wake()
	end := own.end()
	for i, w := range watches {
		_, err := lifetime.Await(l.ctx, l.life, w.ready)
		if err == nil {
			err = w.err
		}
		if errors.Is(err, zk.ErrNoNode) {
			return
		}
		if l.fail(l.explain(err)); l.err != nil {
			return
		}
		if w.contents != nil {
			if l.passed(w.contents, w.contents.end()) {
				// If it was renewed and the event was lost, this reading must not be used again.
				l.watches.CompareAndDelete(blocking[i].path, w)
				l.purge()
				return
			}
			end = min(end, w.contents.end())
		}
		defer context.AfterFunc(w.current, wake)()
	}
	if l.err == nil {
		l.err = l.life.Sleep(l.ctx, min(milliseconds(max(end-l.stamp.Load().earliest(), 1)), rereadInterval), changed.Done())
	}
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
