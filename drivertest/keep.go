package drivertest

import (
	"time"

	"github.com/holdfast-lock/holdfast"
)

var keepCases = []testCase{
	{name: "KeepTimeOutlastsARelease", run: func(e *env) {
		client, next := e.client(), e.client()
		began, keep := time.Now(), 2*e.short
		e.release(e.take(client, "a", holdfast.WithKeep(keep)))
		kept := time.Now()
		if s := e.status("a"); s.State != holdfast.StateKept || s.Holders[0].Left > keep+e.abilities.Slack+time.Millisecond {
			e.Fatalf("the status is %+v", s)
		}
		e.queue(next, "a").granted()
		if time.Since(began) < keep {
			e.Fatalf("the name was kept for only %v", time.Since(began))
		}
		e.wantWithin("the keep time", kept, keep)
	}},

	{name: "KeepTimeOutlastsADeadHolderAndItsRenewals", run: func(e *env) {
		dying, link := e.linked()
		lease := e.take(dying, "a", e.shortTTL(), holdfast.WithKeep(long))
		e.wantErr("Renew", lease.Renew(e.ctx), nil)
		link.cut(0)
		time.Sleep(e.short*3/2 + e.abilities.Slack)
		e.wantBusy("a")
	}},

	{name: "KeepTimeThatHasPassedHoldsNothing", run: func(e *env) {
		lease := e.take(e.client(), "a", holdfast.WithKeep(10*time.Millisecond))
		time.Sleep(100*time.Millisecond + e.abilities.Slack)
		e.wantBusy("a")
		e.release(lease)
		e.wantFree("a")
	}},

	{name: "HolderCanCancelItsKeepTime", run: func(e *env) {
		lease := e.take(e.client(), "a", holdfast.WithKeep(long))
		waiter := e.queue(e.client(), "a")
		lease.CancelKeep()
		e.release(lease)
		waiter.granted()
	}},

	{name: "BriefKeepTimeSurvivesALostReplyAndAWait", run: func(e *env) {
		client, link := e.linked()
		link.loseReply("join")
		e.release(e.take(client, "a", holdfast.WithKeep(time.Minute)))

		holder := e.take(e.client(), "b")
		waiter := e.queue(client, "b", holdfast.WithKeep(time.Minute))
		e.release(holder)
		e.release(waiter.granted())
		for _, name := range []string{"a", "b"} {
			if s := e.status(name); s.State != holdfast.StateKept {
				e.Errorf("after its release %q is %+v", name, s)
			}
		}
	}},

	{name: "DeadWaiterSetsNoKeepTime", run: func(e *env) {
		dying, link := e.linked()
		holder := e.take(e.client(), "a")
		e.queue(dying, "a", e.shortTTL(), holdfast.WithKeep(time.Minute))
		link.cut(0)
		e.release(holder)
		e.acquireAfterExpiry("a")
	}},
}
