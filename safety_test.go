package holdfast_test

import (
	"context"
	"encoding/base32"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/driver"
)

// A renewHook can change, or fail, the answer to each renewal.
type renewHook struct {
	driver.Store
	change func(driver.RenewRequest, *driver.Answer) error
}

func (s renewHook) Renew(ctx context.Context, req driver.RenewRequest) (driver.Answer, error) {
	answer, _ := s.Store.Renew(ctx, req)
	err := s.change(req, &answer)
	return answer, err
}

func (r *rig) hooked(change func(driver.RenewRequest, *driver.Answer) error) *holdfast.Client {
	client := holdfast.New(renewHook{r.store, change})
	r.Cleanup(func() { _ = client.Close() })
	return client
}

func TestRenewalMustConfirmTheVeryGrant(t *testing.T) {
	for name, change := range map[string]func(*driver.Answer){
		"another token": func(a *driver.Answer) { a.Token++ },
		"revoked":       func(a *driver.Answer) { a.Standing = driver.Revoked },
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(r *rig) {
				client := r.hooked(func(_ driver.RenewRequest, a *driver.Answer) error { change(a); return nil })
				r.want(r.take(client, "a").Renew(r.ctx), holdfast.ErrLost)
			})
		})
	}
}

func TestLeaseOfSeveralNamesIsAsShortAsItsShortest(t *testing.T) {
	for _, failing := range []string{"a", "b", "c"} {
		inFakeTime(t, func(r *rig) {
			client := r.hooked(func(req driver.RenewRequest, _ *driver.Answer) error {
				if req.Name == failing {
					return errDown
				}
				return nil
			})
			lease, began := r.take(client, "b", holdfast.WithAlso("a", "c")), time.Now()
			r.want(lease.Renew(r.ctx), holdfast.ErrUnavailable)
			r.wantLostAfter(lease, began, 9500*time.Millisecond, errDown.Error())
		})
	}
}

// A leaveFailer fails the release of one name.
type leaveFailer struct {
	driver.Store
	name string
}

func (s leaveFailer) Leave(ctx context.Context, req driver.LeaveRequest) (driver.Standing, error) {
	if req.Name == s.name {
		return driver.Gone, errDown
	}
	return s.Store.Leave(ctx, req)
}

func TestOutageOfOneNameHidesNoLossOfAnother(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		client := holdfast.New(leaveFailer{r.store, "a"})
		defer client.Close()
		lease := r.take(client, "a", holdfast.WithAlso("b"))
		_, _ = r.rival.Break(r.ctx, "b", holdfast.BreakOptions{Now: true})
		r.want(lease.Release(r.ctx), holdfast.ErrLost)
	})
}

func TestShortDeadlinesAreKeptToTheInstant(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		began := time.Now()
		r.wantLostAfter(r.take(r.client, "capped", holdfast.WithMaxHold(time.Millisecond)), began, time.Millisecond, "longest time")
		began = time.Now()
		r.wantLostAfter(r.take(r.client, "fixed", holdfast.WithoutRenewal(), holdfast.WithTTL(holdfast.MinTTL)), began, 95*time.Millisecond, "fixed expiry")
	})
}

func TestEveryLeaseIsRenewedWheneverItWasTaken(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		var leases []*holdfast.Lease
		for i, name := range strings.Fields("a b c d e f g h") {
			leases = append(leases, r.take(r.client, name))
			if i%3 == 2 {
				r.want(leases[i-1].Release(r.ctx), nil)
				time.Sleep(time.Second)
			}
		}
		time.Sleep(time.Minute)
		r.want(r.client.Close(), nil)
		for i, lease := range leases {
			if i != 1 && i != 4 {
				r.want(lease.Err(), holdfast.ErrClosed)
			}
		}
	})
}

func TestOnRenewHearsOnlyOfRenewalsThatCount(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		var heard []time.Time
		lease := r.take(r.client, "a", holdfast.WithoutRenewal(), holdfast.OnRenew(func(expiry time.Time) { heard = append(heard, expiry) }))
		time.Sleep(time.Second)
		r.want(lease.Renew(r.ctx), nil)
		want := time.Now().Add(holdfast.DefaultTTL)
		r.store.set(down)
		r.want(lease.Renew(r.ctx), holdfast.ErrUnavailable)
		r.store.set(nil)
		_, _ = r.rival.Break(r.ctx, "a", holdfast.BreakOptions{})
		if r.want(lease.Renew(r.ctx), holdfast.ErrLost); len(heard) != 1 || !heard[0].Equal(want) {
			r.Fatalf("it heard %v, want %v", heard, want)
		}
	})
}

func TestFixedLeaseCountsFromItsGrantNotItsLastRenewalInTheQueue(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		holder := r.take(r.rival, "a")
		time.AfterFunc(2*time.Second, func() { _ = holder.Release(r.ctx) })
		lease, err := r.client.Acquire(r.ctx, "a", holdfast.WithoutRenewal())
		r.want(err, nil)
		r.wantLostAfter(lease, time.Now(), 9500*time.Millisecond, "fixed expiry")
	})
}

func TestWorkCountsAsStartedOnlyOnceItHasAllItsNames(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.take(r.rival, "b")
		inBackground(func() error {
			_, err := r.client.Acquire(r.ctx, "a", holdfast.WithAlso("b"), holdfast.WithOnce(time.Hour))
			return err
		})
		time.Sleep(time.Minute)
		if status, _ := r.rival.Status(r.ctx, "a"); status.State != holdfast.StateHeld || status.Record != nil {
			r.Fatalf("the status is %+v", status)
		}
	})
}

func TestReleaseTellsItsOwnLostReplyFromALoss(t *testing.T) {
	loseOneReply := func(r *rig) {
		r.store.set(func(_ context.Context, _ string, send func()) error {
			r.store.set(nil)
			send()
			return errDown
		})
	}
	inFakeTime(t, func(r *rig) {
		plain := r.take(r.client, "plain")
		loseOneReply(r)
		r.want(plain.Release(r.ctx), nil)

		// Nothing but the record shows that an outcome arrived.
		once := r.take(r.client, "once", holdfast.WithOnce(time.Hour))
		_, _ = r.rival.Break(r.ctx, "once", holdfast.BreakOptions{Now: true})
		loseOneReply(r)
		r.want(once.Complete(r.ctx, nil), holdfast.ErrLost)
	})
}

func TestReleaseReachesTheStoreOnAContextThatHasEnded(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		lease := r.take(r.client, "a")
		r.store.set(func(ctx context.Context, _ string, send func()) error {
			if ctx.Err() == nil {
				send()
			}
			return ctx.Err()
		})
		ctx, cancel := context.WithCancel(r.ctx)
		cancel()
		r.want(lease.Release(ctx), nil)
		r.wantState("a", holdfast.StateFree)
	})
}

func TestAbandonLeavesNoKeepTimeAndNoRecord(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.take(r.client, "a", holdfast.WithKeep(time.Hour), holdfast.WithOnce(time.Hour)).Abandon(r.ctx)
		r.wantState("a", holdfast.StateFree)
	})
}

func TestUnknownOutcomeIsRememberedFromTheRelease(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.want(r.take(r.client, "a", holdfast.WithOnce(time.Minute), holdfast.WithTTL(time.Hour)).Release(r.ctx), nil)
		r.wantState("a", holdfast.StateUnknown)
		time.Sleep(time.Minute)
		r.wantState("a", holdfast.StateFree)
	})
}

func TestDetachedLeaseCanNeitherReleaseNorRecord(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		lease := r.take(r.client, "a", holdfast.WithOnce(time.Hour))
		lease.Detach()
		lease.Detach()
		r.want(lease.Complete(r.ctx, nil), holdfast.ErrReleased)
		r.want(lease.Release(r.ctx), nil)
		r.wantState("a", holdfast.StateHeld)

		// Nor does detaching undo a release that has yet to be repeated.
		lease = r.take(r.client, "b", holdfast.WithTTL(time.Hour))
		r.store.set(down)
		r.want(lease.Release(r.ctx), holdfast.ErrUnavailable)
		r.store.set(nil)
		lease.Detach()
		r.want(lease.Release(r.ctx), nil)
		r.wantState("b", holdfast.StateFree)
	})
}

func TestWorkThatCompletedByItselfIsNotCalledUnknown(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		_, err := r.client.Once(r.ctx, "a", time.Hour, func(ctx context.Context, lease *holdfast.Lease) ([]byte, error) {
			return nil, errors.Join(lease.Complete(ctx, nil), errDown)
		})
		if r.want(err, errDown); errors.Is(err, holdfast.ErrUnknownOutcome) {
			r.Fatal(err)
		}
		_, err = r.client.Once(r.ctx, "b", time.Hour, func(ctx context.Context, lease *holdfast.Lease) ([]byte, error) {
			return nil, errors.Join(lease.Release(ctx), errDown)
		})
		r.want(err, holdfast.ErrUnknownOutcome)
	})
}

func TestResultThatIsTooLargeHidesNoLoss(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		lease := r.take(r.client, "a", holdfast.WithOnce(time.Hour))
		_, _ = r.rival.Break(r.ctx, "a", holdfast.BreakOptions{})
		r.want(lease.Complete(r.ctx, make([]byte, holdfast.MaxResultSize+1)), holdfast.ErrLost)
	})
}

func TestContextBoundToALeaseThatHasEndedHasEnded(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		lease := r.take(r.client, "a")
		r.want(lease.Release(r.ctx), nil)
		bound, cancel := lease.Bind(r.ctx)
		defer cancel()
		r.want(context.Cause(bound), holdfast.ErrReleased)
	})
}

func TestGrantThatCloseOvertakesIsGivenBack(t *testing.T) {
	var client *holdfast.Client
	inFakeTime(t, func(r *rig) {
		client = r.client
		_, err := r.client.Acquire(r.ctx, "a")
		r.want(err, holdfast.ErrClosed)
		r.wantState("a", holdfast.StateFree)
	}, holdfast.WithObserver(holdfast.Observer{Acquired: func(context.Context, holdfast.AcquireEvent) {
		go func() { _ = client.Close() }()
		synctest.Wait()
	}}))
}

func TestResumedLeaseIsRenewedAndReleasedByClose(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		original := r.take(r.rival, "b", holdfast.WithAlso("a"), holdfast.WithShared())
		lease, err := r.client.Resume(r.ctx, original.Detach())
		r.want(err, nil)
		time.Sleep(time.Minute)
		if r.want(lease.Err(), nil); lease.Name() != "b" || lease.Token() != original.Token() {
			r.Fatalf("it is %q with the token %d", lease.Name(), lease.Token())
		}
		r.want(r.client.Close(), nil)
		r.wantState("b", holdfast.StateFree)
	})
}

func TestResumeTakesNoOtherHoldersTimeForItsOwn(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.take(r.rival, "a", holdfast.WithShared(), holdfast.WithTTL(time.Hour))
		lease, err := r.client.Resume(r.ctx, r.take(r.rival, "a", holdfast.WithShared()).Detach(), holdfast.WithoutRenewal())
		r.want(err, nil)
		r.wantLostAfter(lease, time.Now(), 9500*time.Millisecond, "fixed expiry")
	})
}

func TestHandleWithARightChecksumMustStillMakeSense(t *testing.T) {
	forge := func(names string) string {
		payload := []byte(`{"ttl":60000000000,"names":[` + names + `]}`)
		payload = binary.BigEndian.AppendUint32(payload, crc32.ChecksumIEEE(payload))
		return "hf1" + base32.StdEncoding.WithPadding(base32.NoPadding).EncodeToString(payload)
	}
	const good = `{"n":"a","id":"` + formatOneID + `","t":1}`
	if err := holdfast.CheckHandle(forge(good)); err != nil {
		t.Fatal(err)
	}
	for _, names := range []string{
		``, strings.Replace(good, `"t":1`, `"t":0`, 1), strings.Replace(good, "AB", "A", 1), strings.Replace(good, "ABC", "../", 1),
		strings.Replace(good, `"a"`, `""`, 1), good + "," + strings.Replace(good, `"a"`, `"\n"`, 1),
	} {
		if err := holdfast.CheckHandle(forge(names)); !errors.Is(err, holdfast.ErrInvalid) {
			t.Errorf("%s: got %v", names, err)
		}
	}
}
