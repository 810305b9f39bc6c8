package redisstore

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// maxFlights lets the server work on one batch while the client deals with another.
	maxFlights = 2
	// maxBatch bounds how long one script call holds up the server.
	maxBatch = 256
	// stalledAfter is when the flights under way stop counting against maxFlights,
	// so that dead connections cannot hold up the requests behind them.
	stalledAfter = 100 * time.Millisecond
	// longestFlight bounds a request whose context has no deadline.
	longestFlight = 10 * time.Second
)

// A batcher sends requests to one server. A request leaves at once if it can.
// Otherwise it leaves, with all that have gathered, when a flight comes back, so
// nothing waits for a batch to fill.
type batcher struct {
	store  *Store
	server *redis.Client

	mu       sync.Mutex
	flights  int
	departed time.Time // of the latest flight
	watched  bool      // checkStall is due to run
	renewals []*request
	others   []*request
}

func (b *batcher) do(ctx context.Context, r *request) (any, error) {
	reply, err := b.submit(ctx, r)
	if err != nil {
		err = blamePool(b.server, b.callsUnderWay, err)
	}
	return reply, err
}

func (b *batcher) callsUnderWay() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.flights
}

func (b *batcher) submit(ctx context.Context, r *request) (any, error) {
	r.ctx = ctx
	_, bounded := ctx.Deadline()

	b.mu.Lock()
	depart := b.flights < maxFlights || time.Since(b.departed) > stalledAfter
	if depart {
		b.flights++
		b.departed = time.Now()
		alone := r.direct && bounded && b.store.direct && len(b.renewals)+len(b.others) == 0
		if alone && (r.abort == nil || b.store.express.take(r)) {
			b.mu.Unlock()
			defer b.land()
			if r.abort == nil {
				b.store.send(ctx, []*request{r})
			} else {
				b.store.sendExpress(ctx, []*request{r})
			}
			return r.reply, r.err
		}
	}
	if r.kind == renewing {
		b.renewals = append(b.renewals, r)
	} else {
		b.others = append(b.others, r)
	}
	if !depart {
		b.watchForStall()
	}
	b.mu.Unlock()

	if depart {
		b.store.spawn(b.drain)
	}
	select {
	case <-r.done:
		return r.reply, r.err
	case <-r.abort:
		b.store.follow(r.id(), func() { _, _ = await(ctx, b.store, r.done) })
		return nil, errAborted
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-b.store.life.Done():
		return nil, errClosed
	}
}

// watchForStall sends what has gathered if no flight comes back for it. It needs b.mu.
func (b *batcher) watchForStall() {
	if !b.watched {
		b.watched = true
		time.AfterFunc(stalledAfter-time.Since(b.departed), b.checkStall)
	}
}

func (b *batcher) checkStall() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.watched = false
	if len(b.renewals)+len(b.others) == 0 || b.store.life.Err() != nil {
		return
	}
	if time.Since(b.departed) >= stalledAfter {
		b.flights++
		b.departed = time.Now()
		b.store.spawn(b.drain)
	}
	b.watchForStall()
}

// land ends a caller's own flight, and leaves what has gathered to a goroutine.
func (b *batcher) land() {
	b.mu.Lock()
	idle := len(b.renewals)+len(b.others) == 0
	if idle {
		b.flights--
	}
	b.mu.Unlock()
	if !idle {
		b.store.spawn(b.drain)
	}
}

// drain flies until nothing is waiting.
func (b *batcher) drain() {
	var batch []*request
	for {
		if batch = b.next(batch[:0]); len(batch) == 0 {
			return
		}
		batch = slices.DeleteFunc(batch, func(r *request) bool {
			unwanted := r.unwanted()
			if unwanted {
				r.err = cmp.Or(r.ctx.Err(), errAborted)
				r.done <- struct{}{}
			}
			return unwanted
		})
		if len(batch) == 0 {
			continue
		}
		ctx, cancel := context.WithDeadline(b.store.life, latestDeadline(batch))
		b.store.send(ctx, batch)
		cancel()
		for _, r := range batch {
			r.done <- struct{}{}
		}
	}
}

// next fills a batch, or ends the flight if there is nothing to send. Renewals
// and other requests can each claim half, so neither starves the other.
func (b *batcher) next(batch []*request) []*request {
	b.mu.Lock()
	defer b.mu.Unlock()
	take := func(queue *[]*request, limit int) {
		n := min(len(*queue), limit)
		batch = append(batch, (*queue)[:n]...)
		clear((*queue)[:n])
		switch {
		case n < len(*queue):
			*queue = (*queue)[n:]
		case cap(*queue) <= 2*maxBatch:
			*queue = (*queue)[:0]
		default:
			*queue = nil // or a burst's array would stay for good
		}
	}
	take(&b.renewals, max(maxBatch/2, maxBatch-len(b.others)))
	take(&b.others, maxBatch-len(batch))
	if len(batch) == 0 {
		b.flights--
	} else {
		b.departed = time.Now()
	}
	return batch
}

func latestDeadline(batch []*request) time.Time {
	var latest time.Time
	for _, r := range batch {
		deadline, bounded := r.ctx.Deadline()
		if !bounded {
			deadline = time.Now().Add(longestFlight)
		}
		if deadline.After(latest) {
			latest = deadline
		}
	}
	return latest
}
