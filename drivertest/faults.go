package drivertest

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/holdfast-lock/holdfast"
)

var faultCases = []testCase{
	{name: "ClientCutOffAfterAnyRequestBlocksForOneTTL", run: func(e *env) {
		// With a keep time and a second name, an acquire is three or more requests.
		var attempts sync.WaitGroup
		var names []string
		for requests := 1; requests <= 4; requests++ {
			client, link := e.linked()
			name := fmt.Sprint("after-", requests)
			names = append(names, name, name+"-also")
			attempts.Go(func() {
				link.cut(requests)
				_, err := client.Acquire(e.ctx, name, e.shortTTL(), holdfast.WithAlso(name+"-also"), holdfast.WithKeep(e.short))
				if !errors.Is(err, holdfast.ErrUnavailable) {
					e.Errorf("cut after %d requests: got %v, want unavailable", requests, err)
				}
			})
		}
		attempts.Wait()
		cut := time.Now()
		for _, name := range names {
			e.acquireAfterExpiry(name)
		}
		e.wantWithin("freeing the names", cut, e.short)
	}},

	{name: "LostReplyNeverMakesACallerBusyAgainstItself", run: func(e *env) {
		client, link := e.linked()
		link.loseReply("join")
		lease := e.take(client, "a")
		if s := e.status("a"); len(s.Holders) != 1 || len(s.Waiters) != 0 || s.Holders[0].Token != lease.Token() {
			e.Fatalf("the lease has token %d and the status is %+v", lease.Token(), s)
		}
		link.loseReply("leave")
		e.release(lease)
		e.wantFree("a")
	}},

	{name: "LostRepliesCostAWaiterNothing", run: func(e *env) {
		client, link := e.linked()
		holder := e.take(e.client(), "a")
		link.loseReply("join")
		link.loseReply("watch")
		waiter := e.queue(client, "a")
		e.release(holder)
		e.release(waiter.granted())
		e.wantFree("a")
	}},

	{name: "HolderRidesOutAShortOutage", run: func(e *env) {
		client, link := e.linked()
		lease := e.take(client, "a", holdfast.WithTTL(2*e.short))
		before := link.requests.Load()
		link.cut(0)
		e.eventually("a renewal to fail", patience, func() bool { return link.requests.Load() > before })
		link.heal()
		time.Sleep(2 * e.short)
		e.wantBusy("a")
		e.release(lease)
	}},

	{name: "WaiterOutlastsAnOutageLongerThanItsTTL", run: func(e *env) {
		client, link := e.linked()
		holder := e.take(e.client(), "a")
		waiter := e.queue(client, "a", e.shortTTL(), holdfast.WithMaxWait(long))
		link.cut(0)
		time.Sleep(e.short * 3 / 2)
		e.eventually("the waiter to expire", patience, func() bool { return len(e.status("a").Waiters) == 0 })
		link.heal()
		if e.abilities.Ordered {
			e.eventually("the waiter to queue again", patience, func() bool { return len(e.status("a").Waiters) == 1 })
		}
		waiter.wantWaiting()
		e.release(holder)
		e.release(waiter.granted())
		e.wantFree("a")
	}},

	{name: "OutageIsNeitherBusyNorLost", run: func(e *env) {
		client, link := e.linked()
		e.take(e.observer, "a")
		link.cut(0)
		_, err := client.TryAcquire(e.ctx, "a")
		if !errors.Is(err, holdfast.ErrUnavailable) || errors.Is(err, holdfast.ErrBusy) || errors.Is(err, holdfast.ErrLost) {
			e.Fatalf("got %v, want only unavailable", err)
		}
	}},
}
