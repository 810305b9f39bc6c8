package etcdstore

import (
	"context"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/internal/queue"
	"github.com/holdfast-lock/holdfast/store/internal/crowd"
)

// rewatchPause spaces the reads of a waiter whose watches keep failing.
const rewatchPause = 200 * time.Millisecond

// maxChecked keeps a read of single keys within etcd's default of 128 operations.
const maxChecked = 100

// Watch implements [driver.Store]. Expiry deletes a key as leaving does, so a
// waiter needs no timer.
func (s *Store) Watch(ctx context.Context, ref driver.Ref) (driver.Answer, error) {
	return run(ctx, s, func(c *call) driver.Answer {
		tag := entryTag(ref.ID)
		own, known := s.known.Get(ref)
		if known {
			defer s.crowds.AwaitTurn(c.ctx, ref.Name, own.created)()
			c.fail(c.ctx.Err())
		}
		var w *watch
		defer func() { w.stop() }()
		for {
			l := c.readAhead(ref.Name, own.entry)
			i := l.find(tag)
			if c.fail(l.damage); c.err != nil || l.standing(i) != driver.Waiting {
				s.note(ref, l, i)
				return l.answer(i)
			}
			// A watch counts only if it began before the read. One that began
			// at the read's revision would wait up to 100 ms for etcd to catch it up.
			if blockers := l.blockers(i); w == nil || !slices.Equal(w.blockers, blockers) {
				w.stop()
				w = s.watch(c.ctx, l.name, l.entries[i].key, blockers)
			} else if !w.wait(c.ctx) {
				w.stop()
				w = nil
			}
		}
	})
}

// readAhead returns a line that is right about an entry, which may be nil, and about its
// blockers. Near the front of a long queue it reads only their keys.
func (c *call) readAhead(name string, own *entry) *line {
	for view := c.crowds.View(name); view != nil && own != nil && view.entryDamage == nil; {
		place := view.placeOf(own.created)
		if place < 0 || view.entries[place].key != own.key {
			break
		}
		checked := crowd.ToCheck(view.entries[:place], kindOf, kindOf(&own))
		if checked > maxChecked {
			break
		}
		reads := []clientv3.Op{clientv3.OpGet(own.key)}
		for _, e := range view.entries[:checked] {
			reads = append(reads, clientv3.OpGet(e.key, clientv3.WithKeysOnly()))
		}
		reply := c.commit(change{then: reads})
		if c.err != nil || !own.isIn(reply.replies[0]) {
			break
		}

		narrower := new(*view)
		narrower.entries = crowd.Remaining(view.entries, checked, func(i int) bool { return view.entries[i].isIn(reply.replies[1+i]) })
		c.crowds.Narrow(name, view, narrower)
		gone := len(view.entries) - len(narrower.entries)

		l := &line{name: name}
		l.entries = append(slices.Clip(narrower.entries[:place-gone]), l.parseEntry(reply.replies[0].GetResponseRange().Kvs[0], len(c.queuePrefix(name)), view))
		if l.holders = queue.Holders(l.entries, kindOf); gone == 0 || l.holders == len(l.entries) {
			return l
		}
		view = narrower // whose blockers may be others, which were not read
	}
	return c.read(name, false)
}

// blockers returns the keys of a waiter's [queue.Blockers].
func (l *line) blockers(i int) (keys []string) {
	for _, e := range queue.Blockers(l.entries[:i], kindOf, kindOf(&l.entries[i])) {
		keys = append(keys, e.key)
	}
	return keys
}

// A watch hears of the deletion of a waiter's blockers or its own key.
type watch struct {
	key        string
	blockers   []string
	own, ahead clientv3.WatchChan
	cancel     context.CancelFunc
}

// watch returns once etcd has confirmed both subscriptions, or they have failed.
func (s *Store) watch(ctx context.Context, name, key string, blockers []string) *watch {
	w := &watch{key: key, blockers: blockers}
	ctx, w.cancel = context.WithCancel(ctx)
	if len(blockers) == 1 {
		w.own = s.client.Watch(ctx, key, clientv3.WithFilterPut())
		w.ahead = s.client.Watch(ctx, blockers[0], clientv3.WithFilterPut())
	} else {
		w.ahead = s.client.Watch(ctx, s.queuePrefix(name), clientv3.WithFilterPut(), clientv3.WithPrefix())
	}
	return w
}

func (w *watch) stop() {
	if w != nil {
		w.cancel()
	}
}

// wait blocks until the line is worth reading again. It returns false if the
// watch has ended, as it does after a compaction or the loss of the leader.
func (w *watch) wait(ctx context.Context) bool {
	for {
		var news clientv3.WatchResponse
		var open bool
		select {
		case news, open = <-w.own:
		case news, open = <-w.ahead:
		case <-ctx.Done():
			return false
		}
		if !open || news.Err() != nil {
			select {
			case <-time.After(rewatchPause):
			case <-ctx.Done():
			}
			return false
		}
		for _, event := range news.Events {
			if key := string(event.Kv.Key); key == w.key || slices.Contains(w.blockers, key) {
				return true
			}
		}
	}
}
