package holdfast_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/driver"
	"github.com/holdfast-lock/holdfast/store/memstore"
)

// pastTheDeadline is before the store's expiry, so that only the client can tell of the loss.
const pastTheDeadline = holdfast.DefaultTTL - holdfast.DefaultTTL/40

func TestHolderThatWakesPastItsDeadlineFindsOutAtItsFirstStep(t *testing.T) {
	for name, firstStep := range map[string]func(r *rig, lease *holdfast.Lease, own, bound context.Context) error{
		"Err": func(_ *rig, l *holdfast.Lease, _, _ context.Context) error { return l.Err() },
		"its context": func(r *rig, _ *holdfast.Lease, own, _ context.Context) error {
			r.want(own.Err(), context.Canceled)
			return context.Cause(own)
		},
		"a bound context": func(r *rig, _ *holdfast.Lease, _, bound context.Context) error {
			r.want(bound.Err(), context.Canceled)
			return context.Cause(bound)
		},
		"Renew": func(r *rig, l *holdfast.Lease, _, _ context.Context) error {
			sent := r.store.count()
			err := l.Renew(r.ctx)
			if r.store.count() != sent {
				r.Error("a lost lease was renewed")
			}
			return err
		},
		"Release":  func(r *rig, l *holdfast.Lease, _, _ context.Context) error { return l.Release(r.ctx) },
		"Complete": func(r *rig, l *holdfast.Lease, _, _ context.Context) error { return l.Complete(r.ctx, nil) },
		"Detach": func(r *rig, l *holdfast.Lease, _, _ context.Context) error {
			l.Detach()
			err := l.Release(r.ctx)
			r.wantState("a", holdfast.StateUnknown) // a detached lease would have been left held
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(r *rig) {
				lease := r.take(r.client, "a", holdfast.WithOnce(time.Hour))
				own := lease.Context()
				bound, cancel := lease.Bind(r.ctx)
				defer cancel()
				time.Sleep(time.Second)
				lease.Pause()
				time.Sleep(pastTheDeadline - time.Second)
				err := firstStep(r, lease, own, bound)
				if r.want(err, holdfast.ErrLost); !strings.Contains(err.Error(), "this process was paused, or its machine slept") {
					r.Fatal(err)
				}
				time.Sleep(time.Second)
				r.wantState("a", holdfast.StateUnknown)
			})
		})
	}
}

func TestRenewalWhoseReplyIsReadAfterAPauseRevivesNothing(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		lease := r.take(r.client, "a", holdfast.WithoutRenewal())
		time.Sleep(5 * time.Second)
		lease.Pause()
		r.store.set(slow(pastTheDeadline - 5*time.Second))
		r.want(lease.Renew(r.ctx), holdfast.ErrLost)
		r.store.set(nil)
	})
}

func TestRenewalCountsFromWhenItWasSent(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		lease := r.take(r.client, "a", holdfast.WithoutRenewal())
		time.Sleep(time.Second)
		r.store.set(slow(2 * time.Second))
		overtaken := inBackground(func() error { return lease.Renew(r.ctx) })
		time.Sleep(time.Second)
		sent := time.Now()
		r.store.set(slow(500 * time.Millisecond))
		r.want(errors.Join(lease.Renew(r.ctx), <-overtaken), nil)
		r.wantLostAfter(lease, sent, 9500*time.Millisecond, "fixed expiry")
	})
}

// A pausedWatcher reads the news of its first grant only after a pause.
type pausedWatcher struct {
	driver.Store
	pause time.Duration
}

func (s *pausedWatcher) Watch(ctx context.Context, ref driver.Ref) (driver.Answer, error) {
	answer, err := s.Store.Watch(ctx, ref)
	if err == nil {
		time.Sleep(s.pause)
		s.pause = 0
	}
	return answer, err
}

func TestOldNewsOfAGrantIsConfirmedBeforeItIsUsed(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		paused := holdfast.New(&pausedWatcher{r.store, 5 * time.Second})
		defer paused.Close()
		holder := r.take(r.rival, "a")
		waiter := inBackground(func() error {
			_, err := paused.Acquire(r.ctx, "a", holdfast.WithMaxWait(time.Minute))
			return err
		})
		r.want(holder.Release(r.ctx), nil)
		synctest.Wait()
		_, err := r.rival.Break(r.ctx, "a", holdfast.BreakOptions{Now: true})
		r.want(err, nil)
		r.take(r.rival, "a")
		r.want(<-waiter, holdfast.ErrBusy)
	})
}

func TestWaiterThatWasRenewedCountsFromWhenThatWasSent(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		holder, began := r.take(r.rival, "a"), time.Now()
		r.store.set(only("renew", slow(time.Second)))
		time.AfterFunc(5*time.Second, func() { _ = holder.Release(r.ctx) })
		lease, err := r.client.Acquire(r.ctx, "a", holdfast.WithTTL(9*time.Second))
		if r.want(err, nil); lease.Expiry().Sub(began) != 12*time.Second {
			r.Fatalf("it counts on %v", lease.Expiry().Sub(began))
		}
	})
}

func TestSleepOfTheMachineCountsTowardsTheDeadline(t *testing.T) {
	client := holdfast.New(memstore.New())
	defer client.Close()
	take := func(name string) *holdfast.Lease {
		lease, err := client.Acquire(t.Context(), name, holdfast.WithTTL(time.Hour))
		if err != nil {
			t.Fatal(err)
		}
		return lease
	}

	asks := take("asks")
	if asks.SleepMachine(time.Hour); !errors.Is(asks.Err(), holdfast.ErrLost) {
		t.Errorf("after the sleep the lease says %v", asks.Err())
	}

	listens := take("listens")
	done := listens.Context().Done()
	listens.SleepMachine(0)() // its timer is set for 20 minutes from now
	listens.SleepMachine(time.Hour)()
	select {
	case <-done:
	case <-time.After(5 * time.Second):
		t.Error("a holder that only listens was not told")
	}
}

func TestTimerThatFiresAfterAPauseRenewsNothing(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		lease := r.take(r.client, "a")
		time.Sleep(time.Second)
		lease.Pause()
		time.Sleep(pastTheDeadline - time.Second)
		lease.FireTimer()
		if r.want(lease.Err(), holdfast.ErrLost); r.store.count() != 1 {
			r.Fatalf("%d requests", r.store.count())
		}
	})
}

func TestTimerThatFiresEarlyRenewsNoFixedLease(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		lease, began := r.take(r.client, "a", holdfast.WithoutRenewal()), time.Now()
		time.Sleep(holdfast.DefaultTTL / 2)
		lease.FireTimer()
		r.wantLostAfter(lease, began, 9500*time.Millisecond, "fixed expiry")
	})
}
