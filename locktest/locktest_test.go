package locktest_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast-lock/holdfast"
	"github.com/holdfast-lock/holdfast/locktest"
)

func want(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestFaultsInRealAndFakeTime(t *testing.T) {
	faults := func(t *testing.T) {
		locks := locktest.New(t)
		try := func() error {
			return locks.Do(t.Context(), "a", func(context.Context, *holdfast.Lease) error { return nil }, holdfast.WithMaxWait(0))
		}
		release := locks.Hold("a")
		want(t, try(), holdfast.ErrBusy)
		release()
		end := locks.Outage()
		want(t, try(), holdfast.ErrUnavailable)
		end()
		want(t, try(), nil)
		want(t, locks.Do(t.Context(), "b", func(ctx context.Context, lease *holdfast.Lease) error {
			locks.Lose("c")
			want(t, context.Cause(lease.Context()), holdfast.ErrLost)
			<-ctx.Done()
			return nil
		}, holdfast.WithAlso("c")), holdfast.ErrLost)
		locks.Hold("left held")
	}
	faults(t)
	synctest.Test(t, faults)
}

func TestLongOutageLosesALease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		locks := locktest.New(t)
		lease, err := locks.Acquire(t.Context(), "a")
		want(t, err, nil)
		end := locks.Outage()
		time.Sleep(holdfast.DefaultTTL / 2)
		end()
		time.Sleep(holdfast.DefaultTTL)
		want(t, lease.Err(), nil)
		locks.Outage()
		time.Sleep(holdfast.DefaultTTL)
		want(t, lease.Err(), holdfast.ErrLost)
	})
}
