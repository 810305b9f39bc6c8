package drivertest

import (
	"errors"
	"strings"

	"github.com/holdfast-lock/holdfast"
)

var kindCases = []testCase{
	{name: "NoHolderSharesWithMoreThanItsOwnLimitAllows", lacking: noCounted, run: func(e *env) {
		client := e.client()
		limit := func(n int) []holdfast.Option {
			return []holdfast.Option{holdfast.WithLimit(n), holdfast.WithMixedLimits()}
		}
		old := e.take(client, "a", holdfast.WithLimit(2))
		_, err := client.TryAcquire(e.ctx, "a", holdfast.WithLimit(4))
		if mismatch, ok := errors.AsType[*holdfast.LimitError](err); !ok || mismatch.InUse != 2 || !errors.Is(err, holdfast.ErrInvalid) {
			e.Fatalf("another limit gave %v", err)
		}
		first := e.take(client, "a", limit(4)...)
		e.wantBusy("a", limit(4)...)
		second, third := e.queue(e.client(), "a", limit(4)...), e.queue(client, "a", limit(3)...)
		second.wantWaiting()
		e.release(old)
		raised, lowest := second.granted(), third.granted()
		e.wantBusy("a", limit(4)...)
		e.wantBusy("a", holdfast.WithLimit(9)) // which need not know of the change

		lowered := e.queue(e.client(), "a", limit(2)...)
		e.release(first)
		lowered.wantWaiting()
		e.release(lowest)
		lowered.granted()
		if holders := e.status("a").Holders; len(holders) != 2 || holders[0].Mode != holdfast.ModeCounted || holders[0].Token != raised.Token() || holders[1].Limit != 2 {
			e.Errorf("the holders are %+v", holders)
		}
	}},

	{name: "ReadersOverlapAndDoNotStarveAWriter", lacking: noShared, run: func(e *env) {
		a, b, shared := e.client(), e.client(), holdfast.WithShared()
		first, second := e.take(a, "a", shared), e.take(b, "a", shared)
		e.wantBusy("a")
		writer := e.queue(a, "a")
		e.wantBusy("a", shared)
		third, fourth := e.queue(a, "a", shared), e.queue(b, "a", shared)

		e.release(second)
		writer.wantWaiting()
		e.release(first)
		written := writer.granted()
		third.wantWaiting()
		e.release(written)
		if third.granted().Token() <= written.Token() || fourth.granted().Token() <= written.Token() ||
			written.Token() <= max(first.Token(), second.Token()) {
			e.Fatal("tokens do not rise from readers to the writer to readers")
		}
	}},

	{name: "ReadersJoinReadersWhenTheWriterBetweenGivesUp", lacking: noShared, run: func(e *env) {
		e.take(e.client(), "a", holdfast.WithShared())
		writer := e.queue(e.client(), "a")
		reader := e.queue(e.client(), "a", holdfast.WithShared())
		writer.cancel()
		reader.granted()
	}},

	{name: "ReadersJoinReadersWhenTheWriterBetweenDies", lacking: noShared, run: func(e *env) {
		dying, link := e.linked()
		next := e.client()
		e.take(e.client(), "a", holdfast.WithShared())
		e.queue(dying, "a", e.shortTTL())
		reader := e.queue(next, "a", holdfast.WithShared())
		link.cut(0)
		reader.granted()
	}},

	{name: "EachReaderExpiresAlone", lacking: noShared, run: func(e *env) {
		dying, link := e.linked()
		live := e.take(e.client(), "a", holdfast.WithShared())
		e.take(dying, "a", holdfast.WithShared(), e.shortTTL())
		link.cut(0)
		e.eventually("the dead reader to expire", patience, func() bool { return len(e.status("a").Holders) == 1 })
		e.wantBusy("a")
		e.release(live)
		e.wantFree("a")
	}},

	{name: "SemaphoreAdmitsAWaiterWhenAnyHolderLeaves", lacking: noCounted, run: func(e *env) {
		client, three := e.client(), holdfast.WithLimit(3)
		holders := []*holdfast.Lease{e.take(client, "a", three), e.take(client, "a", three), e.take(client, "a", three)}
		e.wantBusy("a", three)
		first, second := e.queue(e.client(), "a", three), e.queue(e.client(), "a", three)

		e.release(holders[1])
		first.granted()
		second.wantWaiting()
		e.release(holders[0])
		second.granted()
		e.wantBusy("a", three)
		e.wantBusy("a")
	}},

	{name: "SemaphoreAdmitsAWaiterWhenAnyHolderDies", lacking: noCounted, run: func(e *env) {
		dying, link := e.linked()
		client, three := e.client(), holdfast.WithLimit(3)
		e.take(client, "a", three)
		e.take(dying, "a", three, e.shortTTL())
		e.take(client, "a", three)
		waiter := e.queue(client, "a", three)
		link.cut(0)
		waiter.granted()
	}},

	{name: "CallersWhoDisagreeAboutTheLimitAreTold", lacking: noCounted, run: func(e *env) {
		lease := e.take(e.client(), "a", holdfast.WithLimit(2))
		_, err := e.observer.Acquire(e.ctx, "a", holdfast.WithLimit(5))
		e.wantErr("another limit", err, holdfast.ErrInvalid)
		if !strings.Contains(err.Error(), "limit of 2") {
			e.Fatalf("%q does not give the limit in force", err)
		}
		e.release(lease)
		e.release(e.take(e.observer, "a", holdfast.WithLimit(5)))

		e.take(e.observer, "b")
		e.queue(e.client(), "b", holdfast.WithLimit(2))
		_, err = e.observer.Acquire(e.ctx, "b", holdfast.WithLimit(5))
		e.wantErr("a limit other than a waiter's", err, holdfast.ErrInvalid)
	}},

	{name: "ModesDoNotMix", lacking: noCounted, run: func(e *env) {
		e.take(e.client(), "a", holdfast.WithShared())
		e.wantBusy("a", holdfast.WithLimit(5))
		e.take(e.client(), "b", holdfast.WithLimit(5))
		e.wantBusy("b", holdfast.WithShared())
	}},

	{name: "MissingAbilitiesAreErrors", run: func(e *env) {
		for name, ability := range map[string]struct {
			missing bool
			option  holdfast.Option
		}{
			"shared":  {!e.abilities.Shared, holdfast.WithShared()},
			"counted": {!e.abilities.Counted, holdfast.WithLimit(2)},
			"once":    {!e.abilities.Once, holdfast.WithOnce(long)},
		} {
			var want error
			if ability.missing {
				want = holdfast.ErrInvalid
			}
			_, err := e.observer.TryAcquire(e.ctx, name, ability.option)
			e.wantErr(name, err, want)
		}
	}},

	{name: "SeveralNamesAreTakenTogetherOrNotAtAll", run: func(e *env) {
		client := e.client()
		blocker := e.take(e.observer, "b")
		_, err := client.TryAcquire(e.ctx, "c", holdfast.WithAlso("a", "b"), holdfast.WithTTL(long))
		e.wantErr("TryAcquire", err, holdfast.ErrBusy)
		e.awaitState("a", holdfast.StateFree)
		e.wantFree("c")

		waiter := e.queue(client, "c", holdfast.WithAlso("a", "b"))
		e.release(blocker)
		lease := waiter.granted()
		for _, name := range []string{"a", "b", "c"} {
			if got := e.status(name).Holders; len(got) != 1 || got[0].Token != lease.Tokens()[name] {
				e.Fatalf("%q has the holders %+v, and the lease the tokens %v", name, got, lease.Tokens())
			}
		}
		e.release(lease)
		for name := range lease.Tokens() {
			e.wantFree(name)
		}
	}},

	{name: "LosingOneNameEndsTheWholeLease", run: func(e *env) {
		lease := e.take(e.client(), "a", holdfast.WithAlso("b"), e.shortTTL())
		_, err := e.observer.Break(e.ctx, "b", holdfast.BreakOptions{Now: true})
		e.wantErr("Break", err, nil)
		e.awaitLoss(lease)
		e.wantErr("Release", lease.Release(e.ctx), holdfast.ErrLost)
		e.awaitState("a", holdfast.StateFree)
	}},
}
