package drivertest

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/driver"
)

// Traffic is what clients have exchanged with a store.
type Traffic struct {
	Requests, Bytes int64
}

var crowdCases = []testCase{
	{name: "CrowdKeepsItsOrderAndCostsLittleMoreForEachWaiter", lacking: noOrder, run: func(e *env) {
		const few, worst = 16, 3
		many := cmp.Or(e.harness.Crowd, 512)
		open, traffic := e.space.Open, func() Traffic { return Traffic{} }
		if e.space.Metered != nil {
			open, traffic = e.space.Metered(e.T)
		}
		clients := make([]*holdfast.Client, 4)
		for i := range clients {
			clients[i] = e.clientOf(open(e.T))
		}
		each := func(waiters int) (requests, bytes float64) {
			before := e.queueCrowd(clients, waiters, traffic)
			after := traffic()
			return float64(after.Requests-before.Requests) / float64(waiters), float64(after.Bytes-before.Bytes) / float64(waiters)
		}
		each(few) // connections and tables
		fewRequests, fewBytes := each(few)
		manyRequests, manyBytes := each(many)
		e.Logf("a hand-off took %.1f requests and %.0f bytes among %d, and %.1f and %.0f among %d", fewRequests, fewBytes, few, manyRequests, manyBytes, many)
		// Work that grows with the queue would cost many/few times as much. A record is
		// shorter among few, as the queue is half empty on average.
		if manyRequests > worst*fewRequests || manyBytes > 3*worst*fewBytes {
			e.Error("a hand-off costs more as the queue grows")
		}
	}},

	{name: "CallerBeyondTheLongestQueueIsBusyAtOnce", lacking: noShortQueueLimit, run: func(e *env) {
		client := e.client()
		holder := e.take(client, "a")
		for range e.abilities.MaxWaiters {
			e.queue(client, "a")
		}
		_, err := e.observer.Acquire(e.ctx, "a")
		if busy, _ := errors.AsType[*holdfast.BusyError](err); busy == nil || !busy.QueueFull {
			e.Fatalf("Acquire: %v", err)
		}
		e.wantErr("Renew", holder.Renew(e.ctx), nil)
		e.wantFree("b")
	}},
}

// noShortQueueLimit spares a store the thousands of callers that its usual limit would take.
func noShortQueueLimit(a driver.Abilities) bool { return a.MaxWaiters == 0 || a.MaxWaiters > 1000 }

// queueCrowd lines up waiters one by one behind a holder, and lets each hold for an instant.
// It returns the traffic as it was before the first hand-off.
func (e *env) queueCrowd(clients []*holdfast.Client, waiters int, traffic func() Traffic) Traffic {
	holder := e.take(clients[0], "a")
	var served atomic.Int64
	var crowd sync.WaitGroup
	for place := range int64(waiters) {
		queued, hasQueued := context.WithCancel(e.ctx)
		// Runs of several lengths, so that no client's waiters are evenly spaced.
		client := clients[(place+place/3+place/17)%int64(len(clients))]
		crowd.Go(func() {
			defer hasQueued()
			e.do(client, "a", func(*holdfast.Lease) {
				if turn := served.Add(1) - 1; turn != place {
					e.Errorf("waiter %d had turn %d", place, turn)
				}
			}, holdfast.OnWait(func(*holdfast.BusyError) { hasQueued() }))
		})
		<-queued.Done()
	}
	if n := len(e.status("a").Waiters); n != waiters {
		e.Errorf("the status has %d of %d waiters", n, waiters)
	}
	before := traffic()
	e.release(holder)
	crowd.Wait()
	return before
}
