package holdfast_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/driver"
)

func TestBadInputIsRefusedBeforeTheStoreIsTouched(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		type opts = []holdfast.Option
		for _, c := range []struct {
			name string
			opts opts
			want string
		}{
			{"", nil, "empty"},
			{strings.Repeat("x", 513), nil, "at most 512"},
			{"a\xff", nil, "UTF-8"},
			{"a\r", nil, `"a\r" has a control character`},
			{"a\u0085", nil, "control character"},
			{"a", opts{holdfast.WithAlso("")}, "empty"},
			{"a", opts{holdfast.WithAlso(make([]string, 64)...)}, "at most 64"},
			{"a", opts{holdfast.WithTTL(5)}, "5ns is out of range"},
			{"a", opts{holdfast.WithMaxWait(-1)}, "negative"},
			{"a", opts{holdfast.WithMaxHold(0)}, "more than 0"},
			{"a", opts{holdfast.WithKeep(-1)}, "out of range"},
			{"a", opts{holdfast.WithOwner("\x1b")}, "owner text"},
			{"a", opts{holdfast.WithLimit(0)}, "1 to 10000"},
			{"a", opts{holdfast.WithLimit(2), holdfast.WithShared()}, "choose one"},
			{"a", opts{holdfast.WithOnce(0)}, "1ms to"},
			{"a", opts{holdfast.WithOnce(time.Hour), holdfast.WithShared()}, "exclusive"},
			{"a", opts{holdfast.WithRerun()}, "only to run-once"},
		} {
			if _, err := r.client.Acquire(r.ctx, c.name, c.opts...); !errors.Is(err, holdfast.ErrInvalid) || !strings.Contains(err.Error(), c.want) {
				r.Errorf("got %v, want an invalid request with %q", err, c.want)
			}
		}
		r.want(r.client.Do(r.ctx, "a", nil, holdfast.WithOnce(time.Hour)), holdfast.ErrInvalid)
		if r.store.count() != 0 {
			r.Error("the store was touched")
		}
	})
}

func TestOpenNamesAnUnknownSchemeButNoPassword(t *testing.T) {
	for url, want := range map[string]string{
		"mongo://me:SECRET@host": `"mongo"`, "secret:x@host": "does not start with a scheme", "": "mem", "mem:?x=1": `"x"`,
	} {
		_, err := holdfast.Open(t.Context(), url)
		if !errors.Is(err, holdfast.ErrInvalid) || !strings.Contains(err.Error(), want) || strings.Contains(strings.ToUpper(err.Error()), "SECRET") {
			t.Errorf("Open(%q) = %v, want %s", url, err, want)
		}
	}
}

func TestHungStoreIsUnavailableWithinSeconds(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.store.set(hung)
		began := time.Now()
		_, err := r.client.Acquire(r.ctx, "a", holdfast.WithMaxWait(time.Second))
		r.want(err, holdfast.ErrUnavailable)
		if errors.Is(err, holdfast.ErrBusy) || errors.Is(err, context.DeadlineExceeded) || time.Since(began) > 6*time.Second {
			r.Fatalf("got %v after %v", err, time.Since(began))
		}
		r.store.set(nil)
	})
}

func TestRefusalIsNotRetried(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.store.set(func(context.Context, string, func()) error { return driver.Refuse(errDown) })
		_, err := r.client.Status(r.ctx, "a")
		if r.want(err, holdfast.ErrUnavailable); r.store.count() != 1 {
			r.Fatalf("%d requests", r.store.count())
		}
	})
}

func TestCleanUpNeverOvertakesASlowJoin(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.store.set(func(ctx context.Context, op string, send func()) error {
			if op != "join" {
				send()
				return nil
			}
			// Once sent, a request arrives whether or not anyone still waits for it.
			arrived := make(chan struct{})
			time.AfterFunc(2*time.Second, func() { send(); close(arrived) })
			select {
			case <-arrived:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
		ctx, cancel := context.WithTimeout(r.ctx, 100*time.Millisecond)
		defer cancel()
		began := time.Now()
		_, err := r.client.Acquire(ctx, "a")
		if r.want(err, context.DeadlineExceeded); time.Since(began) > time.Second {
			r.Fatalf("the call returned after %v", time.Since(began))
		}
		time.Sleep(3 * time.Second)
		r.wantState("a", holdfast.StateFree)
	})
}

func TestWaiterRidesOutAShortOutageAndReportsALongOne(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.take(r.rival, "a")
		time.AfterFunc(time.Second, func() { r.store.set(down) })
		time.AfterFunc(8*time.Second, func() { r.store.set(nil) })
		time.AfterFunc(time.Minute, func() { r.store.set(down) })
		began := time.Now()
		_, err := r.client.Acquire(r.ctx, "a")
		if took := time.Since(began); !errors.Is(err, errDown) || errors.Is(err, holdfast.ErrBusy) || took < time.Minute || took > 71*time.Second {
			r.Fatalf("got %v after %v", err, took)
		}
		r.store.set(nil)
	})
}

func TestStoreSlowerThanTheTTLGrantsNothing(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.store.set(func(_ context.Context, _ string, send func()) error {
			send()
			time.Sleep(200 * time.Millisecond)
			return nil
		})
		_, err := r.client.Acquire(r.ctx, "a", holdfast.WithTTL(holdfast.MinTTL))
		if r.want(err, holdfast.ErrUnavailable); !strings.Contains(err.Error(), "too slow") {
			r.Fatal(err)
		}
		time.Sleep(time.Second)
	})
}

func TestCallerWhoNeverHeardOfItsGrantLeavesNoKeepTime(t *testing.T) {
	inFakeTime(t, func(r *rig) {
		r.store.set(func(_ context.Context, op string, send func()) error {
			if send(); op == "join" {
				return errDown
			}
			return nil
		})
		_, err := r.client.Acquire(r.ctx, "a", holdfast.WithKeep(time.Minute))
		r.want(err, holdfast.ErrUnavailable)
		r.wantState("a", holdfast.StateFree)
	})
}

func TestBriefKeepTimeCostsNoFurtherRequest(t *testing.T) {
	for keep, want := range map[time.Duration]int{time.Minute: 1, time.Hour: 2} {
		inFakeTime(t, func(r *rig) {
			lease := r.take(r.client, "a", holdfast.WithKeep(keep))
			if got := r.store.count(); got != want {
				r.Errorf("a keep time of %v took %d requests, want %d", keep, got, want)
			}
			r.want(lease.Release(r.ctx), nil)
			r.wantState("a", holdfast.StateKept)
		})
	}
}
