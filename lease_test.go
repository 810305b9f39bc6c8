package holdfast_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast-lock/holdfast"
)

func (r *rig) wantLostAfter(lease *holdfast.Lease, began time.Time, want time.Duration, reason string) {
	r.Helper()
	<-lease.Context().Done()
	cause := context.Cause(lease.Context())
	if took := time.Since(began); took != want || !errors.Is(cause, holdfast.ErrLost) || !strings.Contains(cause.Error(), reason) {
		r.Fatalf("the lease ended after %v with %q; want %v and %q", took, cause, want, reason)
	}
}

func TestLeaseIsRenewedEveryThirdOfItsTTLUntilReleased(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		lease := r.take(r.client, "a", holdfast.WithTTL(9*time.Second))
		time.Sleep(61 * time.Second)
		r.want(lease.Release(r.ctx), nil)
		r.want(context.Cause(lease.Context()), holdfast.ErrReleased)
		time.Sleep(time.Hour)
		if got := r.store.count(); got != 1+20+1 {
			r.Fatalf("%d requests, want a join, 20 renewals and a leave", got)
		}
	})
}

func TestCrowdOfRenewalsIsSpreadOutButNeverPastHalfTheTTL(t *testing.T) {
	const count = 2500
	for _, c := range []struct {
		latency                  time.Duration
		fewestAtOnce, mostAtOnce int
	}{{10 * time.Millisecond, 1000, 1500}, {2 * time.Second, count, count}} {
		inFakeTime(t, func(r *rig) {
			leases := make([]*holdfast.Lease, count)
			for i := range leases {
				leases[i] = r.take(r.client, strconv.Itoa(i))
			}
			var mu sync.Mutex
			atOnce, peak := 0, 0
			tally := func(change int) {
				mu.Lock()
				defer mu.Unlock()
				atOnce += change
				peak = max(peak, atOnce)
			}
			r.store.set(func(_ context.Context, _ string, send func()) error {
				tally(1)
				defer tally(-1)
				time.Sleep(c.latency)
				send()
				return nil
			})
			time.Sleep(holdfast.DefaultTTL / 2)
			synctest.Wait()
			mu.Lock()
			if sent := r.store.count() - count; sent != count || peak < c.fewestAtOnce || peak > c.mostAtOnce {
				r.Errorf("with a latency of %v, %d renewals were sent by half the TTL and %d at once", c.latency, sent, peak)
			}
			mu.Unlock()
			time.Sleep(holdfast.DefaultTTL)
			r.store.set(nil)
			for _, lease := range leases {
				r.want(lease.Release(r.ctx), nil)
			}
			time.Sleep(c.latency)
		})
	}
}

func TestContextAskedForAfterTheEndHasEnded(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		lease := r.take(r.client, "a", holdfast.WithoutRenewal())
		time.Sleep(holdfast.DefaultTTL)
		r.want(context.Cause(lease.Context()), holdfast.ErrLost)
		r.want(lease.Context().Err(), context.Canceled)
	})
}

func TestDeadlineCountsFromWhenTheRequestWasSent(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.store.set(func(_ context.Context, _ string, send func()) error {
			send()
			time.Sleep(2 * time.Second)
			return nil
		})
		began := time.Now()
		lease := r.take(r.client, "a")
		r.store.set(down)
		r.wantLostAfter(lease, began, 9500*time.Millisecond, errDown.Error())
	})
}

func TestHungRenewalNeitherDelaysNorUndoesTheLoss(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		lease, began := r.take(r.client, "a"), time.Now()
		r.store.set(func(_ context.Context, _ string, send func()) error {
			send()
			time.Sleep(7 * time.Second) // ignoring its context
			return nil
		})
		r.wantLostAfter(lease, began, 9500*time.Millisecond, "did not answer")
		time.Sleep(time.Second)
		r.store.set(nil)
		r.want(lease.Renew(r.ctx), holdfast.ErrLost)
		r.want(lease.Release(r.ctx), holdfast.ErrLost)
	})
}

func TestFixedAndCappedLeasesEndOnTime(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		began := time.Now()
		fixed := r.take(r.client, "fixed", holdfast.WithoutRenewal())
		capped := r.take(r.client, "capped", holdfast.WithMaxHold(time.Minute))
		r.wantLostAfter(fixed, began, 9500*time.Millisecond, "fixed expiry")
		r.wantLostAfter(capped, began, time.Minute, "longest time")
		r.wantState("capped", holdfast.StateHeld)
		time.Sleep(holdfast.DefaultTTL)
		r.wantState("capped", holdfast.StateFree)
	})
}

func TestNamesAlreadyTakenAreRenewedWhileAFixedLeaseWaitsForMore(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		blocker := r.take(r.rival, "b")
		first := make(chan int64, 1)
		time.AfterFunc(time.Second, func() {
			status, _ := r.rival.Status(r.ctx, "a")
			first <- status.Holders[0].Token
			time.Sleep(time.Minute)
			_ = blocker.Release(r.ctx)
		})
		lease, err := r.client.Acquire(r.ctx, "a", holdfast.WithAlso("b"), holdfast.WithoutRenewal())
		r.want(err, nil)
		if lease.Token() != <-first {
			r.Fatal("the first name was lost and taken again")
		}
		r.wantLostAfter(lease, time.Now(), 9500*time.Millisecond, "fixed expiry")
	})
}

func TestReleaseAfterAnOutageCanBeRepeated(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		lease := r.take(r.client, "a", holdfast.WithTTL(time.Hour))
		r.store.set(down)
		r.want(lease.Release(r.ctx), holdfast.ErrUnavailable)
		r.store.set(nil)
		r.want(lease.Release(r.ctx), nil)
		r.wantState("a", holdfast.StateFree)
	})
}

func TestDoReleasesOnPanic(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		defer func() {
			if recover() != "boom" {
				r.Error("the panic did not come through")
			}
			r.wantState("a", holdfast.StateFree)
		}()
		_ = r.client.Do(r.ctx, "a", func(context.Context, *holdfast.Lease) error { panic("boom") })
	})
}

func TestDoReportsALossThatTheWorkNeverNoticed(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.want(r.client.Do(r.ctx, "a", func(ctx context.Context, _ *holdfast.Lease) error {
			_, err := r.rival.Break(ctx, "a", holdfast.BreakOptions{Now: true})
			return err
		}), holdfast.ErrLost)
	})
}

func TestDoHoldsTheNameUntilCancelledWorkReturns(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		ctx, cancel := context.WithCancel(r.ctx)
		r.want(r.client.Do(ctx, "a", func(ctx context.Context, lease *holdfast.Lease) error {
			cancel()
			time.Sleep(time.Minute)
			r.want(lease.Err(), nil)
			r.wantState("a", holdfast.StateHeld)
			return ctx.Err()
		}), context.Canceled)
		r.wantState("a", holdfast.StateFree)
	})
}

func TestCloseFreesANameOnlyAfterItsWorkReturns(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		done := make(chan error)
		go func() {
			done <- r.client.Do(r.ctx, "a", func(ctx context.Context, _ *holdfast.Lease) error {
				<-ctx.Done()
				time.Sleep(time.Second)
				return nil
			})
		}()
		synctest.Wait()
		go func() { _ = r.client.Close() }()
		r.wantState("a", holdfast.StateHeld)
		r.want(<-done, holdfast.ErrClosed)
		r.wantState("a", holdfast.StateFree)
		_, err := r.client.Acquire(r.ctx, "a")
		r.want(err, holdfast.ErrClosed)
	})
}

func TestAskingAgainInsideDoIsAnErrorNotAHang(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		var stale context.Context
		r.want(r.client.Do(r.ctx, "a", func(outer context.Context, lease *holdfast.Lease) error {
			if stale = context.WithoutCancel(outer); holdfast.FromContext(outer) != lease {
				r.Error("the context does not have the lease")
			}
			return r.client.Do(outer, "b", func(ctx context.Context, _ *holdfast.Lease) error {
				r.want(r.client.Do(ctx, "a", nil), holdfast.ErrInvalid)
				r.want(r.client.Do(ctx, "c", nil, holdfast.WithAlso("a")), holdfast.ErrInvalid)
				r.want(r.client.Do(ctx, "b", nil), holdfast.ErrInvalid) // a reader asking to write
				_, err := r.client.Acquire(ctx, "b", holdfast.WithShared())
				return err
			}, holdfast.WithShared())
		}), nil)
		_, err := r.client.Acquire(stale, "a")
		r.want(err, nil)
	})
}

func TestObserverSeesWaitsLossesAndStoreErrors(t *testing.T) {
	events := make(chan error, 100)
	inFakeTime(t, func(r *rig) {
		lease := r.take(r.client, "a")
		r.want(<-events, nil)
		_, _ = r.client.TryAcquire(r.ctx, "a")
		r.want(<-events, holdfast.ErrBusy)
		r.store.set(down)
		<-lease.Context().Done()
		synctest.Wait()
		for len(events) > 1 {
			r.want(<-events, errDown)
		}
		r.want(<-events, holdfast.ErrLost)
	}, holdfast.WithObserver(holdfast.Observer{
		Acquired:    func(_ context.Context, e holdfast.AcquireEvent) { events <- e.Err },
		Ended:       func(_ context.Context, e holdfast.EndEvent) { events <- e.Err },
		StoreFailed: func(_ context.Context, e holdfast.StoreErrorEvent) { events <- e.Err },
	}))
}

func TestOverlappingReleasesSendOneRequestAndAllSucceed(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		lease := r.take(r.client, "a")
		r.store.set(func(_ context.Context, _ string, send func()) error {
			time.Sleep(100 * time.Millisecond)
			send()
			return nil
		})
		before, results := r.store.count(), make(chan error, 3)
		for range cap(results) {
			go func() { results <- lease.Release(r.ctx) }()
		}
		for range cap(results) {
			r.want(<-results, nil)
		}
		if sent := r.store.count() - before; sent != 1 {
			r.Errorf("%d requests were sent", sent)
		}
	})
}
