package sqltable

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// maxBatchBytes keeps a statement, in hex, under MySQL's packet limit.
	maxBatchBytes = 512 << 10
	// stalledAfter is when a statement no longer holds back the next one, so
	// that a dead connection or a locked row delays only those who ride with it.
	stalledAfter = guessWindow / 2
	// maxInFlight bounds the connections that a batcher takes from the pool.
	maxInFlight = 4
	// worthAFlight is how many requests go without waiting for the statement that
	// is out, so that the client and the server work at the same time.
	worthAFlight = 32
)

// A batcher lets requests that overlap share a statement, and so a commit. A lone
// request goes at once. Those that arrive while it is out go together.
type batcher[Request, Reply any] struct {
	ctx  context.Context
	send func(context.Context, []Request) ([]Reply, error)
	size func(Request) int

	mu         sync.Mutex
	queue      []*ticket[Request, Reply]
	departures []time.Time // of the statements in flight, oldest first
	stall      *time.Timer // for when the latest of them stalls; set only if a request waits
}

type ticket[Request, Reply any] struct {
	request  Request
	deadline time.Time
	reply    Reply
	err      error
	done     chan struct{}
}

// do returns by the deadline. After an error the request may still take effect.
func (b *batcher[Request, Reply]) do(deadline time.Time, request Request) (reply Reply, _ error) {
	t := &ticket[Request, Reply]{request: request, deadline: deadline, done: make(chan struct{})}
	b.mu.Lock()
	if len(b.departures) == 0 {
		now := time.Now()
		b.departures = append(b.departures, now)
		b.mu.Unlock()
		b.fly([]*ticket[Request, Reply]{t}, now)
		return t.reply, t.err
	}
	if b.queue = append(b.queue, t); len(b.queue) == 1 || len(b.queue) >= worthAFlight {
		b.dispatch()
	}
	b.mu.Unlock()

	timeout := time.NewTimer(time.Until(deadline))
	defer timeout.Stop()
	select {
	case <-t.done:
		return t.reply, t.err
	case <-timeout.C:
		return reply, context.DeadlineExceeded
	case <-b.ctx.Done():
		return reply, errClosed
	}
}

// alone is do with a statement of the request's own.
func (b *batcher[Request, Reply]) alone(deadline time.Time, request Request) (reply Reply, _ error) {
	ctx, cancel := context.WithDeadline(b.ctx, deadline)
	defer cancel()
	replies, err := b.send(ctx, []Request{request})
	if err != nil {
		return reply, err
	}
	return replies[0], nil
}

// dispatch sends what has no reason to wait. It needs b.mu.
func (b *batcher[Request, Reply]) dispatch() {
	for len(b.queue) > 0 && len(b.departures) < maxInFlight {
		now := time.Now()
		if out := len(b.departures); out > 0 && len(b.queue) < worthAFlight {
			if wait := stalledAfter - now.Sub(b.departures[out-1]); wait > 0 {
				b.dispatchAfter(wait)
				return
			}
		}
		var batch []*ticket[Request, Reply]
		for bytes := 0; len(b.queue) > 0 && len(batch) < MaxBatch && bytes < maxBatchBytes; b.queue = b.queue[1:] {
			if t := b.queue[0]; t.deadline.After(now) {
				batch, bytes = append(batch, t), bytes+b.size(t.request)
			}
			b.queue[0] = nil
		}
		if len(batch) > 0 {
			b.departures = append(b.departures, now)
			go b.fly(batch, now)
		}
	}
}

func (b *batcher[Request, Reply]) dispatchAfter(wait time.Duration) {
	if b.stall != nil {
		b.stall.Reset(wait)
		return
	}
	b.stall = time.AfterFunc(wait, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.dispatch()
	})
}

func (b *batcher[Request, Reply]) fly(batch []*ticket[Request, Reply], departure time.Time) {
	requests := make([]Request, len(batch))
	var deadline time.Time
	for i, t := range batch {
		requests[i], deadline = t.request, later(deadline, t.deadline)
	}
	ctx, cancel := context.WithDeadline(b.ctx, deadline)
	replies, err := b.send(ctx, requests)
	cancel()

	for i, t := range batch {
		if t.err = err; err == nil {
			t.reply = replies[i]
		}
		close(t.done)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.IndexFunc(b.departures, departure.Equal)
	b.departures = slices.Delete(b.departures, i, i+1)
	b.dispatch()
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
